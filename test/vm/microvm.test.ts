import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { text } from "../checkout/rig.ts";
import { remoteContract, remoteSite, soon } from "../remote/contract.ts";
import { origin } from "../secrets/rig.ts";
import { tempDir } from "../support/temp.ts";
import { emulatedMicrovm } from "./microvm.ts";

const MiB = 2 ** 20;

describe("microvm, emulated", () => {
  const kind = emulatedMicrovm();
  remoteContract(() => kind, { isOnHost: true });

  it("has a kernel of its own, shows only what it should, and keeps its limits and its list of hosts", async () => {
    const [allowed, other] = [await origin(), await origin()];
    const shown = join(tempDir(), "tools, mine");
    mkdirSync(shown);
    writeFileSync(join(shown, "tool"), "shown\n");
    const limits = { memoryBytes: 64 * MiB, processes: 40, diskBytes: 32 * MiB, cpus: 1 };
    const here = remoteSite(kind, { limits, expose: [shown], network: { allow: [`127.0.0.1:${allowed.port}`] } });
    const { shell, sh, fs } = await here.next({ manager: { cacheRoot: join(shown, "cache") } });
    chmodSync(join(shown, "cache"), 0o755);
    writeFileSync(join(shown, "cache/private"), "");

    expect(await sh("uname -r")).not.toBe(`${release()}\n`);
    expect(
      await sh(
        `id -u; nproc; cd '${shown}'; cat tool; ls cache; ls /sys/class/net /etc/shadow '${here.directory}' 2>/dev/null; true`,
      ),
    ).toBe("1000\n1\nshown\n");
    const attempts = `touch /usr/x '${shown}/x' /etc/x; mv /var /v; head -c1 /dev/vda; echo 1 >/dev/vport1p1; unshare -r true`;
    expect((await shell.exec(attempts)).stderr.trim().split("\n")).toHaveLength(7);
    expect(await sh(`curl -sS http://127.0.0.1:${allowed.port}/`)).toBe("ok");
    expect((await shell.exec(`curl -s http://127.0.0.1:${other.port}/`)).stderr).toContain("was refused");
    expect(other.seen).toEqual([]);

    expect(await shell.exec("tail /dev/zero")).toMatchObject({
      exitCode: 137,
      stderr: expect.stringContaining("limits.memoryBytes, 64 MiB"),
    });
    expect((await shell.exec("sh -c 'while :; do sleep 1000 & done'")).stderr).toContain("limits.processes, 40");
    const filled = await shell.exec("for n in 1 2 3; do head -c 15M /dev/zero >$n; done");
    expect([filled.exitCode !== 0, filled.stderr]).toEqual([true, expect.stringContaining("limits.diskBytes, 32 MiB")]);
    await sh("rm -f 1 2 3; echo fine >after");
    expect(await text(fs, "after")).toBe("fine\n");
  });

  it("reaches the host with network: host, ends with its server, and keeps its disk with what `&` wrote", async () => {
    const host = await origin();
    const here = remoteSite(kind, { network: "host", localPaths: ["local"], autosaveMs: 1e9 });
    const late = `sleep 3; echo late >late; curl -s http://10.0.2.2:${host.port}/`;
    const server = await here.server([{ exec: `echo kept >local; (${late}; sleep 1000) >/dev/null 2>&1 &` }]);
    await soon(() => expect(host.seen).toHaveLength(1));
    await server.kill();
    await soon(async () => expect(await kind.leftovers()).toEqual([]));
    const { sh, fs, manager } = await here.next();
    expect([await sh("cat local"), await text(fs, "late"), here.errors]).toEqual(["kept\n", "late\n", []]);
    await manager.close();
    expect(await kind.leftovers()).toEqual([]);
  });
});

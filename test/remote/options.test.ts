import { chmodSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { rig } from "../checkout/rig.ts";
import { write } from "../processes/helpers.ts";
import { fromDebian } from "../support/debian.ts";
import { tempDir } from "../support/temp.ts";
import { folder, mount } from "../workspace/helpers.ts";
import { canRunBoxes } from "./box.ts";
import { remoteSite } from "./contract.ts";
import { hostedService } from "./hosted.ts";

const connect = async () => Promise.reject(new Error("no machine today"));

it.each([
  [{ type: "ssh" }, /EINVAL.*needs a `host`/],
  [{ type: "ssh", host: "-oProxyCommand=x" }, /EINVAL.*needs a `host`/],
  [{ type: "ssh", host: "h", sshArgs: "-p 2" }, /EINVAL.*sshArgs.*an array/],
  [{ type: "ssh", host: "h", network: "none" }, /ENOTSUP.*its machine's own network/],
  [{ type: "ssh", host: "h", limits: { cpus: 1 } }, /ENOTSUP.*`limits`/],
  [{ type: "ssh", host: "h", kernel: "k" }, /EINVAL.*kernel/],
  [{ type: "remote" }, /EINVAL.*needs `connect`/],
  [{ type: "remote", connect, folder: "work" }, /EINVAL.*absolute/],
  [{ type: "remote", connect, network: { allow: [] } }, /ENOTSUP.*its machine's own network/],
  [{ type: "kubernetes" }, /EINVAL.*`image`/],
  [{ type: "kubernetes", image: "i", namespace: "My/Team" }, /EINVAL.*namespace/],
  [{ type: "kubernetes", image: "i", limits: { processes: 100 } }, /ENOTSUP.*podPidsLimit/],
  [{ type: "container", image: "i", volume: true, expose: ["/opt"] }, /ENOTSUP.*`expose`.*volume/],
  [{ type: "microvm", accel: "auto" }, /EINVAL.*"kvm", "hvf" or "tcg"/],
])("%j is refused at once", async (provider, message) => {
  const filesystem = await mount(folder());
  expect(() => new WorkspaceShell({ filesystem, provider })).toThrow(message);
});

it.each([
  [connect, /`connect`.*no machine today/],
  [async () => ({}), /must give a machine/],
])("a machine that cannot be had fails the command with its cause (%#)", async (connect, message) => {
  const { shell } = await rig("remote").open({ provider: { connect } });
  await expect(shell.exec("true")).rejects.toMatchObject({ code: "ENOTSUP", message: expect.stringMatching(message) });
});

describe.runIf(canRunBoxes)("microvm", () => {
  /** With a QEMU that only notes its arguments. */
  function setUp() {
    const bin = tempDir();
    const qemu = join(bin, `qemu-system-${process.arch === "arm64" ? "aarch64" : "x86_64"}`);
    writeFileSync(qemu, `#!/bin/sh\necho "$*" >>${bin}/calls; echo "no such accelerator" >&2; exit 1\n`);
    chmodSync(qemu, 0o755);
    writeFileSync(join(bin, "kernel"), "kernel");
    vi.stubEnv("PATH", [bin, join(fromDebian("busybox-static", "busybox"), ".."), process.env.PATH].join(delimiter));
    onTestFinished(() => void vi.unstubAllEnvs());
    const exec = async (options) =>
      (await rig("microvm").open({ provider: { kernel: join(bin, "kernel"), accel: "hvf", ...options } })).shell.exec(
        "true",
      );
    return { bin, exec };
  }

  it("never falls back on emulation", async () => {
    const { bin, exec } = setUp();
    await expect(exec({})).rejects.toThrow(/ENOTSUP.*no such accelerator/);
    expect(readFileSync(join(bin, "calls"), "utf8").match(/-accel \w+/g)).toEqual(["-accel hvf"]);
  });

  it("names what a kernel lacks", async () => {
    const { bin, exec } = setUp();
    await expect(exec({ kernel: join(bin, "none") })).rejects.toThrow(/ENOTSUP.*kernel.*is missing/);
    await expect(exec({ modules: bin })).rejects.toThrow(/ENOTSUP.*no modules.dep/);
    writeFileSync(
      join(bin, "modules.dep"),
      ["virtio_mmio", "virtio_console", "virtio_blk"].map((name) => `kernel/${name}.ko.xz:\n`).join(""),
    );
    writeFileSync(join(bin, "modules.builtin"), "kernel/fs/ext4/ext4.ko\n");
    await expect(exec({ modules: bin })).rejects.toThrow(/ENOTSUP.*lacks 9pnet_virtio and 9p,/);
  });
});

describe.runIf(canRunBoxes)("a machine that is the workspace's alone", () => {
  it("keeps what it had before, hides the stored files there, and saves a new top folder", async () => {
    const service = hostedService(tempDir());
    const { shell, fs, sh } = await remoteSite(service).next();
    await write(fs, "/opt/stored", "hidden");
    const first = await shell.exec("ls /opt /tmp; mkdir /data; echo 1 >/data/a; echo 2 >/tmp/b; echo 3 >/opt/c");
    expect(first).toMatchObject({
      exitCode: 0,
      stdout: "/opt:\ntool\n\n/tmp:\nsystems-own\n",
      stderr: expect.stringContaining("stored '/opt'"),
    });
    expect([await fs.readdir("/data"), await fs.readdir("/tmp"), await fs.readdir("/opt")]).toEqual([
      ["a"],
      ["b"],
      ["stored"],
    ]);
    await fs.rm("/tmp", { recursive: true });
    expect(await sh("ls /tmp /home; stat -c %a /tmp")).toBe("/home:\nguest\nuser\n\n/tmp:\nsystems-own\n1777\n");
  });

  it("is refused, and left as it is, if its /workspace holds files or cannot be made", async () => {
    const full = tempDir();
    writeFileSync(join(full, "somebody's"), "");
    for (const [options, reason] of [
      [{ flags: ["--bind", full, "/workspace"] }, /holds files that are not this workspace's/],
      [{ uid: 1001 }, /cannot be made or written to/],
    ]) {
      const { shell } = await remoteSite(hostedService(tempDir(), {}, options)).next();
      await expect(shell.exec("true")).rejects.toMatchObject({
        code: "ENOTSUP",
        message: expect.stringMatching(reason),
      });
    }
    expect(readdirSync(full)).toEqual(["somebody's"]);
  });

  it("gets the server's runtime, once, if it has only busybox", async () => {
    const service = hostedService(tempDir(), {}, { busybox: fromDebian("busybox-static", "busybox") });
    const here = remoteSite(service);
    const first = await here.next();
    expect(await first.sh("command -v node bun; echo $LD_LIBRARY_PATH hello | tee file")).toBe("hello\n");
    await first.manager.close();
    const { sent } = service.line;
    expect(await (await here.replica()).sh("cat file")).toBe("hello\n");
    expect([sent > 10e6, service.line.sent - sent < 100_000]).toEqual([true, true]);
  });
});

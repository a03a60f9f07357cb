import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { ok } from "../cli/s3cfs.ts";
import { tempDir } from "../support/temp.ts";
import { canRunBoxes } from "./box.ts";
import { remoteContract, remoteSite } from "./contract.ts";
import { newKey, startSshd } from "./sshd.ts";

describe.runIf(canRunBoxes)("ssh", () => {
  let sshd: Awaited<ReturnType<typeof startSshd>>;
  beforeAll(async () => {
    sshd = await startSshd();
  });
  afterAll(() => sshd?.stop());

  remoteContract(() => sshd, { isShared: true });

  it("refuses a host whose key is unknown or has changed, whatever a configuration file says", async () => {
    writeFileSync(sshd.at("empty"), "");
    writeFileSync(sshd.at("changed"), `[127.0.0.1]:${sshd.port} ${newKey(sshd.at("other"))}`);
    const here = remoteSite(sshd);
    for (const [file, cure] of [
      ["empty", /add that to the known_hosts/],
      ["changed", /key has changed/],
    ]) {
      const config = sshd.config(`StrictHostKeyChecking no\nUserKnownHostsFile ${sshd.at(file)}`);
      const { shell, manager } = await here.next({ provider: { sshArgs: ["-F", config] } });
      await expect(shell.exec("true")).rejects.toMatchObject({ code: "ENOTSUP", cure: expect.stringMatching(cure) });
      await manager.close();
    }
    expect([readFileSync(sshd.at("empty"), "utf8"), await sshd.leftovers()]).toEqual(["", []]);
  });

  it("works from the command line, whose doctor leaves nothing and whose destroy finds the checkout", async () => {
    const flags = ["--provider", "ssh", "--host", "build", ...sshd.provider.sshArgs.map((arg) => `--ssh-arg=${arg}`)];
    const options = { env: { S3CFS_WORKSPACE: tempDir(), TOKEN: "the real value" } };
    expect((await ok(["doctor", ...flags], options)).stdout).toMatch(/\nok +provider ssh/);
    expect(await sshd.leftovers()).toEqual([]);
    await ok(["exec", ...flags, "--secret", "TOKEN=example.com", 'echo "$TOKEN" >file; whoami >>file'], options);
    expect((await ok(["exec", "cat file"], options)).stdout).toMatch(/^\S+\nguest\n$/);
    expect(await sshd.leftovers()).toHaveLength(1);
    await ok(["destroy", "--yes"], options);
    expect(await sshd.leftovers()).toEqual([]);
  });

  it("keeps checkouts in `folder`, which may be typed from the home, and says when a destroy cannot reach it", async () => {
    const here = remoteSite(sshd, { folder: "~/my work/" });
    const { shell, sh, manager } = await here.next();
    const cwd = await shell.commandPath("/workspace");
    expect([cwd.startsWith("/home/guest/my work/"), await sh("pwd")]).toEqual([true, `${cwd}\n`]);
    await shell.close();
    await sshd.box.kill();
    await expect(manager.destroy({ directory: here.directory })).rejects.toThrow(/EIO.*may still have a copy/);
    await sshd.killMachines();
    await manager.destroy({ directory: here.directory });
    expect(existsSync(`${sshd.box.folder}/root${cwd}`)).toBe(false);
  });
});

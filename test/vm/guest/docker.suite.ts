import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { canary } from "../../processes/canary.ts";
import { sandboxContract } from "../../sandbox/contract.ts";
import { newSetup, open } from "../../sandbox/rig.ts";
import { tempDir } from "../../support/temp.ts";
import { MIB } from "../../walls/rig.ts";

const provider = { type: "container", engine: "docker" as const, image: "busybox", limits: { memoryBytes: 256 * MIB } };
const fresh = (more: object) => open(newSetup({ ...provider, ...more }));
const containers = () =>
  execFileSync("docker", ["ps", "--all", "--quiet"], { encoding: "utf8" }).split("\n").filter(Boolean);

// Fills Node's cache. Else each server that a test starts would strip the types of the library, which takes a minute here.
beforeAll(() => {
  const entries = ["index.ts", "shell/index.ts", "machines/runner.ts", "machines/providers/container/plan.ts"];
  execFileSync(process.execPath, [...entries.map((entry) => `--import=/project/src/${entry}`), "--eval=0"]);
});
afterAll(() => expect(containers()).toEqual([]));

describe("the contract", () => sandboxContract(provider, { terminal: false }));
canary(provider, async () => containers());

describe("a container", () => {
  it("knows its user's name, and lets git commit", async () => {
    const { run } = await fresh({ image: "git" });
    const commit = "git init -qb main 2>/dev/null; touch f; git add f; git commit -qm first; git log --format=%an";
    expect(await run(`whoami; ${commit}`)).toEqual({ exitCode: 0, stdout: "user\nuser\n", stderr: "" });
  });

  it("kills a hog, says so, and goes on", async () => {
    const { run, out } = await fresh({ limits: { memoryBytes: 64 * MIB } });
    const hog = await run("dd if=/dev/zero of=/dev/null bs=900M count=100");
    expect(hog).toMatchObject({
      exitCode: 137,
      stderr: expect.stringContaining("(limits.memoryBytes, 64 MiB) was met"),
    });
    expect(await out("cat /sys/fs/cgroup/memory.max")).toBe(`${(64 + 512) * MIB}\n`);
  });

  it("keeps a fraction of a core, and all that the machine has of more", async () => {
    const quota = async (cpus: number) => (await fresh({ limits: { cpus } })).out("cat /sys/fs/cgroup/cpu.max");
    expect([await quota(2 / 3), await quota(64)]).toEqual(["66667 100000\n", "100000 100000\n"]);
  });

  it("is refused if engineArgs lift its limit on cores", async () => {
    await expect(fresh({ limits: { cpus: 0.5 }, engineArgs: ["--cpus=0.9"] })).rejects.toThrow(
      /^ENOTSUP: limits.cpus cannot be kept: the engine has/,
    );
  });

  // Not Snap itself: a client that reports Snap's folder, and refuses the flag as Snap's AppArmor profile does.
  it("starts under a Docker like Snap's, and still gains no privileges", async () => {
    const bin = tempDir();
    const client = [
      "#!/bin/sh",
      'case "$*" in',
      "  *no-new-privileges*) echo 'exec /bin/sh: operation not permitted' >&2; exit 1 ;;",
      '  info*) /usr/bin/docker "$@" | sed s,/var/lib/docker,/var/snap/docker/common/var-lib-docker, ;;',
      '  *) exec /usr/bin/docker "$@" ;;',
      "esac",
    ];
    writeFileSync(join(bin, "docker"), client.join("\n"), { mode: 0o755 });
    vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const image of ["git", "busybox"]) {
      expect(await (await fresh({ image })).out("grep NoNewPrivs /proc/self/status")).toBe("NoNewPrivs:\t1\n");
    }
  });
});

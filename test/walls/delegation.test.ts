import { spawn } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { diesTogether, enable, isDelegated } from "../../src/machines/sandbox/limits/delegation.ts";
import { tempDir } from "../support/temp.ts";

/** Plain files in the shape of a version 2 cgroup, so that no process is moved. */
function cgroup(pids: unknown[], folder = join(tempDir(), "top")): string {
  mkdirSync(folder);
  const files = { procs: pids.join("\n"), type: "domain", controllers: "memory pids", subtree_control: "" };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, `cgroup.${name}`), text);
  return folder;
}

describe.runIf(process.platform === "linux")("the server's own cgroup", () => {
  it("is emptied of the server and its children", () => {
    const child = spawn("sleep", ["60"]);
    onTestFinished(() => void child.kill());
    const folder = cgroup([process.pid, child.pid]);
    enable(folder, "memory");
    expect(readFileSync(join(folder, "s3cfs-server/cgroup.procs"), "utf8")).toBe(`${child.pid}`);
    expect(readFileSync(join(folder, "cgroup.subtree_control"), "utf8")).toBe("+memory");
  });

  it("is left as it is if it holds any other process", () => {
    const folder = cgroup([process.pid, process.ppid]);
    expect(() => enable(folder, "memory")).toThrow(/that the server has not started/);
    expect(existsSync(join(folder, "s3cfs-server"))).toBe(false);
  });

  it("dies with a guest if it, or one above it, has memory.oom.group", () => {
    const top = cgroup([]);
    const below = { folder: cgroup([], join(top, "below")), version: 2 } as const;
    const answers = ["0\n", "1\n"].map((value) => {
      writeFileSync(join(top, "memory.oom.group"), value);
      return diesTogether(below);
    });
    expect(answers).toEqual([false, true]);
  });

  it.runIf(process.getuid?.() === 0)("is not root's under systemd, unless it is the top of a namespace", () => {
    const top = cgroup([]);
    const below = cgroup([], join(top, "system.slice"));
    expect([isDelegated(top, true), isDelegated(below, true), isDelegated(below, false)]).toEqual([true, false, true]);
  });
});

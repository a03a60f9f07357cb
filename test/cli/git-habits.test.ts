import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { workspaceOf } from "../../src/workspace/index.ts";
import { writeWholeFile } from "../../src/workspace/io/writing.ts";
import { tempDir } from "../support/temp.ts";
import { folderOf } from "../support/tree.ts";
import { machine } from "../workspace/helpers.ts";
import { json, ok, onTerminal, s3cfs } from "./s3cfs.ts";

const STEPS = [
  { "a.txt": "1\n2\n3\n", "src/b.txt": "b\n" },
  { "a.txt": "one\n2\n3\n4\n", "logo.bin": "\0\x01" },
  { "src/b.txt": "B\n" },
];

/** Each step under a claim of its own, so that revisions skip numbers. */
async function history() {
  const [directory, manager, revisions] = [tempDir(), machine(), []];
  for (const [index, files] of STEPS.entries()) {
    await using fs = await manager.mount({ directory, prefix: "main" });
    const write = async (batch) => {
      await batch.mkdir("/workspace/src", { recursive: true });
      for (const [path, text] of Object.entries(files)) await batch.writeFile(`/workspace/${path}`, text);
    };
    await fs.batch(write, { label: `step ${index}`, tags: { turn: `t${index}` } });
    await fs.snapshot(index === 0 ? "first" : `odd~${index}`);
    revisions.push(fs.revision);
  }
  const run = (line: string) => ["-w", directory, "--prefix", "main", ...line.split(" ")];
  return { directory, manager, revisions, run };
}

test("log takes -N, revisions, ranges, paths and tags", async () => {
  const { revisions, run } = await history();
  const [a, b, c] = revisions;
  const cases = {
    "-2": [c, b],
    "HEAD~1 --oneline": [b, a],
    [`${a}..${c}`]: [c, b],
    "first.. -- src": [c],
    "-1 odd~2 a.txt": [b],
    "../workspace/src": [c, a],
    "--tag turn=t1": [b],
  };
  for (const [line, expected] of Object.entries(cases)) {
    const { stdout } = await ok(run(`log ${line}`));
    expect(stdout.match(/^\d+/gm).map(Number), line).toEqual(expected);
  }
  expect((await ok(run("log -1 --name-only"))).stdout).toMatch(/step 2 {2}\(turn=t2\)\n\/workspace\/src\/b.txt\n$/);
  expect((await ok(run("log typo"))).stderr).toContain("has touched /workspace/typo");
});

test("diff and show take git's revisions and paths, and --stat is git's", async () => {
  const { revisions, run } = await history();
  const names = async (line) => (await ok(run(`diff --relative --name-only ${line}`))).stdout;
  expect(await names("HEAD^")).toBe("src/b.txt\n");
  expect(await names(`${revisions[0]}..HEAD~ -- a.txt src`)).toBe("a.txt\n");
  expect(await names("first src/")).toBe("src/b.txt\n");

  const cwd = tempDir();
  const git = (line) => execFileSync("git", line.split(" "), { cwd, encoding: "utf8", stdio: "pipe" });
  git("init");
  mkdirSync(join(cwd, "src"));
  const trees = STEPS.map((files) => {
    for (const [path, text] of Object.entries(files)) writeFileSync(join(cwd, path), text);
    git("add .");
    return git("write-tree").trim();
  });
  expect((await ok(run("diff HEAD~2 --stat --relative"))).stdout).toBe(git(`diff --stat ${trees[0]} ${trees[2]}`));

  expect((await ok(run("show"))).stdout).toMatch(/step 2 {2}\(turn=t2\)\n\ndiff --git .*\n-b\n\+B\n$/s);
  expect(await json(run("show HEAD~2 --stat --path a.txt"))).toMatchObject({
    commits: [{ revision: revisions[0], tags: { turn: "t0" } }],
    changes: [{ path: "/workspace/a.txt", kind: "added", insertions: 3, deletions: 0 }],
  });
  expect((await ok(run("show HEAD~2:a.txt"))).stdout).toBe("1\n2\n3\n");
  for (const [line, code, message] of [
    ["diff HEAD~4", 1, "no revision 4 before"],
    ["log first..typo", 1, "no snapshot named 'typo'"],
    ["restore first..HEAD", 2, "not the range"],
  ]) {
    expect(await s3cfs(run(line))).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(message) });
  }
});

test("revert and merge keep later work, and a conflict is exit code 1", async () => {
  const { directory, manager, run } = await history();
  const read = async (path) => (await ok(run(`show HEAD:${path}`))).stdout;
  const fork = await manager.mount({ directory, prefix: "try", from: { prefix: "main", snapshot: "first" } });
  await fork.writeFile("/workspace/src/b.txt", "theirs\n");
  await (await manager.mount({ directory, prefix: "other" })).close();

  expect((await ok(run("revert HEAD~1"))).stdout).toBe("M\t/workspace/a.txt\nD\t/workspace/logo.bin\n");
  expect(await s3cfs(run("merge try"))).toMatchObject({ code: 1, stdout: "C\t/workspace/src/b.txt\n" });
  expect(await s3cfs(run("merge other"))).toMatchObject({ code: 1, stderr: expect.stringContaining("is no fork of") });
  expect(await json(run("revert --tag turn=t2 --dry-run"))).toMatchObject({ applied: false, changes: [{}] });
  expect([await read("a.txt"), await read("src/b.txt")]).toEqual(["1\n2\n3\n", "B\n"]);
  expect((await ok(run(`merge ${directory}/try --on-conflict theirs`))).stderr).toContain(
    "1 conflict settled as theirs",
  );
  expect(await read("src/b.txt")).toBe("theirs\n");
});

test("log marks a background commit, and revert names what it leaves as the background's", async () => {
  const directory = tempDir();
  const fs = await machine().mount({ directory });
  await fs.batch(async (batch) => {
    await batch.writeFile("/own", "");
    await workspaceOf(fs).withMount((open) =>
      open.inBatch({ background: true, text: "save" }, (context) =>
        writeWholeFile(context, "/log", new Uint8Array(), { mode: 0o644, exclusive: false }),
      ),
    );
  });
  const [log, revert] = await Promise.all([
    ok(["log", "-w", directory]),
    ok(["revert", "HEAD~1", "--dry-run", "-w", directory]),
  ]);
  expect(log.stdout).toContain("[background] save\n");
  expect([revert.stdout, revert.stderr]).toEqual(["D\t/own\nS\t/log\n", expect.stringContaining("Skipped 1 path")]);
});

test("import says that it created a workspace, deletes on request, and refuses a workspace", async () => {
  const [source, store, unborn] = [folderOf({ kept: "k", gone: "g" }), tempDir(), join(tempDir(), "new")];
  expect((await ok(["import", source, "-w", store])).stderr).toContain(`Created a workspace at ${store}.`);
  rmSync(join(source, "gone"));
  expect((await ok(["import", source, "-w", store, "--delete"])).stderr).toMatch(/^Imported 1 file .* deleted 1 file/);
  expect(await s3cfs(["import", store, "-w", unborn])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is a workspace"),
  });
  expect(existsSync(unborn)).toBe(false);
});

test("exec tells a terminal that it created a workspace, once", async () => {
  const args = ["exec", "true", "-w", tempDir()];
  expect((await onTerminal(args).ended).raw).toContain("Created a workspace");
  expect((await onTerminal(args).ended).raw).not.toContain("Created");
});

test("ls, copy and prune", async () => {
  const { directory, run } = await history();
  const backup = join(directory, "backup");
  expect((await ok(["copy", join(directory, "main"), backup])).stderr).toContain(`Created a workspace at ${backup}`);
  expect(await json(["log", "-w", backup])).toEqual(await json(run("log")));
  expect((await ok([...run("copy"), directory, backup])).stderr).toContain(`Brought the copy at ${backup} up to`);
  await ok(["import", folderOf({ own: "" }), "-w", backup]);
  expect(await s3cfs([...run("copy"), directory, backup])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("not empty"),
  });
  expect((await ok(["ls", directory])).stdout).toMatch(/^\S+Z +[\d.]+ KiB {2}backup\n.* {2}main\n$/);
  expect((await s3cfs(["ls", join(directory, "typo")])).code).toBe(1);

  {
    await using fs = await machine().mount({ directory: backup });
    for (const { name } of await fs.snapshots()) await fs.deleteSnapshot(name);
  }
  expect((await ok(["prune", directory, "--idle", "0"])).stderr).toMatch(
    /^Keeping main: it has snapshots\.\nWould destroy 1 workspace .*1 kept/,
  );
  expect(await json(["prune", directory, "--idle", "1d", "--yes"])).toEqual([]);
  expect(await json(["prune", backup, "--idle", "0", "--yes"])).toMatchObject([{ prefix: "", outcome: "destroyed" }]);
  expect(await json(["ls", directory])).toMatchObject([{ prefix: "main" }]);
});

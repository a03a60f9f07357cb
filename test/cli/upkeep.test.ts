import { randomBytes } from "node:crypto";
import { readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../support/temp.ts";
import { describeTree, folderOf } from "../support/tree.ts";
import { json, mount, ok, s3cfs } from "./s3cfs.ts";

const refusal = (pattern: RegExp) => ({ code: 1, stdout: "", stderr: expect.stringMatching(pattern) });

test("log, snapshot, restore and export --at", async () => {
  const env = { S3CFS_WORKSPACE: tempDir() };
  const source = folderOf({ a: "1", b: "1", "skip.log": "" });
  const { revision } = await json(["import", source, "--exclude", "*.log"], { env });
  expect(await json(["snapshot", "v1"], { env })).toMatchObject({ name: "v1", revision });
  expect(await s3cfs(["snapshot", "v1"], { env })).toMatchObject(refusal(/EEXIST/));
  await s3cfs(["exec", "rm a; echo 2 > b; echo 2 > c; false"], { env });

  expect((await ok(["log", "-n", "1"], { env })).stdout).toMatch(/^\d+ +\S+ {2}\[exit 1\] rm a; .*false\n$/);
  expect(await json(["log", "c"], { env })).toMatchObject([{ exitCode: 1 }]);
  expect(await json(["log", "--before", `${revision + 1}`], { env })).toMatchObject([{ label: `import ${source}` }]);

  expect(await json(["restore", "v1", "a"], { env })).toMatchObject({ changed: true });
  expect((await ok(["exec", "cat a b c"], { env })).stdout).toBe("12\n2\n");
  const target = tempDir();
  expect(await json(["export", target, "--at", "v1"], { env })).toEqual({ files: 2, bytes: 2 });
  expect((await ok(["restore", `${revision}`], { env })).stderr).toContain(`from revision ${revision}`);
  expect((await ok(["exec", "cat *"], { env })).stdout).toBe("11");

  expect((await ok(["snapshot", "--list"], { env })).stdout).toMatch(new RegExp(`^${revision} +\\S+ {2}v1\n$`));
  await ok(["snapshot", "--delete", "v1"], { env });
  expect(await json(["snapshot", "--list"], { env })).toEqual([]);
});

test("log pages through a long history", async () => {
  const directory = tempDir();
  const fs = await mount({ directory });
  await Promise.all(
    Array.from({ length: 700 }, (_, n) => fs.batch((fs) => fs.writeFile(`/${n}`, ""), { label: `${n}` })),
  );
  await fs.batch((fs) => fs.writeFile("/last", ""), { label: "last" });
  const labels = (await json(["log", "-w", directory])).map(({ label }) => label);
  expect([labels.length, new Set(labels).size, labels[0]]).toEqual([701, 701, "last"]);
});

test("status, gc, check and destroy", async () => {
  const directory = folderOf({ neighbour: "stays" });
  const env = { S3CFS_WORKSPACE: directory };
  const fs = await mount({ directory, name: "alice", leaseMs: 600_000 });
  for (let round = 0; round < 3; round++) await fs.writeFile("/data", randomBytes(2 ** 20));
  const { stdout } = await ok(["status"], { env });
  expect(stdout).toMatch(
    new RegExp(`lease +held by .*alice.*\nrevision +${fs.revision}\nfiles +1\nlive +1 MiB\nstored +3`),
  );
  await fs.close();

  expect((await json(["gc", "--keep", "0"], { env })).deletedBytes).toBeGreaterThan(2 ** 21);
  const state = await json(["status"], { env });
  expect(state).toMatchObject({ lease: null, files: 1, bytes: 2 ** 20 });
  expect(state.storedBytes).toBeLessThan(2 ** 21);

  expect(await ok(["check"], { env })).toMatchObject({ stdout: "", stderr: "No problems found.\n" });
  rmSync(join(directory, ".s3cfs/data"), { recursive: true });
  expect(await s3cfs(["check"], { env })).toMatchObject({ code: 1, stdout: expect.stringContaining("/data") });

  expect(await json(["destroy", "--yes"], { env })).toMatchObject({ destroyed: true });
  expect(await json(["destroy", "--yes"], { env })).toMatchObject({ destroyed: false });
  expect(await s3cfs(["status"], { env })).toMatchObject(refusal(/ENODEV/));
  expect(readdirSync(directory)).toContain("neighbour");
});

test("a folder's fork opens by its own name, wherever it is moved and whatever becomes of its parent", async () => {
  const [parent, cwd] = [tempDir(), tempDir()];
  const fs = await mount({ directory: parent });
  await fs.importFrom({ directory: folderOf({ file: "one", "empty/": "" }) });
  await fs.link("/workspace/file", "/hard");
  await fs.symlink("/workspace/file", "/soft");
  await fs.snapshot("base");
  const [before, after] = [tempDir(), tempDir()];
  await fs.exportTo({ directory: before }, { from: "/" });
  await fs.writeFile("/workspace/file", "two");

  await ok(["exec", "touch earlier-life", "-w", "child"], { cwd });
  await ok(["destroy", "--yes", "-w", "child"], { cwd });
  await ok(["fork", "base", "child", "-w", parent], { cwd });
  expect(await s3cfs(["fork", "base", "child/", "-w", parent], { cwd })).toMatchObject(refusal(/EEXIST.*child/));
  expect(await s3cfs(["fork", "nope", "other", "-w", parent], { cwd })).toMatchObject(refusal(/EINVAL.*'nope'/));
  expect(readdirSync(cwd)).toEqual(["child"]);

  await fs.close();
  rmSync(parent, { recursive: true });
  renameSync(join(cwd, "child"), join(cwd, "moved"));
  const child = await mount({ directory: join(cwd, "moved") });
  await child.exportTo({ directory: after }, { from: "/" });
  expect(describeTree(after)).toEqual(describeTree(before));
  expect((await child.stat("/hard")).nlink).toBe(2);
});

test("doctor passes a folder, and leaves nothing", async () => {
  const cwd = tempDir();
  expect((await ok(["doctor"], { cwd })).stdout).toMatch(
    /^(ok +[a-z -]+ [\d.]+ ms a request\n){7}((ok|no) +provider .*\n){3,}$/,
  );
  expect(readdirSync(cwd)).toEqual([]);
});

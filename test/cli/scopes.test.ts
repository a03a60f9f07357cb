import { expect, test } from "vitest";
import { write } from "../history/helpers.ts";
import { tempDir } from "../support/temp.ts";
import { json, mount, ok, s3cfs } from "./s3cfs.ts";

test("diff leaves out what git ignores, and says how much", async () => {
  const directory = tempDir();
  const fs = await mount({ directory });
  await write(fs, { ".gitignore": "__pycache__/\n" });
  const from = String(fs.revision);
  await write(fs, { "a.py": "a\n", "b.md": "b\n", "__pycache__/a.pyc": "\0", "__pycache__/b.pyc": "\0" });
  const diff = (...flags) => s3cfs(["diff", from, "--relative", "-w", directory, ...flags]);
  expect(await diff()).toMatchObject({
    stdout: await fs.patch(Number(from)),
    stderr: expect.stringContaining("Left out 2 ignored files"),
  });
  const all = await diff("--ignored", "--exclude", "*.md", "--exclude", "b.*", "--stat");
  expect([all.stdout.match(/^ \S+(?= +\|)/gm), all.stderr]).toEqual([[" __pycache__/a.pyc", " a.py"], ""]);
});

test("a fork merges its parent, and merge, revert and restore take --exclude", async () => {
  const directory = tempDir();
  const parent = await mount({ directory, prefix: "parent" });
  await write(parent, { old: "" });
  await parent.snapshot("v1");
  await (await mount({ directory, prefix: "fork", from: { prefix: "parent", snapshot: "v1" } })).close();
  await write(parent, { a: "a", b: "b", c: "c", d: "d" });
  const inFork = (...args) => [...args, "-w", directory, "--prefix", "fork"];
  await ok(inFork("merge", "parent", "--exclude", "d"));
  await ok(inFork("revert", "HEAD", "--exclude", "b", "--exclude", "c"));
  await ok(inFork("restore", "0", "--exclude", "c"));
  expect(await json(inFork("diff", "0"))).toEqual([{ path: "/workspace/c", type: "file", kind: "added" }]);
});

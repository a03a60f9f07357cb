import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderOf } from "../support/tree.ts";
import { failure, reader } from "../workspace/helpers.ts";
import { git, lines, names, sh, workspace, write } from "./helpers.ts";

const filesOf = (patch) => Array.from(patch.matchAll(/^diff --git a\/(.*) b\//gm), ([, name]) => name);

test("a turn's patch has the agent's edit, no caches and nothing of .git, and git applies it", async () => {
  const files = { ".gitignore": "__pycache__/\n", "lib.py": "one = 1\n" };
  const { parent: fs, config } = await workspace(files);
  await sh(fs, "git init -q; git add .; git commit -qm first");
  const build = "env -u PYTHONDONTWRITEBYTECODE -u PYTHONPYCACHEPREFIX python3 -c 'import lib'";
  await sh(fs, `echo 'two = 2' >> lib.py; ${build}; git commit -qam second`, "1");
  const turn = { tags: { turn: "1" } };
  const patch = await (await reader(config)).patch(turn);
  expect(patch).toBe(`${await sh(fs, "git diff HEAD~")}\n`.replace("@@ -1 ", "@@ -1,1 "));
  const checkout = folderOf(files);
  git(checkout, ["apply"], patch);
  expect(readFileSync(join(checkout, "lib.py"), "utf8")).toBe("one = 1\ntwo = 2\n");
  expect(filesOf(await fs.patch(turn, undefined, { ignored: true }))).toEqual([
    expect.stringMatching(/^__pycache__/),
    "lib.py",
  ]);
});

test("it ignores what git does", async () => {
  const { parent: fs } = await workspace({
    ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n{a,b}\r\ndocs/**/gen\r\n\\#x\r\n",
    "sub/.gitignore": "!sub.log\nlocal\n",
    "tracked.log": "1",
  });
  await sh(fs, "git init -q; echo private > .git/info/exclude; git add -f .; git commit -qm first; git init -q nested");
  const before = fs.revision;
  const all =
    "x.log keep.log top sub/top build/keep.log sub/build {a,b} a docs/x/y/gen #x sub/sub.log sub/x.log sub/local local private tracked.log";
  await write(fs, Object.fromEntries([...all.split(" "), "nested/x.log"].map((name) => [name, "2"])));
  const shown = await sh(fs, "git ls-files -mo --exclude-standard | grep -v nested");
  expect(filesOf(await fs.patch(before))).toEqual([...shown.split("\n"), "nested/x.log"].sort());
});

test("a turn's patch has nothing of what others did between its commits, or after them", async () => {
  const body = lines(30);
  const { parent: fs } = await workspace({ f: body });
  let now = body;
  for (const [line, turn] of [
    [2, "1"],
    [15, "2"],
    [27, "1"],
    [8, "3"],
  ]) {
    now = now.replace(`line ${line}\n`, `turn ${turn}\n`);
    await write(fs, { f: now, [`of-${turn}`]: "" }, turn);
  }
  const turn = { tags: { turn: "1" } };
  expect(names(await fs.diff(turn))).toEqual(["f", "of-1"]);
  expect((await fs.patch(turn)).match(/^[-+]\w.*/gm)).toEqual(["-line 2", "+turn 1", "-line 27", "+turn 1"]);
  expect([await fs.diff({ tags: { turn: "none" } }), await fs.patch({ tags: { turn: "none" } })]).toEqual([[], ""]);
});

test("path and exclude narrow diff and patch, and names start at the path", async () => {
  const { parent: fs } = await workspace({ "src/a": "1", "src/gen/b": "2", "src/c.map": "3", other: "4" });
  await fs.symlink("src", "/workspace/link");
  const exclude = ["src/gen", "*.map"];
  for (const path of ["/workspace/src", "/workspace//src/", "/workspace/link/"]) {
    expect(names(await fs.diff(0, undefined, { path, exclude }))).toEqual(["src", "src/a"]);
    expect(filesOf(await fs.patch(0, undefined, { path, exclude }))).toEqual(["a"]);
  }
  expect(filesOf(await fs.patch(0, undefined, { path: "/workspace/src/a" }))).toEqual(["a"]);
  for (const [options, cause] of [
    [{ path: "src" }, "not absolute"],
    [{ exclude: "src" }, "list of globs"],
    [{ ignore: true }, "no option"],
  ])
    await expect(fs.patch(0, undefined, options)).rejects.toMatchObject(failure("EINVAL", cause));
});

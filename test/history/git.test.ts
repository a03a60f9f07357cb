import { describe, expect, test } from "vitest";
import { failure } from "../workspace/helpers.ts";
import { CLEAN, family, names, sh, text, workspace, write } from "./helpers.ts";

const init = (flags = "") => `git init -q -b main ${flags}; echo a > a; echo b > b; git add .; git commit -qm first`;
const commit = (file) => `echo ${file} >> ${file}; git add ${file}; git commit -qm ${file}; git rev-parse HEAD`;
const FSCK = "git fsck --full --no-dangling 2>&1";
const undo = (fs, turn, options?) => fs.revert({ tags: { turn } }, options);
const reachable = async (fs, folder = ".") => (await sh(fs, `cd ${folder}; ${FSCK}; git rev-list --all`)).split("\n");
const kept = (fs) => sh(fs, "git for-each-ref --format='%(refname)' refs/s3cfs");

describe("undo", () => {
  test("of a fetch that a later turn has merged leaves the repository whole", async () => {
    const { parent: fs } = await workspace(
      `mkdir up; cd up; ${init()}; cd ..; git clone -q up app; cd up; ${commit("new")}`,
    );
    await sh(fs, "cd app; git fetch -q", "1");
    const head = await sh(fs, `cd app; git merge -q origin/main; ${commit("mine")}`, "2");
    expect(await undo(fs, "1")).toEqual({ ...CLEAN, changes: [] });
    expect(await sh(fs, `cd app; ${FSCK}; git status -s; git rev-parse HEAD`)).toBe(head);
  });

  test("of the first of two commits takes back its files, and git's history stays", async () => {
    const { parent: fs } = await workspace(init());
    await sh(fs, commit("a"), "1");
    await sh(fs, commit("b"), "2");
    const result = await undo(fs, "1");
    expect([result.conflicts, names(result.changes)]).toEqual([[], ["a"]]);
    expect(await sh(fs, `${FSCK}; git log --all --format=%s; git status -s; cat a`)).toBe("b\na\nfirst\n M a\na");
  });

  test.each(["", "--object-format=sha256"])(
    "of the last commit takes it back, though git status has run since %s",
    async (flags) => {
      const { parent: fs } = await workspace(init(flags));
      const id = await sh(fs, commit("a"), "1");
      await sh(fs, "touch -d 2001-01-01 b; git status; git update-index --index-version 4");
      expect(await undo(fs, "1")).toMatchObject(CLEAN);
      expect(await sh(fs, `${FSCK}; git log --all --format=%s; git status -s; git cat-file -t ${id}`)).toBe(
        "first\ncommit",
      );
    },
  );

  test("of a turn that deleted a branch and its objects keeps that branch", async () => {
    const { parent: fs } = await workspace(`${init()}; git checkout -qb side; ${commit("c")}; git checkout -q main`);
    await sh(fs, "git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now", "1");
    await sh(fs, commit("b"));
    await undo(fs, "1");
    expect(await kept(fs)).toMatch(/^refs\/s3cfs\/at-\d+\/heads\/side$/);
    expect(await reachable(fs)).toHaveLength(3);
  });

  test("of git init removes the repository, unless it has been used since", async () => {
    const { parent: fs } = await workspace({ other: "" });
    await sh(fs, init(), "1");
    await sh(fs, "touch -d 2001-01-01 a; git status");
    const unused = fs.revision;
    await undo(fs, "1");
    expect(await fs.readdir("/workspace")).toEqual(["other"]);
    await fs.restore(unused);
    await sh(fs, commit("c"));
    expect(await undo(fs, "1")).toMatchObject(CLEAN);
    expect(await reachable(fs)).toHaveLength(2);
  });

  test("of a shallow fetch leaves git knowing that the commit lacks its parents", async () => {
    const { parent, fork } = await family(
      `mkdir up; (cd up; ${init()}; ${commit("c")}; ${commit("d")}); mkdir app; cd app; ${init()}`,
    );
    await sh(parent, 'cd app; git fetch -q --depth 1 "file://$PWD/../up" main:far', "1");
    await fork.merge(parent);
    await undo(parent, "1");
    await sh(fork, `cd app; ${commit("x")}`);
    await parent.merge(fork);
    expect(await reachable(parent, "app")).toHaveLength(3);
  });
});

describe("merge", () => {
  test("is clean after git status on both sides, and a commit of theirs then comes as it is", async () => {
    const { parent, fork } = await family(init());
    for (const [fs, year] of [
      [parent, 2001],
      [fork, 2002],
    ])
      await sh(fs, `touch -d ${year}-01-01 a; git status`);
    expect(await parent.readFile("/workspace/.git/index")).not.toEqual(await fork.readFile("/workspace/.git/index"));
    expect(await parent.merge(fork)).toEqual({ ...CLEAN, changes: [] });
    const id = await sh(fork, commit("b"));
    await parent.merge(fork);
    expect(await sh(parent, `${FSCK}; git status -s; git rev-parse HEAD`)).toBe(id);
    expect(await kept(parent)).toBe("");
  });

  test("what we have only staged is a change", async () => {
    const { parent, fork } = await family(init());
    await sh(parent, "echo staged > c; git add c; rm c");
    await sh(fork, commit("b"));
    await parent.merge(fork);
    expect(await sh(parent, "git show :c")).toBe("staged");
  });

  test.each(["stop", "theirs"])("of two sides that commit loses no commit, under %s", async (onConflict) => {
    const { parent, fork } = await family(init());
    const [ours, theirs] = [await sh(parent, commit("a")), await sh(fork, commit("b"))];
    expect(await parent.merge(fork, { onConflict })).toMatchObject(CLEAN);
    expect(await sh(parent, `${FSCK}; git rev-parse HEAD refs/s3cfs/fork/heads/main; git status -s`)).toBe(
      `${ours}\n${theirs}\n M b`,
    );
    expect(await fork.merge(parent)).toMatchObject(CLEAN);
    expect(await reachable(fork)).toEqual(expect.arrayContaining([ours, theirs]));
    expect(await sh(fork, "git rev-parse HEAD")).toBe(theirs);
    for (const _ of [1, 2]) await parent.merge(fork).then(() => fork.merge(parent));
    const revisions = [parent.revision, fork.revision];
    await parent.merge(fork).then(() => fork.merge(parent));
    expect([parent.revision, fork.revision]).toEqual(revisions);
  });

  test("keeps their packed branches, tags, stashes and detached HEAD, and what they then rewrite", async () => {
    const { parent, fork } = await family(init());
    await sh(parent, commit("a"));
    await sh(
      fork,
      `${commit("lone")}; git checkout -qb topic HEAD~; ${commit("t")}; git tag -am tag v1; git gc -q; git checkout -q --detach; ${commit("d")}
       for n in 1 2; do echo $n >> b; git stash -q; done`,
    );
    const all = async () => (await sh(fork, "git rev-list --all $(git stash list --format=%H)")).split("\n");
    const first = await all();
    await parent.merge(fork);
    expect((await kept(parent)).replace(/[\da-f]{40}/, "ID").split("\n")).toEqual(
      ["HEAD", "heads/main", "heads/topic", "stash", "stashes/ID", "tags/v1"].map((name) => `refs/s3cfs/fork/${name}`),
    );
    await sh(
      fork,
      `git checkout -q main; git commit -q --amend -m again; git branch -qD topic; git checkout -qb topic/deep; ${commit("e")}; git checkout -q --detach`,
    );
    await parent.merge(fork);
    expect(await reachable(parent)).toEqual(expect.arrayContaining([...first, ...(await all())]));
  });

  test("brings their shallow entries, but does not cut off history that we have", async () => {
    const up = (name) => `mkdir ${name}; (cd ${name}; ${init()}; ${commit(name)})`;
    const { parent, fork } = await family(`${up("one")}; ${up("two")}; git clone -q --depth 1 "file://$PWD/one" app`);
    await sh(parent, 'cd app; git fetch -q --unshallow "file://$PWD/../one"');
    await sh(fork, `cd app; git fetch -q --depth 1 "file://$PWD/../two" main:far; ${commit("x")}`);
    await parent.merge(fork);
    await reachable(parent, "app");
    expect(await sh(parent, "cd app; git rev-list --count HEAD; cat .git/shallow")).toBe(
      `2\n${await sh(fork, "cd app; git rev-parse far")}`,
    );
  });

  test("treats submodules, worktrees and bare repositories alike", async () => {
    const { parent, fork } = await family(
      `mkdir lib; (cd lib; ${init()}); git clone -q --bare lib bare; mkdir app; cd app; ${init()}
       git submodule add -q ../lib deps/lib; git commit -qm module`,
    );
    const work = (name) =>
      `cd app; ${commit(name)} >/dev/null; cd deps/lib; ${commit(name)}; git push -q ../../../bare HEAD:main`;
    const ours = await sh(parent, work("ours"));
    const theirs = await sh(fork, work("theirs"));
    const inTree = await sh(fork, `cd app; git worktree add -q -b side ../tree; cd ../tree; ${commit("tree")}`);
    expect(await parent.merge(fork)).toMatchObject(CLEAN);
    for (const folder of ["app/deps/lib", "bare"])
      expect(await reachable(parent, folder)).toEqual(expect.arrayContaining([ours, theirs]));
    // Under `local`, a worktree names the fork's folder.
    expect(
      await sh(
        parent,
        `cd app; echo "gitdir: $PWD/.git/worktrees/tree" > ../tree/.git; ${FSCK}; cd ../tree; git status -s; git rev-parse HEAD`,
      ),
    ).toBe(inTree);
  });

  test("a submodule that only they changed comes as it is, while we have committed above it", async () => {
    const { parent, fork } = await family(
      `mkdir lib; (cd lib; ${init()}); mkdir app; cd app; ${init()}; git submodule add -q ../lib lib`,
    );
    await sh(parent, `cd app; ${commit("a")}`);
    const id = await sh(fork, `cd app/lib; ${commit("b")}`);
    await parent.merge(fork);
    expect(await sh(parent, `cd app/lib; ${FSCK}; git status -s; git rev-parse HEAD`)).toBe(id);
  });

  test("their commit in a repository that we have removed is a conflict", async () => {
    const { parent, fork } = await family(init());
    await sh(parent, "rm -rf .git");
    await sh(fork, "touch -d 2001-01-01 a; git status");
    await parent.merge(fork);
    expect(await parent.readdir("/workspace")).toEqual(["a", "b"]);
    const id = await sh(fork, commit("a"));
    expect(await parent.merge(fork)).toMatchObject({ applied: false, conflicts: ["/workspace/.git"] });
    await parent.merge(fork, { onConflict: "theirs" });
    expect(await reachable(parent)).toContain(id);
  });

  test("worktrees and other files in a bare repository's folder merge by path", async () => {
    const { parent, fork } = await family(
      `mkdir up; (cd up; ${init()}); git clone -q --bare up app.git; cd app.git; git worktree add -q main`,
    );
    await write(parent, { "app.git/main/a": "ours", "app.git/config": "" });
    await write(fork, { "app.git/main/b": "theirs", "app.git/NOTES": "", "app.git/description": "" });
    expect(names((await parent.merge(fork)).changes)).toEqual(["app.git/NOTES", "app.git/main/b"]);
  });

  test("two new worktrees of one name are a conflict", async () => {
    const { parent, fork } = await family(`mkdir app; cd app; ${init()}`);
    for (const [fs, name] of [
      [parent, "ours"],
      [fork, "theirs"],
    ])
      await sh(fs, `cd app; git worktree add -q -b ${name} ../${name}/tree`);
    expect((await parent.merge(fork)).conflicts).toEqual(["/workspace/app/.git/worktrees/tree"]);
  });

  test("their partial fetch leaves our repository whole", async () => {
    const { parent, fork } = await family(
      `mkdir up app; (cd up; ${init()}; ${commit("far")}; git config uploadpack.allowFilter true); cd app; ${init()}`,
    );
    await sh(parent, `cd app; ${commit("a")}`);
    await sh(fork, 'cd app; git remote add up "file://$PWD/../up"; git fetch -q --filter=blob:none up');
    await parent.merge(fork);
    expect(await sh(parent, `cd app; ${FSCK}; git gc -q; git log -1 --format=%s refs/s3cfs/fork/remotes/up/main`)).toBe(
      "far",
    );
  });

  test("a split index is read whole", async () => {
    const { parent, fork } = await family(
      `${init()}; seq 200 | xargs touch; git add .; git commit -qm many; git update-index --split-index`,
    );
    await sh(parent, "touch -d 2001-01-01 a 150; git status");
    const id = await sh(fork, `git rm -q 7; ${commit("b")}`);
    await parent.merge(fork);
    expect(await sh(parent, "git status -s; git rev-parse HEAD")).toBe(id);
    await sh(parent, "echo staged > 150; git add 150");
    await sh(fork, commit("b"));
    await parent.merge(fork);
    expect(await sh(parent, "git show :150")).toBe("staged");
  });

  test("a reftable that both changed is a conflict, which goes to one side as a whole", async () => {
    const { parent, fork } = await family({ ".git/reftable/tables.list": "0\n", ".git/reftable/0": "0" });
    for (const [fs, name] of [
      [parent, "ours"],
      [fork, "theirs"],
    ])
      await write(fs, {
        ".git/reftable/tables.list": `0\n${name}\n`,
        [`.git/reftable/${name}`]: name,
        [`.git/objects/ab/${name}`]: name,
      });
    expect(await parent.merge(fork)).toMatchObject({ applied: false, conflicts: ["/workspace/.git/reftable"] });
    await parent.merge(fork, { onConflict: "theirs" });
    expect(await parent.readdir("/workspace/.git/reftable")).toEqual(["0", "tables.list", "theirs"]);
    expect(await parent.readdir("/workspace/.git/objects/ab")).toEqual(["ours", "theirs"]);
  });

  test("a multi-pack index and a commit graph go with the side that stays", async () => {
    const { parent, fork } = await family(init());
    const pack = "git repack -qd; git multi-pack-index write; git commit-graph write --reachable";
    await sh(parent, `${commit("a")}; ${pack}`);
    await sh(fork, `${commit("b")}; git gc -q; ${pack}`);
    expect(names((await parent.merge(fork)).changes).filter((name) => /multi-pack|objects\/info/.test(name))).toEqual(
      [],
    );
    expect(await reachable(parent)).toHaveLength(3);
  });
});

test("no scope cuts a repository in two", async () => {
  const { parent, fork } = await family(init());
  const id = await sh(fork, `git checkout -qb build; ${commit("a")}`);
  await expect(parent.merge(fork, { path: "/workspace/.git/refs" })).rejects.toMatchObject(
    failure("EINVAL", "part of a git"),
  );
  await expect(parent.restore(0, { exclude: [".git/objects"] })).rejects.toMatchObject(failure("EINVAL", "as a whole"));
  expect(names((await parent.merge(fork, { exclude: [".git"] })).changes)).toEqual(["a"]);
  await expect(parent.restore("base", { path: "/workspace/.git/objects" })).rejects.toMatchObject(
    failure("EINVAL", "part of a git"),
  );
  await parent.restore("base", { path: "/workspace/.git/config" });
  const before = parent.revision;
  await parent.merge(fork, { exclude: ["build", "[0-9a-f][0-9a-f]"] });
  expect(await sh(parent, `${FSCK}; git rev-parse HEAD`)).toBe(id);
  await parent.restore(before, { exclude: ["build", "HEAD"] });
  expect([await text(parent, ".git/HEAD"), await reachable(parent)]).toEqual([
    "ref: refs/heads/main\n",
    [expect.any(String)],
  ]);
});

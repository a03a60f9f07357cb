import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Random } from "../simulation/random.ts";
import { filesUnder } from "../support/files.ts";
import { tempDir } from "../support/temp.ts";
import { failure, folder, machine, mount, reader } from "./helpers.ts";

const text = (fs, path) => fs.readFile(path, "utf8");
const LINES = "a\n-\nb\n-\nc\n";

/** A parent that holds `files`, and a fork of it. */
async function family(files: Record<string, string | Uint8Array> = {}) {
  const [config, manager] = [{ ...folder(), prefix: "parent" }, machine()];
  const parent = await manager.mount(config);
  await parent.batch(async (fs) => {
    for (const [path, data] of Object.entries(files)) {
      await fs.mkdir(join(path, ".."), { recursive: true });
      await fs.writeFile(path, data);
    }
  });
  await parent.snapshot("base");
  const forkConfig = { ...config, prefix: "fork", from: { prefix: "parent", snapshot: "base" } };
  return { config, manager, parent, forkConfig, fork: await manager.mount(forkConfig) };
}

test("it keeps the parent's newer edit, brings a deletion, and needs the fork no longer", async () => {
  const { config, manager, parent, fork, forkConfig } = await family({ "/f": LINES, "/d/gone": "", "/run": "x" });
  await parent.writeFile("/f", LINES.replace("a", "A"));
  await parent.writeFile("/run", "y");
  await fork.writeFile("/f", LINES.replace("c", "C"));
  await fork.rm("/d", { recursive: true });
  await fork.chmod("/run", 0o755);
  await fork.symlink("f", "/soft");
  await fork.writeFile("/new", "1");
  await fork.link("/new", "/hard");
  const before = parent.revision;
  const result = await parent.merge(fork);
  expect(result).toEqual({ applied: true, changes: await parent.diff(before), conflicts: [] });
  await manager.destroy(forkConfig);
  const cold = await reader(config);
  expect(await cold.readdir("/")).toEqual(["f", "hard", "new", "run", "soft"]);
  expect([await text(cold, "/soft"), await text(cold, "/run"), await text(cold, "/hard")]).toEqual([
    "A\n-\nb\n-\nC\n",
    "y",
    "1",
  ]);
  expect([(await cold.stat("/run")).mode, (await cold.stat("/new")).nlink]).toEqual([0o755, 2]);
  expect(await cold.check()).toEqual({ problems: [] });
});

test("the files of a folder that became a symlink are not removed through that symlink", async () => {
  const { parent, fork } = await family({ "/lib/f": "code" });
  await fork.rename("/lib", "/core");
  await fork.symlink("core", "/lib");
  const before = parent.revision;
  expect((await parent.merge(fork)).changes).toEqual(await parent.diff(before));
  expect([await parent.readlink("/lib"), await text(parent, "/core/f")]).toEqual(["core", "code"]);
});

test("equal chunk numbers prove nothing", async () => {
  const { parent, fork } = await family();
  await Promise.all([parent.writeFile("/f", "ours"), fork.writeFile("/f", "them")]);
  expect(await parent.merge(fork)).toEqual({ applied: false, changes: [], conflicts: ["/f"] });
});

test("a second merge brings only what is new, also once the fork has collected the first", async () => {
  const { parent, fork } = await family({ "/f": LINES });
  await fork.writeFile("/once", "1");
  await parent.batch((fs) => fs.merge(fork));
  await parent.rm("/once");
  const { revision } = parent;
  expect(await parent.merge(fork)).toEqual({ applied: true, changes: [], conflicts: [] });
  expect(parent.revision).toBe(revision);
  await fork.appendFile("/f", "d\n");
  expect((await parent.merge(fork)).changes.map(({ path }) => path)).toEqual(["/f"]);
  await fork.writeFile("/last", "");
  await fork.gc({ keepMs: 0 });
  expect((await parent.merge(fork)).changes.map(({ path }) => path)).toEqual(["/last"]);
});

test("a running command's writes in the fork stay out", async () => {
  const { parent, fork } = await family();
  await fork.writeFile("/done", "");
  await fork.batch(async (batch) => {
    await batch.writeFile("/half", "");
    await parent.merge(fork);
  });
  expect(await parent.readdir("/")).toEqual(["done"]);
});

describe("conflicts", () => {
  test.each([
    ["ours", "A\n-\nours\n-\nC\n"],
    ["theirs", "A\n-\ntheirs\n-\nC\n"],
    ["markers", "A\n-\n<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs\n-\nC\n"],
  ])("in text are settled by %s, line by line, and still named", async (onConflict, merged) => {
    const { parent, fork } = await family({ "/f": LINES });
    await parent.writeFile("/f", "A\n-\nours\n-\nc\n");
    await fork.writeFile("/f", "a\n-\ntheirs\n-\nC\n");
    expect(await parent.merge(fork, { onConflict })).toMatchObject({ applied: true, conflicts: ["/f"] });
    expect(await text(parent, "/f")).toBe(merged);
  });

  const asFolder = async (fs) => {
    await fs.rm("/p");
    await fs.mkdir("/p");
    await fs.writeFile("/p/in", "");
  };
  const asFile = (fs) => fs.rm("/d", { recursive: true }).then(() => fs.writeFile("/d", "file"));
  const kinds = {
    "binary data": ["/p", (fs) => fs.writeFile("/p", "\0ours"), (fs) => fs.writeFile("/p", "\0theirs")],
    "a change and a removal": ["/p", (fs) => fs.writeFile("/p", "ours"), (fs) => fs.rm("/p")],
    "two modes": ["/p", (fs) => fs.chmod("/p", 0o600), (fs) => fs.chmod("/p", 0o755)],
    "two symlinks": ["/s", (fs) => fs.symlink("a", "/s"), (fs) => fs.symlink("b", "/s")],
    "a file and a folder": ["/p", (fs) => fs.writeFile("/p", "ours"), asFolder],
    "a folder that grew and a file": ["/d", (fs) => fs.writeFile("/d/new", ""), asFile],
    "a file and a folder that grew": ["/d", asFile, (fs) => fs.writeFile("/d/new", "")],
  };
  const state = async (fs, path) => {
    const { type, mode } = await fs.lstat(path).catch(() => ({}));
    const held = {
      file: () => text(fs, path),
      symlink: () => fs.readlink(path),
      directory: () => fs.exists(`${path}/new`),
    };
    return [type, mode, await held[type]?.()];
  };

  test.each(Object.entries(kinds))(
    "of %s stop, under markers too, or go to one side",
    async (_, [path, ours, theirs]) => {
      const { parent, fork } = await family({ "/p": "base", "/d/old": "" });
      await ours(parent);
      await theirs(fork);
      await fork.writeFile("/clean", "");
      const [{ revision }, before] = [parent, await state(parent, path)];
      for (const onConflict of ["stop", "markers"]) {
        expect(await parent.merge(fork, { onConflict })).toEqual({ applied: false, changes: [], conflicts: [path] });
      }
      expect(parent.revision).toBe(revision);
      expect(await parent.merge(fork, { onConflict: "ours", dryRun: true })).toMatchObject({
        applied: false,
        conflicts: [path],
      });
      await parent.merge(fork, { onConflict: "ours" });
      expect([await state(parent, path), await parent.exists("/clean")]).toEqual([before, true]);

      const other = await family({ "/p": "base", "/d/old": "" });
      await ours(other.parent);
      await theirs(other.fork);
      await other.parent.merge(other.fork, { onConflict: "theirs" });
      expect(await state(other.parent, path)).toEqual(await state(other.fork, path));
    },
  );
});

test("text keeps its bytes: Latin-1, CRLF, a byte order mark and no last line end", async () => {
  const bytes = (a, c) => Buffer.from(`\xef\xbb\xbf${a}\r\n-\r\ncaf\xe9\r\n-\r\n${c}`, "latin1");
  const { parent, fork } = await family({ "/f": bytes("a", "c") });
  await Promise.all([parent.writeFile("/f", bytes("A", "c")), fork.writeFile("/f", bytes("a", "C"))]);
  await parent.merge(fork);
  expect(Buffer.from(await parent.readFile("/f"))).toEqual(bytes("A", "C"));
});

test("anything but a direct fork is refused, and so is a merge past the quota", async () => {
  const { config, manager, parent, fork } = await family();
  await fork.writeFile("/f", "12345");
  await fork.snapshot("again");
  const grandchild = await manager.mount({ ...config, prefix: "deep", from: { prefix: "fork", snapshot: "again" } });
  for (const other of [await mount(folder()), parent, grandchild]) {
    await expect(parent.merge(other)).rejects.toMatchObject(failure("EINVAL", "is no fork of"));
  }
  await expect(parent.merge({ prefix: "fork" })).rejects.toMatchObject(failure("EINVAL", "mount the fork"));
  await manager.mount({ ...config, quota: { bytes: 4 } });
  await expect(parent.merge(fork)).rejects.toMatchObject(failure("EDQUOT"));
  expect(await parent.readdir("/")).toEqual([]);
});

const SEEDS = Number(process.env.MERGE_SEEDS ?? 12);

test.each(Array.from({ length: SEEDS }, (_, seed) => seed + 1))(
  "it agrees with git merge on history %i",
  async (seed) => {
    const random = new Random(seed);
    const paths = ["/a", "/b", "/d/a", "/d/b", "/d/e/a", "/n", "/m/a", "/m/b"];
    let unique = 0;
    const lines = (count) => Array.from({ length: count }, () => `line ${unique++}\n`);
    const { parent, fork } = await family(
      Object.fromEntries(paths.slice(0, 5).map((path) => [path, lines(24).join("")])),
    );
    const change = async (fs) => {
      const path = random.pick(paths);
      const kind = (await fs.exists(path)) ? random.weighted({ edit: 12, remove: 1, mode: 2 }) : "add";
      if (kind === "remove") return fs.rm(path);
      if (kind === "mode") return fs.chmod(path, 0o755);
      await fs.mkdir(join(path, ".."), { recursive: true });
      const old = kind === "add" ? lines(3) : (await text(fs, path)).split(/(?<=\n)/);
      await fs.writeFile(
        path,
        old.toSpliced(random.between(0, old.length), random.between(0, 2), ...lines(random.between(0, 2))).join(""),
      );
    };

    const [tree, GIT_DIR] = [tempDir(), tempDir()];
    const env = { PATH: process.env.PATH, GIT_DIR, GIT_WORK_TREE: tree, GIT_CONFIG_NOSYSTEM: "1" };
    const flags = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
    const git = (...args) =>
      execFileSync("git", [...flags, ...args], { cwd: tree, env, encoding: "utf8", stdio: "pipe" });
    const commit = async (fs) => {
      for (const path of filesUnder(tree)) rmSync(path);
      await fs.exportTo({ directory: tree }, { from: "/" });
      git("add", "-A");
      return git("write-tree").trim();
    };
    git("init", "-q");
    const base = git("commit-tree", "-m", "base", await commit(parent)).trim();
    const sides: string[] = [];
    for (const fs of [fork, parent]) {
      await fs.batch(async (fs) => {
        for (let count = random.between(2, 7); count > 0; count--) await change(fs);
      });
      sides.push(git("commit-tree", "-m", `side ${sides.length}`, "-p", base, await commit(fs)).trim());
    }
    git("reset", "-q", "--hard", sides[1]);
    spawnSync("git", [...flags, "merge", "-X", "no-renames", "--no-commit", sides[0]], { cwd: tree, env });
    const conflicts = git("diff", "--name-only", "--diff-filter=U")
      .split("\n")
      .filter(Boolean)
      .map((name) => `/${name}`);
    const merged = filesUnder(tree).map((path) => [path.slice(tree.length), readFileSync(path, "utf8")]);

    expect((await parent.merge(fork, { onConflict: "ours" })).conflicts).toEqual(conflicts);
    for (const [path, expected] of merged)
      if (!conflicts.includes(path)) expect(await text(parent, path)).toBe(expected);
    if (conflicts.length === 0) expect(git("write-tree").trim()).toBe(await commit(parent));
  },
);

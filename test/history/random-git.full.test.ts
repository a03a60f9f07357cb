import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Random } from "../simulation/random.ts";
import { tempDir } from "../support/temp.ts";
import { family, git, sh, text, write } from "./helpers.ts";

const [FIRST = 1, LAST = 3] = process.env.GIT_SEEDS?.split("-").map(Number) ?? [];
const STEPS = 45;

async function filesOf(fs) {
  const names = (await fs.readdir("/workspace")).filter((name) => name !== ".git");
  return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await text(fs, name)])));
}

/** A repository of its own, in which each state of the working files is a commit, and each merge has two parents. */
class Shadow {
  folder = tempDir();
  count = 0;
  constructor() {
    git(this.folder, ["init", "-q"]);
  }

  commit(files, ...parents) {
    for (const name of readdirSync(this.folder)) if (name !== ".git") rmSync(join(this.folder, name));
    for (const [name, data] of Object.entries(files)) writeFileSync(join(this.folder, name), data);
    git(this.folder, ["add", "-A"]);
    const tree = git(this.folder, ["write-tree"]);
    return git(this.folder, ["commit-tree", "-m", `${this.count++}`, ...parents.flatMap((id) => ["-p", id]), tree]);
  }

  /** Undefined for a conflict. */
  merge(ours, theirs) {
    git(this.folder, ["checkout", "-qf", "--detach", ours]);
    try {
      git(this.folder, ["merge", "-q", "--no-commit", "--no-ff", theirs]);
    } catch ({ status }) {
      expect(status).toBe(1);
      return undefined;
    }
    const names = readdirSync(this.folder).filter((name) => name !== ".git");
    return Object.fromEntries(names.map((name) => [name, readFileSync(join(this.folder, name), "utf8")]));
  }
}

test.each(Array.from({ length: LAST - FIRST + 1 }, (_, index) => FIRST + index))(
  "random work with git on a parent and two forks keeps every repository whole, in history %i",
  { timeout: 600_000 },
  async (seed) => {
    const random = new Random(seed);
    let unique = 0;
    const fresh = (count) => Array.from({ length: count }, () => `line ${unique++}\n`);
    const { parent, fork, forkAs } = await family(
      `git init -q -b main; for f in a b c d; do seq -f "$f %g" 30 > $f; done; git add .; git commit -qm first`,
    );
    const shadow = new Shadow();
    const first = shadow.commit(await filesOf(parent));
    const sides = [parent, fork, await forkAs("second")].map((fs) => ({ fs, id: first, own: [] }));
    const note = async (side, ...parents) => {
      side.id = shadow.commit(await filesOf(side.fs), side.id, ...parents);
    };
    const checked = new Map();
    /** Gives the commits that it reaches. Each revision is checked once. */
    const check = async ({ fs }) => {
      if (checked.get(fs)?.revision !== fs.revision) {
        const commits = await sh(
          fs,
          "git fsck --full --no-dangling 2>&1; git rev-list --all $(git stash list --format=%H)",
        );
        checked.set(fs, { revision: fs.revision, commits: commits.split("\n") });
      }
      return checked.get(fs).commits;
    };
    const seen = { compared: 0 };

    const GIT = [
      ...[1, 2, 3].map(() => () => `git add -A; git commit -q --allow-empty -m ${unique++}`),
      () => `git commit -q --amend --allow-empty -m ${unique++}`,
      () => `git checkout -q -B topic-${random.between(1, 2)}`,
      () => "git checkout -q --detach",
      () => `git tag -fam tag v${random.between(1, 2)}`,
      () => "git stash -q",
      () => "git add -A",
      () => "touch ./*; git status",
      () => "git gc -q",
      () => "git reflog expire --expire=now --all; git gc -q --prune=now",
      () => "git repack -qd; git multi-pack-index write || true; git commit-graph write --reachable",
    ];
    const steps = {
      async files({ fs }) {
        const files = await filesOf(fs);
        const name = random.pick(Object.keys(files));
        const kind = random.weighted({ edit: 10, add: 2, rename: 2, remove: Object.keys(files).length > 3 ? 1 : 0 });
        if (kind === "rename") return sh(fs, `mv ${name} f${unique++}`);
        if (kind === "add") return write(fs, { [`f${unique++}`]: fresh(30).join("") });
        const old = files[name].split(/(?<=\n)/);
        const edited = old.toSpliced(random.between(0, old.length), random.between(0, 1), ...fresh(1)).join("");
        return write(fs, { [name]: kind === "edit" ? edited : null });
      },
      git: ({ fs }) => sh(fs, random.pick(GIT)()),
      async undo({ fs, own }) {
        if (own.length > 0) await fs.revert(random.pick(own), { onConflict: random.pick(["stop", "ours", "theirs"]) });
      },
      async collect(side) {
        await side.fs.gc({ keepMs: 0 });
        side.own = [];
      },
    };

    async function merge(ours, theirs) {
      const [before, reached] = [ours.fs.revision, [...(await check(ours)), ...(await check(theirs))]];
      const expected = shadow.merge(ours.id, theirs.id);
      const onConflict = random.pick(["ours", "theirs"]);
      let { conflicts } = await ours.fs.merge(theirs.fs, { onConflict });
      if (random.chance(0.3) && ours.fs.revision > before) {
        await (random.chance(0.5) ? ours.fs.restore(before) : ours.fs.revert(ours.fs.revision));
        await check(ours);
        ({ conflicts } = await ours.fs.merge(theirs.fs, { onConflict }));
      }
      expect(conflicts.filter((path) => path.includes(".git"))).toEqual([]);
      if (expected && conflicts.length === 0) {
        expect(await filesOf(ours.fs)).toEqual(expected);
        seen.compared++;
      }
      await note(ours, theirs.id);
      // A side that alone has changed the repository may have dropped a commit on purpose. It is then still stored.
      const [now, wanted] = [new Set(await check(ours)), new Set(reached)];
      const dropped = [...wanted.difference(now)];
      expect(dropped.filter((id) => !everDropped.has(id))).toEqual([]);
      const ourOwn = dropped.join("\n");
      if (ourOwn)
        expect(await sh(ours.fs, `echo '${ourOwn}' | git cat-file --batch-check | grep -c ' commit '`)).toBe(
          `${dropped.length}`,
        );
    }

    const everDropped = new Set();
    for (let step = 0; step < STEPS; step++) {
      const kind = random.weighted({ files: 6, git: 7, merge: 5, undo: 2, collect: 1 });
      const side = random.pick(sides);
      if (kind === "merge") {
        await merge(side, side === sides[0] ? random.pick(sides.slice(1)) : sides[0]);
        continue;
      }
      const reached = await check(side);
      const before = side.fs.revision;
      await steps[kind](side);
      if (side.fs.revision > before && kind !== "collect") side.own.push(side.fs.revision);
      for (const id of new Set(reached).difference(new Set(await check(side)))) everDropped.add(id);
      await note(side);
    }
    expect(seen.compared).toBeGreaterThan(0);
    for (const { fs } of sides) expect(await fs.check()).toEqual({ problems: [] });
  },
);

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { FsError } from "../../src/index.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { BACKGROUND_ACTIONS } from "./background-actions.ts";
import { assertOneOf, attempt, contentOf, editionOf, readAll } from "./calls.ts";
import { workInForkAndMerge } from "./merges.ts";
import { POLICY_ACTIONS } from "./policy-actions.ts";
import { REFERENCE_ACTIONS } from "./reference-actions.ts";
import { REUSE_ACTIONS } from "./reuse-actions.ts";
import { type Actions, dawdle, somePath, type User, write } from "./user.ts";

export const SNAPSHOTS = ["red", "blue"];

function someRevision({ machine: { world }, timeline }: User) {
  return world.random.chance(0.3) ? world.random.pick(SNAPSHOTS) : world.random.pick(timeline.retained);
}

export const ACTIONS = {
  ...REUSE_ACTIONS,
  ...REFERENCE_ACTIONS,
  ...POLICY_ACTIONS,
  ...BACKGROUND_ACTIONS,

  merge: (user): Promise<unknown> =>
    workInForkAndMerge(user, (fork) => {
      const { create, append, rewrite, remove, churn, gc } = ACTIONS;
      return user.machine.world.random.pick([create, create, append, rewrite, remove, churn, gc])(fork);
    }),

  create: (user) =>
    write(user, ({ effects }, id) => {
      effects.push(`write /f${id}`);
      return user.fs.writeFile(`/f${id}`, contentOf(`/f${id}`));
    }),

  append: (user) =>
    write(user, ({ effects }, id) => {
      effects.push(`<${id}>`);
      return user.fs.appendFile("/journal", `<${id}>`);
    }),

  stream: (user) =>
    write(user, ({ effects }, id) => {
      effects.push(`write /f${id}`);
      async function* source() {
        for (const part of contentOf(`/f${id}`).match(/.{1,140}/g) ?? []) {
          yield Buffer.from(part);
          await dawdle(user);
        }
      }
      return user.fs.writeStream(`/f${id}`, source());
    }),

  move: (user) =>
    write(
      user,
      ({ effects }, id) => {
        const op = user.machine.world.random.pick(["copy", "rename"]);
        effects.push(`${op} /m${id}`);
        return user.fs[op === "copy" ? "cp" : "rename"](somePath(user), `/m${id}`);
      },
      "ENOENT",
    ),

  /** Whichever chunks it keeps, every edition that is ever stored must be whole. */
  async rewrite(user) {
    const { fs, timeline, excuses } = user;
    await attempt(fs.readFile("/book"), "ENOENT", ...excuses);
    await write(user, (_, id) => fs.writeFile("/book", editionOf(id)));
    for (const text of timeline.commits.flatMap(({ after }) => after["/book"] ?? [])) {
      assert.equal(text, editionOf(Number(/\[(\d+)\]/.exec(text)?.[1])));
    }
  },

  /** Grows, copies, moves or removes a tree of folders. */
  nest: (user) =>
    write(
      user,
      ({ effects }, id) => {
        const { fs, machine } = user;
        const tops = Object.keys(user.timeline.files).flatMap((path) => /^\/d\d+/.exec(path) ?? []);
        const top = machine.world.random.pick(tops);
        const op = top ? machine.world.random.pick(["write", "copy", "rename", "remove"]) : "write";
        if (op === "remove") return fs.rm(top, { recursive: true });
        if (op !== "write") effects.push(`${op} /d${id}`);
        if (op !== "write")
          return op === "copy" ? fs.cp(top, `/d${id}`, { recursive: true }) : fs.rename(top, `/d${id}`);
        const path = `${top ?? `/d${id}`}/sub/deep/f${id}`;
        effects.push(`write ${path}`);
        return workspaceOf(fs).writeWithParents(path, Buffer.from(contentOf(`/f${id}`)));
      },
      "ENOENT",
    ),

  remove: (user) => attempt(user.fs.rm(somePath(user)), "ENOENT", ...user.excuses),

  batch: (user) =>
    write(user, (record, id) =>
      user.fs.batch(async (fs) => {
        const work = async () => {
          if (user.alone) record.basis = await readAll(fs, user.machine.world.ledger);
          for (const path of [`/f${id}001`, `/f${id}002`]) {
            if (user.machine.world.random.chance(0.6)) await dawdle(user);
            await fs.writeFile(path, contentOf(path));
            record.effects.push(`write ${path}`);
            await fs.writeFile("/latest", contentOf(path));
          }
          await fs.rm(somePath(user), { force: true });
        };
        // A batch is no rollback: the calls that resolved are committed, whatever happens after them.
        await attempt(work(), ...user.excuses);
      }),
    ),

  async restore(user) {
    const { fs, timeline, alone } = user;
    const wanted = someRevision(user);
    const result = await attempt(fs.restore(wanted), "EINVAL", ...user.excuses);
    if (result instanceof FsError || !alone) return;
    const snapshots = timeline.taken.filter(({ name }) => name === wanted).map(({ files }) => files);
    const [restored = {}] = timeline.filesAt(fs.revision);
    assertOneOf(restored, typeof wanted === "string" ? snapshots : timeline.filesAt(wanted), `restoring ${wanted}`);
  },

  async restoreSlowly(user) {
    const restored = user.fs.batch(async (fs) => {
      await fs.restore(someRevision(user));
      await (user.alone ? dawdle(user) : ACTIONS.gc(user));
    });
    await attempt(restored, "EINVAL", ...user.excuses);
  },

  /** Takes one, or deletes it if the name is in use. */
  async snapshot({ fs, machine, timeline, excuses }) {
    const name = machine.world.random.pick(SNAPSHOTS);
    if (timeline.snapshots.has(name)) return attempt(fs.deleteSnapshot(name), "EINVAL", ...excuses);
    const result = await attempt(fs.snapshot(name), "EEXIST", ...excuses);
    if (result instanceof FsError) return result;
    assert(
      timeline.taken.some((one) => one.name === name && one.revision === result.revision),
      "a snapshot is lost",
    );
  },

  gc: ({ fs, machine, excuses }) => attempt(fs.gc({ keepMs: machine.world.random.pick([0, 0, 3000]) }), ...excuses),

  /** Whole commits only, and nothing of a write that has failed unless it is in the log by now. */
  async readTree(user) {
    const { timeline } = user;
    const failed = user.writes.filter(({ outcome }) => outcome instanceof FsError).flatMap(({ effects }) => effects);
    const read = user.fs.batch(async (fs) => {
      const { revision } = fs;
      for (const name of await fs.readdir("/")) {
        const effect = failed.find((one) => one.endsWith(` /${name}`));
        const known = [...timeline.origins, ...timeline.commits.map(({ after }) => after)];
        assert(
          !effect || known.some((files) => `/${name}` in files) || timeline.commits.some((c) => c.effects.has(effect)),
          `the unconfirmed '${effect}' can be read`,
        );
      }
      if (user.machine.world.random.chance(0.3)) await dawdle(user);
      const files = await readAll(fs, user.machine.world.ledger);
      if (user.alone) assertOneOf(files, timeline.filesAt(revision), `revision ${revision}`);
    });
    // Another call on the same mount may remove a file that has just been listed.
    await attempt(read, ...user.excuses, ...(user.alone ? [] : ["ENOENT" as const]));
  },

  async readFile(user) {
    const path = somePath(user);
    const slowly = async function* () {
      const stream = user.fs.readStream(path);
      await dawdle(user);
      yield* stream;
    };
    const read = user.machine.world.random.chance(0.5) ? user.fs.readFile(path, "utf8") : text(slowly());
    const result = await attempt(read, "ENOENT", ...user.excuses);
    if (typeof result === "string" && path.startsWith("/f")) assert.equal(result, contentOf(path));
  },

  async refresh({ fs, timeline, excuses }) {
    const { revision, deaths } = timeline;
    if ((await attempt(fs.refresh(), ...excuses)) instanceof FsError || timeline.deaths > deaths) return;
    assert(fs.revision >= revision, `a refresh stopped at revision ${fs.revision}, short of ${revision}`);
  },

  /** The filters of paths never hide a commit. */
  async history(user) {
    const { fs, timeline, excuses } = user;
    const path = user.machine.world.random.pick([undefined, "/book", "/journal"]);
    const [{ revision }, { deaths }] = [fs, timeline];
    const result = await attempt(fs.history({ limit: path ? undefined : 4, path }), ...excuses);
    if (result instanceof FsError || !path || deaths > 0 || timeline.deaths > 0) return;
    for (const commit of timeline.commits) {
      if (commit.revision > revision || commit.revision <= timeline.retained[0] || !commit.effects.has(`write ${path}`))
        continue;
      assert(
        result.some((one) => one.revision === commit.revision),
        `the history of ${path} lacks ${commit.revision}`,
      );
    }
  },

  diff: (user) => attempt(user.fs.diff(someRevision(user)), "EINVAL", ...user.excuses),

  async check({ fs, excuses }) {
    const result = await attempt(fs.check(), ...excuses);
    if (!(result instanceof FsError))
      assert.deepEqual(
        result.problems.filter((one) => !orphanIn(one) && !staleIn(one)),
        [],
      );
  },

  idle: ({ machine }) => machine.sleep(machine.world.random.between(1000, 10_000)),
} satisfies Actions;

/** The path that a problem names, if it is that of a reference which is stale. */
export function staleIn(problem: string) {
  return /^the object '.*' has changed or gone .* it affects '(.*)'$/.exec(problem)?.[1];
}

/** The marker that a problem names, if it is that of a fork which was cut short. */
export function orphanIn(problem: string) {
  return /^the marker '(.*)' keeps data for a fork .* that does not exist/.exec(problem)?.[1];
}

import assert from "node:assert/strict";
import { FsError } from "../../src/index.ts";
import { attempt } from "./calls.ts";
import type { Commit } from "./ledger.ts";
import { excusesOf, type User } from "./user.ts";

const isMerge = ({ labels }: Commit) => labels.some((text) => text.startsWith("merge "));

/** Opens the fork, and a few times does some `work` in it and merges that. */
export async function workInForkAndMerge(user: User, work: (fork: User) => Promise<unknown>) {
  const { machine, config, fork: prefix } = user;
  const { ledger, random } = machine.world;
  const snapshot = random.pick([...user.timeline.snapshots.keys()]);
  if (!prefix || !snapshot) return;
  const timeline = ledger.of(prefix);
  const { deaths } = timeline;
  const writes = !timeline.head || random.chance(0.7);
  const from = { prefix: user.timeline.prefix, snapshot };
  const mode = writes ? "readwrite" : "readonly";
  const fs = await attempt(machine.mount({ ...config, prefix, from, mode }), "ENODEV", "EINVAL", ...user.excuses);
  if (fs instanceof FsError) return fs;
  const fork = { ...user, fs, timeline, excuses: [...user.excuses, ...excusesOf(machine, timeline, deaths)] };
  for (let merges = random.between(1, 3); merges > 0; merges--) {
    if (writes) await work(fork);
    await merge(user, fork);
  }
  await attempt(fs.close());
}

/** A file that only the fork has ever had must arrive as it is. */
async function merge({ fs, machine, timeline, alone }: User, fork: User) {
  const { ledger, random } = machine.world;
  const count = timeline.commits.length;
  const isUnrelated = ({ message }: FsError) => /^EINVAL.*is no fork of/.test(message) && timeline.deaths > 0;
  const onConflict = random.pick(["ours", "theirs"] as const);
  const result = await attempt(fs.merge(fork.fs, { onConflict }), isUnrelated, ...fork.excuses);
  const commit = timeline.commits.slice(count).findLast(isMerge);
  if (result instanceof FsError || !commit || !alone) return;

  const earlier = timeline.commits.slice(0, timeline.commits.indexOf(commit));
  ledger.count(earlier.some(isMerge) ? "a merge on a stored base" : "a merge");
  // Of a fork that began in format 1 the base may be unknown, and then all that differs is a conflict.
  if (!fork.timeline.head.policy && (earlier.some(isMerge) || result.conflicts.length > 0)) return;
  const mergedBy = ({ labels }: Commit) => fork.timeline.filesAt(Number(labels.at(-1)?.split(" ").at(-1))).at(-1) ?? {};
  const theirs = mergedBy(commit);
  const known = [...timeline.origins, commit.before, ...earlier.map(({ after }) => after)];
  // An earlier merge may have settled a rename's conflict against the new name.
  known.push(...earlier.filter(isMerge).map(mergedBy));
  // A new file with the bytes of one that the fork has removed is a rename, which an edit of ours follows.
  const hasLost = Object.keys(commit.before).some((path) => !(path in commit.after));
  for (const [path, text] of Object.entries(theirs)) {
    if (result.conflicts.includes(path) || (hasLost && path in commit.after)) continue;
    if (/^\/[fmu]\d+$/.test(path) && !known.some((files) => path in files))
      assert.equal(commit.after[path], text, `the merge ${commit.revision} does not bring ${path}`);
  }
}

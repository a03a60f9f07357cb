import { crc32 } from "node:zlib";
import { LIMITS } from "../../../limits.ts";
import type { Work } from "../../../pacer.ts";
import { baseName } from "../../../paths.ts";
import { sqliteUnit } from "../../../sqlite-files.ts";
import { addTo } from "../groups.ts";
import { paced, pacedEach, pacedMap } from "../pacing.ts";
import { bytesUpTo, type Maybe, sameContents, sameVersion, type Version, versionAt } from "../version.ts";
import { leaf, type Step, type Three, type ThreeWayMerge, UNKNOWN } from "./three-way.ts";

/** As in git, a file was renamed if an added one has at least this share of its bytes, in the same lines. */
const LEAST_SIMILARITY = 0.5;
const SOURCES_A_TARGET = 4;
const PIECE_BYTES = 64;
const PIECES_A_STEP = 128;

type Read = (path: string) => Maybe;
type Named = [path: string, version: Version];

/**
 * Finds the renames that matter: those of a file that the other side has changed, renamed or removed. Returns, by path,
 * the files to merge there in place of the path's own. `takes` tells the paths that a rename may lead to.
 */
export async function followRenames(
  merge: ThreeWayMerge,
  step: Step,
  paths: string[],
  takes: (path: string) => boolean,
): Promise<Map<string, Three>> {
  const base: Read = (path) => leaf(step.baseAt(path));
  const ours: Read = (path) => leaf(merge.ours.get(path));
  const theirs: Read = (path) => leaf(versionAt(step.theirs, path));
  const gone = { ours: new Set<string>(), theirs: new Set<string>() };
  await pacedMap(paths, async (path) => {
    const old = base(path);
    if (!old || old === UNKNOWN) return;
    const [mine, other] = [ours(path), theirs(path)];
    if (!mine && !(await sameVersion(other, old))) gone.ours.add(path);
    if (!other && !(await sameVersion(mine, old))) gone.theirs.add(path);
  });
  const theirRenames = await findRenames(gone.theirs, async () => paths, base, theirs);
  const ourPaths = async (): Promise<string[]> =>
    [...new Set([...(await step.oursDiffering()), ...merge.ours.paths])].filter(takes);
  const ourRenames = await findRenames(gone.ours, ourPaths, base, ours);

  const leaves = new Map<string, Three>();
  const fix = (path: string, version: Maybe): unknown => leaves.set(path, [version, version, version]);
  await pacedEach(new Set([...ourRenames.keys(), ...theirRenames.keys()]), (from) => {
    const [mine, other] = [ourRenames.get(from), theirRenames.get(from)];
    const to = (mine ?? other) as string;
    // Where the other side has added a file of that name too, the two meet by path.
    if (mine !== other && ((mine && theirs(mine)) || (other && ours(other)))) return;
    // One side's log does not fit the other's database.
    const logs = [from, mine ?? from, other ?? from].flatMap((path) =>
      sqliteUnit(path).filter((file) => file !== path),
    );
    if (logs.some((log) => !log.endsWith("-shm") && [ours(log), theirs(log)].some((file) => file?.size))) {
      if (mine && other && mine !== other) merge.conflict([from, mine, other], false, true);
      return;
    }
    const three: Three = [base(from), ours(mine ?? from), theirs(other ?? from)];
    fix(from, undefined);
    if (three[1] && three[2] && (other ?? to) === to) {
      leaves.set(to, three);
    } else {
      const isTheirs = merge.conflict([from, mine ?? from, other ?? from], false, true);
      if (mine) fix(mine, isTheirs ? undefined : three[1]);
      if (other) fix(other, isTheirs ? three[2] : undefined);
    }
  });
  return leaves;
}

/** Where one side has each of the `wanted` files now. `changed` gives all the paths that it may have added or removed. */
async function findRenames(
  wanted: Set<string>,
  changed: () => Promise<string[]>,
  base: Read,
  side: Read,
): Promise<Map<string, string>> {
  const renames = new Map<string, string>();
  if (wanted.size === 0) return renames;
  const [removed, added] = [new Map<string, Version>(), new Map<string, Version>()];
  await pacedEach(new Set([...(await changed()), ...wanted].sort()), (path) => {
    const [old, now] = [base(path), side(path)];
    if (old && !now && old !== UNKNOWN) removed.set(path, old);
    if (now && !old) added.set(path, now);
  });
  const pair = (from: string, to: string): void => {
    if (wanted.has(from)) renames.set(from, to);
    removed.delete(from);
    added.delete(to);
  };

  // Equal files first, and among them those that have kept their name. An empty file counts only if it is the same inode.
  for (const keyOf of [
    ([path, version]: Named) => contentKey(version) && `${contentKey(version)}/${baseName(path)}`,
    ([, version]: Named) => contentKey(version),
    ([, { size, ino, mtime }]: Named) => size === 0 && ino > 0 && `${ino} ${mtime}`,
  ]) {
    const targets = new Map<unknown, string[]>();
    await pacedEach([...added].reverse(), (named) => {
      const key = keyOf(named);
      if (key) addTo(targets, key, named[0]);
    });
    await pacedEach(removed, (named) => {
      const to = targets.get(keyOf(named))?.pop();
      if (to !== undefined) pair(named[0], to);
    });
  }

  const sources = [...removed].filter(([path, { data, size }]) => wanted.has(path) && data && size > 0);
  for (const [, from, to] of await similarPairs(sources, [...added]))
    if (removed.has(from) && added.has(to)) pair(from, to);
  return renames;
}

/** The same for equal files that were cut alike. An empty file, and one without hashes, has none. */
function contentKey({ type, target, hashes = [], size, data }: Version): string | false {
  return (
    size > 0 && (!data || hashes.length > 0) && !hashes.includes(undefined) && `${type} ${size} ${target} ${hashes}`
  );
}

/** The best first. */
async function similarPairs(sources: Named[], added: Named[]): Promise<[score: number, from: string, to: string][]> {
  const [least, most] = sources.reduce(([a, b], [, { size }]) => [Math.min(a, size), Math.max(b, size)], [Infinity, 0]);
  const near = added.filter(
    ([, { data, size }]) => data && size >= least * LEAST_SIMILARITY && size * LEAST_SIMILARITY <= most,
  );
  const names = new Set(sources.map(([path]) => baseName(path)));
  const targets = near.length <= LIMITS.renameCandidates ? near : near.filter(([path]) => names.has(baseName(path)));
  if (targets.length === 0) return [];

  /** For each piece, the sources that have it, and how many of their bytes it makes. */
  const holders = new Map<number, [source: Named, bytes: number][]>();
  const unread: Named[] = [];
  await pacedMap(sources, async (source) => {
    const bytes = await bytesUpTo(source[1], LIMITS.mergedTextBytes);
    if (!bytes) return unread.push(source);
    await pacedEach(await paced(piecesOf(bytes)), ([piece, count]) => addTo(holders, piece, [source, count]));
  });
  const pairs: [number, string, string][] = [];
  await pacedMap(targets, async ([to, version]) => {
    for (const [from, large] of unread) if (await sameContents(large, version)) pairs.push([1, from, to]);
    const bytes = await bytesUpTo(version, LIMITS.mergedTextBytes);
    const shared = new Map<Named, number>();
    await pacedEach(bytes ? await paced(piecesOf(bytes)) : [], ([piece, count]) => {
      for (const [source, own] of holders.get(piece) ?? [])
        shared.set(source, (shared.get(source) ?? 0) + Math.min(own, count));
    });
    const scores = Array.from(shared, ([[from, { size }], count]): [number, string, string] => [
      count / Math.max(size, version.size),
      from,
      to,
    ]);
    pairs.push(
      ...scores
        .filter(([score]) => score >= LEAST_SIMILARITY)
        .sort(byScore)
        .slice(0, SOURCES_A_TARGET),
    );
  });
  return pairs.sort(byScore);
}

function byScore(a: [number, string, string], b: [number, string, string]): number {
  const keepsName = ([, from, to]: typeof a): number => Number(baseName(from) === baseName(to));
  return b[0] - a[0] || keepsName(b) - keepsName(a) || (a[1] + a[2] < b[1] + b[2] ? -1 : 1);
}

/** By the checksum of each line, or of each part of a long one, how many bytes it makes in all. */
function* piecesOf(bytes: Buffer): Work<Map<number, number>> {
  const pieces = new Map<number, number>();
  for (let [start, count] = [0, 0]; start < bytes.length; count++) {
    const most = bytes.subarray(start, start + PIECE_BYTES);
    const piece = most.subarray(0, most.indexOf(10) + 1 || most.length);
    const sum = crc32(piece);
    pieces.set(sum, (pieces.get(sum) ?? 0) + piece.length);
    start += piece.length;
    if (count % PIECES_A_STEP === 0) yield;
  }
  return pieces;
}

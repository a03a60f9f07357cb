import { logCaught } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import { isChange } from "../../storage/namespace/compare.ts";
import type { Inode } from "../../storage/namespace/tree.ts";
import type { Node } from "../../storage/namespace/tree-view.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { Change, Range, Revision, Scope } from "../types.ts";
import type { BackgroundPaths } from "./background-paths.ts";
import { pacedEach, pacedMap } from "./pacing.ts";
import { PathScope } from "./scope.ts";
import { changesBetween, revisionOf, type Side, Sides } from "./sides.ts";
import { taggedTurn } from "./turn.ts";
import { sameContents, versionOf } from "./version.ts";

export interface Span {
  before: Side;
  after: Side;
}

/** What happened to one path. */
export interface PathHistory {
  path: string;
  before?: Node | undefined;
  after?: Node | undefined;
  /** Those that changed it, oldest first. */
  spans: Span[];
}

export interface Diff {
  scope: PathScope;
  /** Sorted by path. */
  paths: PathHistory[];
}

export function diff(context: CallContext, from: Range, to: Revision | undefined, options: Scope): Promise<Change[]> {
  return Sides.use(async (sides) => toChanges((await findDiff(context, sides, from, to, options)).paths));
}

export async function findDiff(
  context: CallContext,
  sides: Sides,
  from: Range,
  to: Revision | undefined,
  options: Scope,
): Promise<Diff> {
  const { log } = context;
  const find = async (): Promise<Diff> => {
    if (typeof from === "object") {
      const last = to === undefined ? context.view.position.revision : revisionOf(await sides.at(log, to));
      const { spans, background } = await taggedTurn(log, sides, from.tags, "show", last);
      return diffSpans(spans.toReversed(), options, background);
    }
    const [before, after] = to === undefined ? await withShown(context, sides, from) : await sides.pair(log, from, to);
    return diffSpans([{ before, after }], options);
  };
  // A turn's commits cannot be told from those that this mount has seen so far.
  await context.read(() => {}, typeof from === "object" ? "latest" : "recent");
  // A revision that another writer has only just made is looked for before it is called unknown.
  return find().catch(async (error) => {
    if (!hasCode(error, "EINVAL") || log.hasLease) throw error;
    logCaught(error);
    await log.catchUp();
    return find();
  });
}

/** `from`, and what the mount shows. That stays as it is from here on, unless it has unconfirmed writes. */
async function withShown(context: CallContext, sides: Sides, from: Revision): Promise<[Side, Side]> {
  const { log } = context;
  const shown = await context.read((view) => {
    const live = sides.live(log, view);
    return (!log.unconfirmedIn(view) && sides.atHand(log, view.position.revision)) || live;
  });
  return [await sides.at(log, from), shown];
}

/** What `spans`, oldest first, have changed in all. */
export async function diffSpans(spans: Span[], options: Scope, background?: BackgroundPaths): Promise<Diff> {
  const scope = PathScope.of(options, spans.flatMap(({ before, after }) => [before.tree, after.tree]).reverse());
  const paths = new Map<string, PathHistory>();
  for (const span of spans) {
    await pacedEach(await changesBetween(span.before, span.after, scope.top), ({ path, before, after }) => {
      if (background?.has(path) || !scope.has(path, before?.type === "directory" || after?.type === "directory"))
        return;
      const known = paths.get(path) ?? { path, before, spans: [] };
      paths.set(path, { ...known, after, spans: [...known.spans, span] });
    });
  }
  const changed = await pacedMap(paths.values(), async (one) => ((await hasChanged(one)) ? [one] : []));
  return { scope, paths: changed.flat().sort((a, b) => (a.path < b.path ? -1 : 1)) };
}

/** A file that was written again with the same bytes, mode and mtime is no difference, though its chunks may be. */
async function hasChanged({ path, before, after, spans }: PathHistory): Promise<boolean> {
  if (!before || !after) return before !== after;
  if (!isChange({ before, after })) return false;
  if (before.mtime !== after.mtime || before.mode !== after.mode || before.type !== after.type) return true;
  const [first, last] = [spans[0] as Span, spans.at(-1) as Span];
  return !(await sameContents(versionOf(first.before, path, before), versionOf(last.after, path, after)));
}

export function toChanges(
  differences: { path: string; before?: Pick<Inode, "type"> | undefined; after?: Pick<Inode, "type"> | undefined }[],
): Change[] {
  return differences.flatMap(({ path, before, after }): Change[] => {
    if (before && before.type === after?.type) return [{ path, type: before.type, kind: "modified" }];
    return [
      ...(before ? [{ path, type: before.type, kind: "deleted" } as const] : []),
      ...(after ? [{ path, type: after.type, kind: "added" } as const] : []),
    ];
  });
}

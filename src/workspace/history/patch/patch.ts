import { setImmediate as nextTurn } from "node:timers/promises";
import { FsError } from "../../../errors.ts";
import { LIMITS } from "../../../limits.ts";
import { baseName, isWithin } from "../../../paths.ts";
import type { CallContext } from "../../mount/call-context.ts";
import { DEFAULT_PATH } from "../../transfer/options.ts";
import type { PatchOptions, Range, Revision } from "../../types.ts";
import { findDiff, type PathHistory, type Span } from "../diff.ts";
import { GitIgnore } from "../git/ignored.ts";
import { mergeLines } from "../lines/merge.ts";
import { textOf } from "../merge/three-way.ts";
import { paced, pacedMap } from "../pacing.ts";
import { type Side, Sides } from "../sides.ts";
import { type Maybe, newFile, sameContents, type Version, versionAt, versionOf } from "../version.ts";
import { blobOf } from "./blob.ts";
import { FilePatch } from "./file-patch.ts";

const FILES_A_SLICE = 32;

export interface PatchRequest extends PatchOptions {
  /** Whether names start at the root, and not at `path`. */
  hasFullNames?: boolean;
  /** Only what lies at or under one of these, if there are any. */
  paths?: string[];
}

export interface Patch {
  files: FilePatch[];
  /** How many changes it leaves out, and why. */
  omitted: { git: number; ignored: number };
}

export async function patch(
  context: CallContext,
  from: Range,
  to: Revision | undefined,
  options: PatchOptions,
): Promise<string> {
  const pieces: string[] = [];
  let length = 0;
  const { files } = await findPatch(context, from, to, options);
  for (const [index, file] of files.entries()) {
    if (index % FILES_A_SLICE === FILES_A_SLICE - 1) await nextTurn();
    for await (const piece of file.text("encoded")) {
      length += piece.length;
      if (length > LIMITS.patchBytes) {
        const reason = `with '${file.path}' the patch has more than ${LIMITS.patchBytes} characters`;
        throw new FsError("EFBIG", reason, { cure: "narrow it with path or exclude", path: file.path });
      }
      pieces.push(piece);
    }
  }
  return pieces.join("");
}

export function findPatch(
  context: CallContext,
  from: Range,
  to: Revision | undefined,
  request: PatchRequest,
): Promise<Patch> {
  const { path = DEFAULT_PATH, exclude, paths: tops = [] } = request;
  return Sides.use(async (sides) => {
    const { scope, paths } = await findDiff(context, sides, from, to, { path, exclude });
    const base = request.hasFullNames || scope.top === "/" ? "" : scope.top;
    const omitted = { git: 0, ignored: 0 };
    const rules = new Map<Side, GitIgnore>();
    const files = await pacedMap(paths, async (history): Promise<FilePatch[]> => {
      const { path, spans } = history;
      if (tops.length > 0 && !tops.some((top) => isWithin(path, top))) return [];
      if (isGitMetadata(path)) {
        omitted.git++;
        return [];
      }
      const [before, after] = await endsOf(history);
      const [old, next] = [blobOf(before), blobOf(after)];
      if (old?.mode === next?.mode && (!old || (await sameContents(before, after)))) return [];
      const name = path === base ? baseName(path) : path.slice(base.length + 1);
      // A file that is gone was ignored, or not, while it was there.
      const side = next ? (spans.at(-1) as Span).after : (spans[0] as Span).before;
      if (!rules.has(side)) rules.set(side, new GitIgnore(side));
      if (request.ignored || !(await rules.get(side)?.ignores(path))) return [new FilePatch(path, name, old, next)];
      omitted.ignored++;
      return [];
    });
    return { files: files.flat(), omitted };
  });
}

/** What others have changed in a text between the commits of a turn is no part of that turn's patch. */
export async function endsOf({ path, before, spans }: PathHistory): Promise<[Maybe, Maybe]> {
  const [first, ...later] = spans as [Span, ...Span[]];
  let end = versionAt(first.after, path);
  for (const span of later) {
    const [found, left] = [versionAt(span.before, path), versionAt(span.after, path)];
    const isOthers = found && end && left && !(await sameContents(found, end));
    const [base, ours, theirs] = isOthers
      ? await Promise.all([textOf(found), textOf(end as Version), textOf(left)])
      : [];
    end =
      base && ours && theirs && left
        ? newFile((await paced(mergeLines([base, ours, theirs], "theirs"))).bytes, left.mode)
        : left;
  }
  return [versionOf(first.before, path, before), end];
}

/** `git apply` rejects a whole patch for one such path, in any spelling that some disk would take for `.git`. */
export function isGitMetadata(path: string): boolean {
  return /[/\\](\.git|git~1)[. ]*($|[/\\:])/i.test(path);
}

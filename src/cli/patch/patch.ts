import { isUtf8 } from "node:buffer";
import { formatPatch, type StructuredPatch } from "diff";
import { logCaught } from "../../debug.ts";
import { StaleReference } from "../../errors.ts";
import type { S3CachedFs } from "../../index.ts";
import { MiB } from "../../limits.ts";
import type { Change } from "../../workspace/index.ts";
import { binaryLiteral } from "./binary-literal.ts";
import { type Blob, blobAt, idOf, SYMLINK_MODE } from "./blob.ts";
import { hunksOf } from "./hunks.ts";

const LARGEST_TEXT_BYTES = 32 * MiB;

/** Controls other than tab, form feed and line endings. A file with any is sent encoded, so no pipe can end in harm. */
const CONTROLS = /[^\P{Cc}\t\n\f\r]|\r(?!\n)/u;

export interface PatchOptions {
  before: S3CachedFs;
  after: S3CachedFs;
  nameOf(change: Change): string;
  /** Whether binary files are encoded, or only named. */
  binary: boolean;
  /** Told of a file that is left out, since the object that it refers to has changed or gone. */
  onUnreadable(change: Change, error: StaleReference): void;
}

/** Git's own format, a file at a time; only a binary file's body comes in several pieces. */
export async function* patchOf(changes: Change[], options: PatchOptions): AsyncGenerator<string> {
  for (const change of changes) {
    const old = change.kind === "added" ? undefined : await blobAt(options.before, change.path);
    const next = change.kind === "deleted" ? undefined : await blobAt(options.after, change.path);
    const name = options.nameOf(change);
    try {
      if (old && next && (old.mode === SYMLINK_MODE) !== (next.mode === SYMLINK_MODE)) {
        yield* filePatch(name, old, undefined, options.binary);
        yield* filePatch(name, undefined, next, options.binary);
      } else if (old || next) {
        yield* filePatch(name, old, next, options.binary);
      }
    } catch (error) {
      if (!(error instanceof StaleReference)) throw error;
      logCaught(error);
      options.onUnreadable(change, error);
    }
  }
}

/** `git apply` rejects a whole patch for one such path, in any spelling that some disk would take for `.git`. */
export function isGitMetadata(name: string): boolean {
  return /(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])/i.test(name);
}

async function* filePatch(
  name: string,
  old: Blob | undefined,
  next: Blob | undefined,
  binary: boolean,
): AsyncGenerator<string> {
  const [oldId, nextId] = [await idOf(old), await idOf(next)];
  const sameMode = old?.mode === next?.mode;
  if (oldId === nextId && sameMode) return;
  const patch: StructuredPatch = {
    isGit: true,
    isCreate: !old,
    isDelete: !next,
    oldFileName: old ? `a/${name}` : "/dev/null",
    newFileName: next ? `b/${name}` : "/dev/null",
    oldHeader: undefined,
    newHeader: undefined,
    ...(sameMode ? {} : { oldMode: old?.mode, newMode: next?.mode }),
    hunks: [],
  };
  const header = formatPatch(patch);
  if (oldId === nextId) return yield header;

  const index = (digits?: number): string =>
    `index ${oldId.slice(0, digits)}..${nextId.slice(0, digits)}${sameMode ? ` ${old?.mode}` : ""}\n`;
  const [oldText, nextText] = [await textOf(old), await textOf(next)];
  if (oldText !== undefined && nextText !== undefined) {
    // Git ends a name that has a space with a tab, without which it would read what follows the space as a date.
    const body = formatPatch({ ...patch, hunks: hunksOf(oldText, nextText) }).slice(header.length);
    yield header +
      index(7) +
      body.replace(/^--- .*\n\+\+\+ .*\n/, (names) => names.replace(/^(.{4}[ab]\/.* .*)$/gm, "$1\t"));
  } else if (binary) {
    yield `${header + index()}GIT binary patch\nliteral ${next?.size ?? 0}\n`;
    yield* binaryLiteral(next?.read() ?? []);
  } else {
    yield formatPatch({ ...patch, isBinary: true });
  }
}

/** Undefined for what is no text. */
export async function textOf(blob: Blob | undefined): Promise<string | undefined> {
  if (!blob) return "";
  if (blob.size > LARGEST_TEXT_BYTES) return undefined;
  const bytes = Buffer.concat(await Array.fromAsync(blob.read()));
  const text = isUtf8(bytes) ? bytes.toString() : undefined;
  return text === undefined || CONTROLS.test(text) ? undefined : text;
}

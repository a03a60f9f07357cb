import { isUtf8 } from "node:buffer";
import { formatPatch, type StructuredPatch } from "diff";
import { LIMITS } from "../../../limits.ts";
import { paced } from "../pacing.ts";
import { binaryLiteral } from "./binary-literal.ts";
import { type Blob, idOf, SYMLINK_MODE } from "./blob.ts";
import { patchText } from "./hunks.ts";

/** Controls other than tab, form feed and line endings. A file with any is sent encoded, so no pipe can end in harm. */
const CONTROLS = /[^\P{Cc}\t\n\f\r]|\r(?!\n)/u;

export type FileStat = { insertions: number; deletions: number } | { binary: true; before: number; after: number };

/** What a patch has of one file or symlink. Its bytes are read on demand, while the mount is open. */
export class FilePatch {
  readonly path: string;
  readonly name: string;
  readonly #old: Blob | undefined;
  readonly #next: Blob | undefined;

  constructor(path: string, name: string, old: Blob | undefined, next: Blob | undefined) {
    this.path = path;
    this.name = name;
    this.#old = old;
    this.#next = next;
  }

  /** In git's format. Only the body of a binary file comes in several pieces, and only if that is `encoded`. */
  async *text(binary: "encoded" | "named"): AsyncGenerator<string> {
    const [old, next] = [this.#old, this.#next];
    if (!old || !next || (old.mode === SYMLINK_MODE) === (next.mode === SYMLINK_MODE))
      return yield* blobPatch(this.name, old, next, binary);
    yield* blobPatch(this.name, old, undefined, binary);
    yield* blobPatch(this.name, undefined, next, binary);
  }

  async stat(): Promise<FileStat> {
    const [old, next] = [await textOf(this.#old), await textOf(this.#next)];
    if (old === undefined || next === undefined)
      return { binary: true, before: this.#old?.size ?? 0, after: this.#next?.size ?? 0 };
    const { insertions, deletions } = await paced(patchText(old, next));
    return { insertions, deletions };
  }
}

async function* blobPatch(
  name: string,
  old: Blob | undefined,
  next: Blob | undefined,
  binary: "encoded" | "named",
): AsyncGenerator<string> {
  const [oldId, nextId] = [await idOf(old), await idOf(next)];
  const sameMode = old?.mode === next?.mode;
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
    const { hunks } = await paced(patchText(oldText, nextText));
    yield header + index(7) + (hunks && namesOf(patch, header) + hunks);
  } else if (binary === "encoded") {
    yield `${header + index()}GIT binary patch\nliteral ${next?.size ?? 0}\n`;
    yield* binaryLiteral(next?.read() ?? []);
  } else {
    yield formatPatch({ ...patch, isBinary: true });
  }
}

/** The lines `---` and `+++`, which the library writes only before a hunk. */
function namesOf(patch: StructuredPatch, header: string): string {
  const hunks = [{ oldStart: 1, oldLines: 0, newStart: 1, newLines: 0, lines: [] }];
  const lines = formatPatch({ ...patch, hunks })
    .slice(header.length)
    .split("\n", 2);
  // Git ends a name that has a space with a tab, without which it would read what follows the space as a date.
  return lines.map((line) => `${line}${/^.{4}[ab]\/.* /.test(line) ? "\t" : ""}\n`).join("");
}

/** Undefined for what is no text. */
async function textOf(blob: Blob | undefined): Promise<string | undefined> {
  if (!blob) return "";
  if (blob.size > LIMITS.mergedTextBytes) return undefined;
  const bytes = Buffer.concat(await Array.fromAsync(blob.read()));
  const text = isUtf8(bytes) ? bytes.toString() : undefined;
  return text === undefined || CONTROLS.test(text) ? undefined : text;
}

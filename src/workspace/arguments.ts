import * as v from "valibot";
import { LIMITS } from "../limits.ts";
import {
  abortSignal,
  amount,
  anything,
  aString,
  check,
  flag,
  optionsOf,
  rule,
  type Schema,
  wholeNumber,
} from "../options.ts";
import { checkPath, exceeds } from "../paths.ts";
import type { Tags } from "../storage/log/format/record.ts";
import type { Inode } from "../storage/namespace/tree.ts";
import { PathScope } from "./history/scope.ts";
import type { Revision, Scope, Stat } from "./types.ts";

export const aRevision: Schema<Revision> = rule("a revision's number or a snapshot's name", (revision) =>
  typeof revision === "string" ? revision !== "" : Number.isSafeInteger(revision) && revision >= 0,
);

export function textUpTo(bytes: number): Schema<string> {
  return rule(
    `a string of at most ${bytes} bytes, valid Unicode without NUL`,
    (text) => typeof text === "string" && text.isWellFormed() && !text.includes("\0") && !exceeds(text, bytes),
  );
}

const DATA = rule("a string or a Uint8Array", (data) => typeof data === "string" || ArrayBuffer.isView(data));
const ENCODING = v.nullish(rule('"utf8" or left out', (name) => typeof name === "string" && /^utf-?8$/i.test(name)));
const LABEL = rule(
  `a string of at most ${LIMITS.labelBytes} bytes`,
  (label) => typeof label === "string" && !exceeds(label, LIMITS.labelBytes),
);

export const someTags: Schema<Tags> = rule(
  `an object of at most ${LIMITS.tags} strings, with ${LIMITS.tagBytes} bytes in all`,
  (tags) => {
    if (Object.prototype.toString.call(tags) !== "[object Object]") return false;
    const texts = Object.entries(tags).flat();
    return (
      texts.length <= 2 * LIMITS.tags &&
      texts.every((text) => typeof text === "string") &&
      !exceeds(texts.join(""), LIMITS.tagBytes)
    );
  },
);

const SOME_COMMITS = rule<number | { tags: Tags }>(
  "a revision's number, or { tags } with at least one tag",
  (commits) =>
    typeof commits === "number"
      ? v.is(aRevision, commits)
      : v.is(someTags, commits?.tags) && Object.keys(commits.tags).length > 0,
);

const TAGGED = optionsOf({ tags: anything });

export function checkCommits(commits: unknown): void {
  if (typeof commits === "object" && commits !== null) check(TAGGED, commits, "the commits to revert");
  check(SOME_COMMITS, commits, "the commits to revert");
}

export function checkRange(from: unknown, to: unknown): void {
  const isTagged = typeof from === "object" && from !== null;
  if (isTagged) check(TAGGED, from, "from");
  check<unknown>(isTagged ? SOME_COMMITS : aRevision, from, "from");
  if (to !== undefined) check(aRevision, to, "to");
}

const SCOPE = {
  path: rule("an absolute path, such as /workspace/src", (path) => typeof path === "string" && path !== ""),
  exclude: v.array(aString, "a list of globs"),
};
const MERGE = optionsOf({
  dryRun: flag,
  onConflict: v.picklist(["stop", "ours", "theirs", "markers"], '"stop", "ours", "theirs" or "markers"'),
  ...SCOPE,
});

/** The options of a method that takes a `Scope`. */
export function checkScope(
  method: "diff" | "patch" | "watch" | "restore" | "revert" | "merge",
  options: Scope | null | undefined,
): void {
  checkOptions(method, options);
  if (options?.path !== undefined) checkPath(options.path);
  const scope = new PathScope("/", options?.exclude);
  if (method === "restore" || method === "revert" || method === "merge") scope.checkSparesGit();
}

/** The options of each method of `S3CachedFs`. A mode, and the form of a path, are checked where they are used. */
const OPTIONS = {
  readFile: optionsOf({ encoding: ENCODING }),
  writeFile: optionsOf({ encoding: ENCODING, mode: anything, flag: v.picklist(["w", "wx"], '"w" or "wx"') }),
  appendFile: optionsOf({ encoding: ENCODING }),
  readStream: optionsOf({ start: wholeNumber, end: wholeNumber }),
  readdir: optionsOf({ withFileTypes: flag }),
  mkdir: optionsOf({ recursive: flag, mode: anything }),
  rm: optionsOf({ recursive: flag, force: flag }),
  cp: optionsOf({ recursive: flag }),
  batch: optionsOf({ label: LABEL, tags: someTags }),
  history: optionsOf({ limit: wholeNumber, before: wholeNumber, path: aString, tags: someTags }),
  diff: optionsOf(SCOPE),
  patch: optionsOf({ ...SCOPE, ignored: flag }),
  watch: optionsOf({
    ...SCOPE,
    after: rule("a revision's number", (n: number) => Number.isSafeInteger(n) && n >= 0),
    signal: abortSignal,
  }),
  restore: optionsOf(SCOPE),
  revert: MERGE,
  merge: MERGE,
  gc: optionsOf({ keepMs: amount }),
};

/** As in Node, a string stands for `{ encoding }`. `null` asks for nothing. */
export function checkOptions(method: keyof typeof OPTIONS, options: unknown): void {
  const given = typeof options === "string" && method.endsWith("File") ? { encoding: options } : options;
  if (given !== undefined && given !== null) check(OPTIONS[method], given, `the options of ${method}`);
}

export function toBytes(data: string | Uint8Array): Uint8Array {
  check<unknown>(DATA, data, "the data");
  return typeof data === "string" ? Buffer.from(data) : new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

export function toStat({ type, size, mode, mtime, ino, nlink }: Inode): Stat {
  return { type, size, mode, mtime: new Date(mtime), ino, nlink };
}

/** Takes `"utf8"` and, as Node does, `{ encoding: "utf8" }`. */
export function wantsText(options: unknown): boolean {
  if (options === "utf8" || options === undefined || options === null) return options === "utf8";
  const given = typeof options === "object" ? options : { encoding: options };
  checkOptions("readFile", given);
  return Boolean((given as { encoding?: string }).encoding);
}

/** A command is never refused for its length; its label is cut, between characters. */
export function commandLabel(text: string): string {
  if (!exceeds(text, LIMITS.labelBytes)) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(LIMITS.labelBytes - Buffer.byteLength("…")));
  return `${text.slice(0, read)}…`;
}

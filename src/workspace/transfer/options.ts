import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { abortSignal, aFunction, aString, check, flag, optionsOf, pick, rule, type Schema } from "../../options.ts";
import { compileExclude, type Excluded } from "../../regex/exclude.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import { checkS3Options, STORE_OPTIONS } from "../../storage/store/check-config.ts";
import type { BucketPlace } from "../../storage/store/plain-bucket.ts";
import type { BucketAccess, ExportOptions, ImportOptions, Place } from "./types.ts";

export const DEFAULT_PATH = "/workspace";

const text = (expected: string): Schema => rule(expected, isText);
const { bucket: _, directory: __, store: ___, ...ACCESS } = STORE_OPTIONS;
const PLACE = optionsOf({
  ...ACCESS,
  directory: text("a folder's path"),
  bucket: text("a bucket's name"),
  prefix: v.nullable(aString),
});
const PATH = rule(
  `an absolute path in the workspace, such as ${DEFAULT_PATH}`,
  (path) => isText(path) && path.startsWith("/"),
);
const SHARED = { exclude: v.array(text("a glob"), "a list of globs"), onProgress: aFunction, signal: abortSignal };
const OPTIONS = {
  to: optionsOf({ ...SHARED, to: PATH, delete: flag, reference: flag }),
  from: optionsOf({ ...SHARED, from: PATH }),
};

export type PlainPlace = BucketPlace & { access: BucketAccess };

export function checkPlace(place: Place): { directory: string } | PlainPlace {
  if (place instanceof Object) check<unknown>(PLACE, place, "the place");
  const { directory, bucket, prefix } = (place ?? {}) as Record<string, string | undefined>;
  const named = Object.entries(pick(place ?? {}, ACCESS)).filter(([, value]) => value !== undefined);
  const access: BucketAccess = Object.fromEntries(named);
  if (directory && bucket === undefined && prefix === undefined && named.length === 0) return { directory };
  if (bucket && !directory) {
    checkS3Options(access);
    return { bucket, prefix: checkPrefix(prefix), access };
  }
  throw new FsError("EINVAL", "a place is either { directory } or { bucket, prefix }");
}

export function checkPrefix(prefix: string | undefined): string {
  const segments = (prefix ?? "").split("/").filter(Boolean);
  const refused = segments.find((segment) => [".", "..", FOLDER].includes(segment.toLowerCase()));
  if (refused) throw new FsError("EINVAL", `the prefix '${prefix}' may not have a '${refused}' segment`);
  return segments.map((segment) => `${segment}/`).join("");
}

/** `pathOption` is the one that names the workspace's side. */
export function checkOptions(
  pathOption: "to" | "from",
  options: ImportOptions & ExportOptions,
): { path: string; excluded: Excluded } {
  check<unknown>(OPTIONS[pathOption], options, "the transfer's options");
  return {
    path: (options[pathOption] ?? DEFAULT_PATH).replace(/(?<=[^/])\/+$/, ""),
    excluded: compileExclude(options.exclude ?? []),
  };
}

function isText(value: unknown): value is string {
  return typeof value === "string" && value !== "" && !value.includes("\0");
}

import * as v from "valibot";
import { HASH_CHARACTERS } from "../../chunker.ts";
import { LIMITS } from "../../limits.ts";
import { exceeds, isName } from "../../paths.ts";
import type { ManifestEdit } from "../../supervisor/protocol/checkout/manifest.ts";
import {
  FAULTS,
  type Note,
  type ScanEnd,
  type ScanStart,
  type Want,
} from "../../supervisor/protocol/checkout/messages.ts";
import { malformed } from "../../supervisor/protocol/checkout/records.ts";
import { fromRow, type Row } from "../../supervisor/protocol/checkout/rows.ts";
import { LAST_MS, typeOf } from "../../supervisor/protocol/checkout/stamp.ts";

// Machine rule 1: the shape of all that a supervisor says about a checkout. Rows come by the hundred thousand, so they are
// checked by hand.

const HASH = new RegExp(`^[\\w-]{${HASH_CHARACTERS}}$`);
const WHOLE_NUMBER = /^-?\d{1,30}$/;

const count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const path = v.custom<string>(isPath);
const job = v.pipe(v.string(), v.regex(/^[\w-]{0,64}$/));
const wholeNumber = v.pipe(v.string(), v.regex(WHOLE_NUMBER));

export const NOTE: v.GenericSchema<Note> = v.object({
  note: v.picklist(["delivered", "conflict", "dirt", "stale", "stale entry"]),
  path,
});

export const WANT: v.GenericSchema<Want> = v.object({ want: v.array(count), from: count });

export const SCAN_START: v.GenericSchema<ScanStart> = v.object({
  isQuiet: v.boolean(),
  jobs: v.array(job),
  openFiles: v.array(v.object({ path: v.string(), job, isMapped: v.boolean() })),
  pauseMs: v.pipe(v.number(), v.finite(), v.minValue(0)),
  files: count,
  bytes: count,
  excess: v.optional(v.object({ fileBytes: v.optional(count), newEntries: v.optional(count) })),
});

export const SCAN_END: v.GenericSchema<ScanEnd> = v.object({
  unsupported: v.array(v.object({ path: v.string(), fault: v.picklist(FAULTS), changed: wholeNumber })),
  linked: v.array(v.strictTuple([wholeNumber, path])),
  incomplete: v.array(v.union([v.literal("/"), path])),
  chunks: v.optional(v.record(v.string(), v.string())),
});

export function checked<T>(schema: v.GenericSchema<T>, record: unknown): T {
  const result = v.safeParse(schema, record, { abortEarly: true });
  if (!result.success) throw malformed("a record of the wrong shape");
  return result.output;
}

export function checkedRow(row: unknown): ManifestEdit {
  if (!isRow(row)) throw malformed("an entry that no workspace can hold");
  return fromRow(row);
}

function isRow(row: unknown): row is Row {
  if (!Array.isArray(row) || !isPath(row[0])) return false;
  if (row.length === 1) return true;
  const [, flags, mode, mtime, ino, ctimeNs, mtimeNs, size, diskMode, content, hashes] = row;
  const hasStatus =
    row.length === 11 &&
    isBetween(flags, 0, 15) &&
    flags % 4 < 3 &&
    isBetween(mode, 0, 0o7777) &&
    isBetween(mtime, -LAST_MS, LAST_MS) &&
    [ino, ctimeNs, mtimeNs].every((text) => typeof text === "string" && WHOLE_NUMBER.test(text)) &&
    isBetween(size, 0, Number.MAX_SAFE_INTEGER) &&
    isBetween(diskMode, 0, 0o177777) &&
    Array.isArray(hashes);
  const type = hasStatus && typeOf(diskMode);
  if (type === "directory") return content === "" && hashes.length === 0;
  if (type === "symlink") return isText(content) && content !== "" && hashes.length === 0;
  return (
    type === "file" &&
    Array.isArray(content) &&
    content.length === hashes.length &&
    content.every(isExtent) &&
    hashes.every((hash: unknown) => typeof hash === "string" && HASH.test(hash))
  );
}

function isExtent(extent: unknown): boolean {
  if (!Array.isArray(extent) || extent.length !== 2) return false;
  return Number.isSafeInteger(extent[0]) && isBetween(extent[1], 1, Number.MAX_SAFE_INTEGER);
}

/** Canonical, and not the root. */
function isPath(path: unknown): path is string {
  return isText(path) && path.startsWith("/") && path.slice(1).split("/").every(isName);
}

function isText(text: unknown): text is string {
  return typeof text === "string" && !exceeds(text, LIMITS.pathBytes) && !text.includes("\0") && text.isWellFormed();
}

function isBetween(value: unknown, least: number, most: number): boolean {
  return Number.isInteger(value) && (value as number) >= least && (value as number) <= most;
}

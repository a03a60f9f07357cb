import { homedir } from "node:os";
import { posix, resolve } from "node:path";
import { InvalidArgumentError } from "commander";
import { DEFAULT_PATH, type Revision } from "../workspace/index.ts";

/** A workspace, or the plain side of a transfer. */
export type Location = { directory: string; prefix?: string } | { bucket: string; prefix: string };

/** As with the AWS CLI, what follows the bucket is the prefix as typed: `%`, `?` and `#` mean nothing. */
export function parseLocation(text: string): Location {
  const [, scheme, rest = ""] = /^\s*([a-z][a-z\d+.-]+):\/(.*)$/is.exec(text) ?? [];
  if (scheme === undefined) {
    if (text.trim() === "") throw new InvalidArgumentError("Give a folder or s3://bucket/prefix.");
    return { directory: parseHostPath(text) };
  }
  const [empty, bucket, ...segments] = rest.replace(/[\r\n]+$/, "").split("/");
  if (scheme.toLowerCase() !== "s3" || empty !== "" || !bucket) {
    throw new InvalidArgumentError("A bucket is written s3://bucket/prefix; a server's address goes in --endpoint.");
  }
  return { bucket, prefix: segments.filter(Boolean).join("/") };
}

export function parseHostPath(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("Give a folder.");
  // No shell expands a tilde in --workspace=~/x or in a quoted variable.
  return resolve(text.replace(/^~(?=\/|$)/, () => homedir()));
}

/** An empty one comes from a variable that is not set, and would mean the whole store or the default profile. */
export function parseName(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("It is empty. Give a name, or leave the option out.");
  return text;
}

export function describeLocation(location: Location): string {
  const base = "bucket" in location ? `s3://${location.bucket}` : location.directory;
  return location.prefix ? `${base}/${location.prefix}` : base;
}

/** No snapshot's name is all digits. */
export function parseRevision(text: string): Revision {
  if (text.trim() === "") throw new InvalidArgumentError("Give a revision's number or a snapshot's name.");
  return /^\s*\d+\s*$/.test(text) ? parseCount(text) : text;
}

export function parseCount(text: string): number {
  if (/^\s*\d+\s*$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** The unit is required, because a wrong guess at it would delete history. */
export function parseDuration(text: string): number {
  if (text.trim() === "0") return 0;
  const [, amount, unit = ""] = /^\s*(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*$/i.exec(text) ?? [];
  const ms = Math.round(Number(amount) * (UNIT_MS[unit.toLowerCase()] ?? Number.NaN));
  if (Number.isSafeInteger(ms)) return ms;
  throw new InvalidArgumentError("Give a number and a unit, such as 500ms, 30s, 10m, 12h or 7d.");
}

/** The unit is required, since other programs take a bare number for bytes, KiB or MiB. Each is a power of 1,024. */
export function parseSize(text: string): number {
  const [, amount, unit = ""] = /^\s*(\d+(?:\.\d+)?)\s*([kmgt])(?:i?b)?\s*$/i.exec(text) ?? [];
  const bytes = Math.round(Number(amount) * 1024 ** ("kmgt".indexOf(unit.toLowerCase()) + 1));
  if (Number.isSafeInteger(bytes)) return bytes;
  throw new InvalidArgumentError("Give a number and a unit, such as 512M or 2G.");
}

/** A relative path starts where the shell does. */
export function parseWorkspacePath(text: string): string {
  if (text === "") throw new InvalidArgumentError("Give a path in the workspace.");
  return posix.resolve(DEFAULT_PATH, text);
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** For values that hold no comma, and so may also come as one list. */
export function collectList(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...value.split(",").map((item) => item.trim())];
}

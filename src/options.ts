import { inspect } from "node:util";
import { distance } from "fastest-levenshtein";
import * as v from "valibot";
import { FsError } from "./errors.ts";

// Every option and argument is checked here. A schema's message says what a value must be: "a string".

export type Schema<T = unknown> = v.GenericSchema<unknown, T>;

interface UnknownKeys {
  /** Slips that no spelling rule finds, in lower case, each with what was meant. */
  meant?: Record<string, string>;
  /** Refuses every unknown key. For objects that have always done so, and for new ones. */
  strict?: boolean;
}

/** What may be a secret: a message names its type and never shows it. */
const SECRET = /^(?:env|credentials|endpoint|client|store|bucket|directory)$/;
const WARNINGS_AT_MOST = 1000;
const warned = new Set<string>();

/** Throws `EINVAL` for the first fault. `what` names the value, as in "the label" or "the options of exec". */
export function check<T>(schema: Schema<T>, value: unknown, what: string): asserts value is T {
  const [issue] = v.safeParse(schema, value, { abortEarly: true }).issues ?? [];
  if (!issue) return;
  const keys = issue.path?.map(({ key }) => String(key)) ?? [];
  const name = keys.join(".") || what;
  if (issue.type === "raw_check") {
    throw new FsError("EINVAL", `${name}: there is no option ${inspect(issue.input)}`, { cure: issue.message });
  }
  const shown = keys.some((key) => SECRET.test(key))
    ? `of type ${typeof issue.input}`
    : inspect(issue.input, { maxStringLength: 100, depth: 0 });
  throw new FsError("EINVAL", `${name} must be ${issue.message}, not ${shown}`);
}

export function rule<T>(expected: string, holds: (value: T) => boolean): Schema<T> {
  return v.custom<T>((value) => holds(value as T), expected);
}

export const anObject: Schema<object> = rule(
  "an object",
  (value) => typeof value === "object" && value !== null && !Array.isArray(value),
);
export const aFunction: Schema = v.function("a function");
export const aString: Schema<string> = v.string("a string");
export const flag: Schema<boolean> = v.boolean("true or false");
export const amount: Schema<number> = rule("a number that is not negative", (n) => typeof n === "number" && n >= 0);
export const wholeNumber: Schema<number> = rule(
  "a whole number that is not negative",
  (n) => n === Infinity || (Number.isInteger(n) && n >= 0),
);
export const duration: Schema<number> = rule("a number of milliseconds above 0", (n) => Number.isFinite(n) && n > 0);
export const abortSignal: Schema<AbortSignal> = rule(
  "an AbortSignal",
  (s) => typeof s?.addEventListener === "function",
);
/** For an option that is known, and that is checked where it is used or may be any value. */
export const anything: Schema = v.unknown();

/**
 * An object in which every entry may be left out. A near miss of a known key is refused, since ignoring it could open
 * another workspace or lift a limit. Any other key gets one warning, since released programs may pass it.
 */
export function optionsOf(entries: Record<string, Schema>, unknownKeys: UnknownKeys = {}): Schema<object> {
  const known = Object.keys(entries);
  const checkKeys = v.rawCheck<object>(({ dataset, addIssue }) => {
    for (const [key, value] of dataset.typed ? Object.entries(dataset.value) : []) {
      if (Object.hasOwn(entries, key)) continue;
      const alias = Object.entries(unknownKeys.meant ?? {}).find(([slip]) => slip === plain(key));
      const meant = alias?.[1] ?? known.find((option) => isNearMiss(key, option));
      if (meant) addIssue({ input: key, message: `did you mean ${meant}?` });
      else if (unknownKeys.strict) addIssue({ input: key, message: `use ${known.join(" or ")}` });
      else if (value !== undefined) warnOnce(`the option ${inspect(key)} is ignored; there are ${known.join(", ")}`);
    }
  });
  const optional = Object.fromEntries(Object.entries(entries).map(([key, schema]) => [key, v.optional(schema)]));
  return v.pipe(anObject, checkKeys, v.object(optional) as v.GenericSchema<object>);
}

/** Only the options that `entries` names, for a layer that would warn of the others. */
export function pick<T extends object, K extends string>(options: T, entries: Record<K, Schema>): Pick<T, K & keyof T> {
  return Object.fromEntries(Object.keys(entries).map((key) => [key, options[key as keyof T]])) as Pick<T, K & keyof T>;
}

function plain(key: string): string {
  return key.toLowerCase().replace(/[-_\s]/g, "");
}

/** Another letter case, swapped letters, or one edit; two in a long name, unless they add a word as `clientId` does. */
function isNearMiss(key: string, option: string): boolean {
  const [given, known] = [plain(key), plain(option)];
  if (known.length < 3 || Math.abs(given.length - known.length) > 2) return given === known;
  if ([...given].sort().join() === [...known].sort().join()) return true;
  const addsWord = key.startsWith(option) && /^[A-Z_]/.test(key.slice(option.length));
  return distance(given, known) <= (known.length >= 6 && !addsWord ? 2 : 1);
}

function warnOnce(message: string): void {
  if (warned.has(message) || warned.size >= WARNINGS_AT_MOST) return;
  warned.add(message);
  process.emitWarning(`s3-bun-cached-fs: ${message}`, { code: "S3CFS_UNKNOWN_OPTION" });
}

import { inspect } from "node:util";
import { distance } from "fastest-levenshtein";
import * as v from "valibot";
import { FsError } from "./errors.ts";

// Every option and argument is checked here. A schema's message says what a value must be: "a string".

export type Schema<T = unknown> = v.GenericSchema<unknown, T>;

/** What may be a secret: a message names its type and never shows it. */
const SECRET = /^(?:env|secrets|credentials|endpoint|client|store|bucket|directory)$/;
const KEYS_SHOWN = 10;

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

/**
 * Throws `EINVAL` for arguments past those that a call takes. The call collects them as `...surplus: undefined[]`, and
 * `signature` lists what it takes, as in "rename(from, to)". An `undefined` asks for nothing, and passes.
 */
export function checkSurplus(surplus: readonly unknown[], signature: string): void {
  const given = surplus.find((argument) => argument !== undefined);
  if (given === undefined) return;
  const keys = v.is(anObject, given) ? Object.keys(given as object).slice(0, KEYS_SHOWN) : [];
  const shown = keys.length > 0 ? `{ ${keys.join(", ")} }` : `of type ${typeof given}`;
  throw new FsError("EINVAL", `there is a surplus argument, ${shown}`, { cure: `the call is ${signature}` });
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
 * An object in which every entry may be left out, and any other key is refused unless its value is `undefined`.
 * `slips` are wrong names that no spelling rule finds, in lower case, each with what was meant.
 */
export function optionsOf(entries: Record<string, Schema>, slips: Record<string, string> = {}): Schema<object> {
  const known = Object.keys(entries);
  const taken = known.length > 0 ? `the options are ${known.join(", ")}` : "there are no options";
  // A Map, a Promise or an AbortSignal has no keys of its own, and would pass for no options.
  const isRecord = (value: unknown): boolean => /Object]|Module]/.test(Object.prototype.toString.call(value));
  const checkKeys = v.rawCheck<object>(({ dataset, addIssue }) => {
    const given = (dataset.typed ? dataset.value : {}) as Record<string, unknown>;
    for (const key in given) {
      if (Object.hasOwn(entries, key) || given[key] === undefined) continue;
      const slip = Object.entries(slips).find(([name]) => name === plain(key));
      const meant = slip?.[1] ?? known.find((option) => isNearMiss(key, option));
      addIssue({ input: key, message: meant ? `did you mean ${meant}? In all, ${taken}` : taken });
    }
  });
  const optional = Object.fromEntries(Object.entries(entries).map(([key, schema]) => [key, v.optional(schema)]));
  return v.pipe(
    rule<object>(`an object (${taken})`, isRecord),
    checkKeys,
    v.object(optional) as v.GenericSchema<object>,
  );
}

/** The options that `entries` names, inherited ones too, for a layer that takes fewer than its caller. */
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

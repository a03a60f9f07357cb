import { type Command, InvalidArgumentError } from "commander";
import { DEFAULT_KEEP_MS, type MountConfig, type StoredPolicy, workspaceOf } from "../../workspace/index.ts";
import { parseCount, parseDuration, parseSize } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";
import { visible } from "../output.ts";

type Value = string | number | boolean | null;

interface Setting {
  of(policy: StoredPolicy): Value;
  /** Null clears it. */
  toConfig(text: string | null): MountConfig;
}

const orNull = <T>(text: string | null, parse: (text: string) => T): T | null => (text === null ? null : parse(text));
/** A bare number is in the unit that `config` prints. */
const numberOr = (parse: (text: string) => number) => (text: string) =>
  /^\s*\d+\s*$/.test(text) ? parseCount(text) : parse(text);

/** By the names that `mount` has for them. */
const SETTINGS: Record<string, Setting> = {
  "quota.bytes": {
    of: ({ bytes }) => bytes ?? null,
    toConfig: (text) => ({ quota: { bytes: orNull(text, numberOr(parseSize)) } }),
  },
  "quota.files": {
    of: ({ files }) => files ?? null,
    toConfig: (text) => ({ quota: { files: orNull(text, parseCount) } }),
  },
  "history.keepMs": {
    of: ({ keepMs }) => keepMs ?? DEFAULT_KEEP_MS,
    toConfig: (text) => ({ history: { keepMs: orNull(text, parseRetention) } }),
  },
  "history.commands": {
    of: ({ commands }) => commands ?? true,
    toConfig: (text) => ({ history: { commands: orNull(text, parseFlag) } }),
  },
  kmsKeyId: { of: ({ kmsKeyId }) => kmsKeyId ?? null, toConfig: (text) => ({ kmsKeyId: orNull(text, parseKey) }) },
  protect: { of: ({ protect }) => protect ?? false, toConfig: (text) => ({ protect: orNull(text, parseFlag) }) },
};

/** What `null` clears at once. */
const GROUPS = ["quota", "history"];

export const config: Command = defineCommand<[string[]]>({
  name: "config",
  summary: "show or set what the workspace remembers: its quota, its history's rules, its key, and protect",
  examples: ["s3cfs config", "s3cfs config quota.bytes 2G", "s3cfs config protect true", "s3cfs config kmsKeyId null"],
  declare: (command) =>
    command
      .usage("[options] [name] [value]")
      .argument(
        "[words...]",
        `a name (${Object.keys(SETTINGS).join(", ")}) and its new value, such as 2G or 30d; null clears it`,
      ),
  async run(session, _options, words) {
    const [given, text] = nameAndValue(words);
    const names = namesOf(given);
    const changes = text === undefined ? undefined : changesOf(names, text);
    const fs = changes
      ? await session.openExisting(changes)
      : await session.openReadonly(undefined, { kmsKeyId: undefined });
    const policy = await workspaceOf(fs).storedPolicy();
    const values = names.map((name) => [name, SETTINGS[name]?.of(policy) ?? null] as const);
    const json = Object.fromEntries(values);
    const shown = values.map(([name, value]) => ({ name, value: show(name, value) }));
    if (changes) return session.report(json, shown.map(({ name, value }) => `${name} is now ${value}.`).join(" "));
    await session.show(json, () =>
      shown.map(({ name, value }) => (names.length > 1 ? `${name.padEnd(17)} ${value}` : value)),
    );
  },
});

/** Also as npm and git have it: `NAME=VALUE`, and `get`, `set` or `unset` first. */
function nameAndValue(words: string[]): (string | undefined)[] {
  const verb = ["get", "set", "unset"].find((one) => one === words[0]);
  const [first, ...rest] = words.slice(verb ? 1 : 0);
  const given = [...(first === undefined ? [] : (/^(.*?)=(.*)$/s.exec(first)?.slice(1) ?? [first])), ...rest];
  const most = verb === "get" || verb === "unset" ? 1 : 2;
  if (given.length > most) throw new UsageError(`too many arguments, from '${visible(given[most] as string)}' on`);
  if (verb && given.length < most) throw new UsageError(`${verb} needs a name${most > 1 ? " and a value" : ""}`);
  return verb === "unset" ? [...given, "null"] : given;
}

function show(name: string, value: Value): string {
  return name === "history.keepMs" && value === Number.MAX_SAFE_INTEGER ? "forever" : visible(String(value));
}

function namesOf(given: string | undefined): string[] {
  const all = Object.keys(SETTINGS);
  if (given === undefined) return all;
  const plain = (name: string): string => name.toLowerCase().replace(/[-_\s]/g, "");
  const group = GROUPS.find((name) => name === plain(given));
  const names = all.filter((name) => (group ? name.startsWith(`${group}.`) : plain(name) === plain(given)));
  if (names.length > 0) return names;
  throw new UsageError(`there is no setting '${visible(given)}'; the settings are ${all.join(", ")}`);
}

function changesOf(names: string[], text: string): MountConfig {
  const [name = "", another] = names;
  const clears = /^\s*(null|none)\s*$/i.test(text);
  if (another && !clears) throw new UsageError(`name one of ${names.join(" and ")}; only null is for both`);
  if (another) return { [name.slice(0, name.indexOf("."))]: null };
  try {
    return (SETTINGS[name] as Setting).toConfig(clears ? null : text);
  } catch (error) {
    if (!(error instanceof InvalidArgumentError)) throw error;
    throw new UsageError(`'${visible(text)}' is no value for ${name}. ${error.message} To clear it, give null.`);
  }
}

function parseFlag(text: string): boolean {
  if (/^\s*(true|yes|on)\s*$/i.test(text)) return true;
  if (/^\s*(false|no|off)\s*$/i.test(text)) return false;
  throw new InvalidArgumentError("Give true or false.");
}

function parseKey(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("Give a key's id, ARN or alias.");
  return text;
}

function parseRetention(text: string): number {
  // Somebody who types 30 means days, and would lose that history.
  const [, few] = /^\s*0*([1-9]\d{0,2})\s*$/.exec(text) ?? [];
  if (few) throw new InvalidArgumentError(`Give a unit, as in ${few}ms or ${few}d.`);
  return /^\s*(forever|infinity)\s*$/i.test(text) ? Infinity : numberOr(parseDuration)(text);
}

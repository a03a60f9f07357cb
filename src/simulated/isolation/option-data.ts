import type { BashOptions } from "just-bash";
import { FsError } from "../../errors.ts";
import { isCommand } from "../command-modules.ts";

/** The part of `options` that an interpreter gets a copy of. server-functions.ts serves the rest. */
export function optionData(options: BashOptions = {}): BashOptions {
  // The script brings its own `env`.
  const { customCommands = [], fetch, sleep, logger, trace, coverage, env, ...data } = options;
  const { javascript, defenseInDepth } = data;
  if (typeof javascript === "object") data.javascript = { bootstrap: javascript.bootstrap };
  if (typeof defenseInDepth === "object") data.defenseInDepth = { ...defenseInDepth, onViolation: undefined };

  const stranger = customCommands.findIndex((command) => !isCommand(command));
  if (stranger >= 0) {
    const cure = "give it a name, and a function execute or load";
    throw new FsError("EINVAL", `bashOptions.customCommands.${stranger} is no command`, { cure });
  }
  const code = findCode(data, "bashOptions");
  if (!code) return data;
  const cure = "give it as plain data, or set isolation: false";
  throw new FsError("EINVAL", `${code} cannot be copied to the process that runs commands`, { cure });
}

/** The name of the first value that a copy would not do justice: a function, or an object with methods or getters. */
function findCode(value: unknown, name: string, seen = new Set<unknown>()): string | undefined {
  if (typeof value === "function" || typeof value === "symbol") return name;
  if (typeof value !== "object" || value === null || seen.has(value)) return undefined;
  seen.add(value);
  if (!Array.isArray(value) && inheritsMembers(value)) return name;
  return Object.entries(value)
    .map(([key, item]) => findCode(item, `${name}.${key}`, seen))
    .find(Boolean);
}

/** The last prototype is told by its place, since a test runner may have made `value` with another realm's `Object`. */
function inheritsMembers(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  if (!prototype || !Object.getPrototypeOf(prototype)) return false;
  return Reflect.ownKeys(prototype).some((key) => key !== "constructor") || inheritsMembers(prototype);
}

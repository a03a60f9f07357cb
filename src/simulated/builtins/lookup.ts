import { unlessPathError } from "../../vfs/errors.ts";
import { CommandError } from "../steps/errors.ts";
import { findProgram, hashProgram } from "../steps/programs.ts";
import type { Shell } from "../steps/shell.ts";
import { dispatch } from "../steps/simple-command.ts";
import { ALIAS_PREFIX } from "../workarounds/internals.ts";
import { Refusal } from "../workarounds/notices.ts";
import { aliasDefinition } from "./alias.ts";
import { forEach } from "./for-each.ts";
import { isBuiltin } from "./index.ts";
import { definitionOf } from "./listing.ts";
import { optionsOf } from "./options.ts";

export const KEYWORDS: string[] =
  "if then else elif fi case esac for select while until do done in function time { } ! [[ ]] coproc".split(" ");

interface Meaning {
  kind: "alias" | "keyword" | "function" | "builtin" | "file";
  /** What `command -v` prints. */
  short: string;
  long(): string;
}

/** All that `name` could mean, in the order in which the shell tries them. */
async function meaningsOf(shell: Shell, name: string, takesHashed = true): Promise<Meaning[]> {
  const { state, files } = shell;
  const alias = state.shoptOptions.expand_aliases ? state.env.get(ALIAS_PREFIX + name) : undefined;
  const defined = state.functions.get(name);
  const hashed = takesHashed ? shell.hashed.get(name) : undefined;
  const path = name.includes("/") ? name : await findProgram(shell, name);
  const status = path === undefined ? undefined : await unlessPathError(files.tree.stat(shell.path(path)));
  const meanings: (Meaning | false | undefined)[] = [
    alias !== undefined && {
      kind: "alias",
      short: aliasDefinition(name, alias),
      long: () => `aliased to \`${alias}'\n`,
    },
    KEYWORDS.includes(name) && { kind: "keyword", short: name, long: () => "a shell keyword\n" },
    defined && { kind: "function", short: name, long: () => `a function\n${definitionOf(shell, defined)}` },
    isBuiltin(name) && { kind: "builtin", short: name, long: () => "a shell builtin\n" },
    hashed !== undefined && { kind: "file", short: hashed, long: () => `hashed (${hashed})\n` },
    status?.type === "file" &&
      (status.mode & 0o100) !== 0 && { kind: "file", short: path as string, long: () => `${path}\n` },
  ];
  return meanings.filter((meaning) => !!meaning);
}

export function type(shell: Shell, args: string[], command: string): Promise<number> {
  const [options, names] = optionsOf(command, args, "afptP");
  return forEach(shell, names, async (name) => {
    const all = (await meaningsOf(shell, name, !options.has("a"))).filter(({ kind }) =>
      options.has("P") ? kind === "file" : kind !== "function" || !options.has("f"),
    );
    const isBrief = options.has("t") || options.has("p") || options.has("P");
    if (all.length === 0 && !isBrief) throw new CommandError(`${command}: ${name}: not found`);
    for (const { kind, short, long } of options.has("a") ? all : all.slice(0, 1)) {
      await shell.print(
        options.has("t") ? `${kind}\n` : !isBrief ? `${name} is ${long()}` : kind === "file" ? `${short}\n` : "",
      );
    }
    return all.length > 0;
  });
}

export async function command(shell: Shell, args: string[]): Promise<number> {
  const [options, words] = optionsOf("command", args, "pvV");
  const [name, ...rest] = words;
  if (name === undefined) return 0;
  if (options.has("V")) return type(shell, ["--", ...words], "command");
  if (!options.has("v")) return dispatch(shell, name, rest, true);
  let status = 1;
  for (const word of words) {
    const [meaning] = await meaningsOf(shell, word);
    if (!meaning) continue;
    await shell.print(`${meaning.short}\n`);
    status = 0;
  }
  return status;
}

export async function hash(shell: Shell, args: string[]): Promise<number> {
  const [options, names] = optionsOf("hash", args, "dlp:rt");
  const { hashed, state } = shell;
  if (!state.options.hashall) throw new CommandError("hash: hashing disabled");
  if (options.has("r")) hashed.clear();
  if (options.has("l") || (names.length === 0 && !options.has("r")))
    throw new Refusal("listing the hash table", "use hash -t NAME");
  return forEach(shell, names, async (name) => {
    const [known, given] = [hashed.get(name), options.get("p")];
    const missing = new CommandError(`hash: ${name}: not found`);
    if (options.has("t")) {
      if (known === undefined) throw missing;
      await shell.print(`${names.length > 1 ? `${name}\t` : ""}${known}\n`);
    } else if (given !== undefined) hashed.set(name, given);
    else if (options.has("d")) {
      if (!hashed.delete(name)) throw missing;
    } else if (!name.includes("/") && !state.functions.has(name) && !isBuiltin(name)) {
      hashed.delete(name);
      if (!(await hashProgram(shell, name))) throw missing;
    }
  });
}

export async function builtin(shell: Shell, args: string[]): Promise<number> {
  const [name, ...rest] = optionsOf("builtin", args, "")[1];
  if (name !== undefined && !isBuiltin(name)) throw new CommandError(`builtin: ${name}: not a shell builtin`);
  return name === undefined ? 0 : dispatch(shell, name, rest, true);
}

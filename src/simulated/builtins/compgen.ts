import { unlessPathError } from "../../vfs/errors.ts";
import type { Shell } from "../steps/shell.ts";
import { SET_OPTIONS, SHOPT_OPTIONS } from "../steps/shell-options.ts";
import { compareText, expandGlob } from "../words/glob.ts";
import { escapePattern, Pattern } from "../words/pattern.ts";
import { DEFAULT_IFS, splitFields } from "../words/pieces.ts";
import { Refusal } from "../workarounds/notices.ts";
import { aliasNames } from "./alias.ts";
import { builtinNames } from "./index.ts";
import { KEYWORDS } from "./lookup.ts";
import { optionsOf } from "./options.ts";

/** The names of one kind. Those that do not start with `word` are dropped later. */
type Action = (shell: Shell, word: string) => string[] | Promise<string[]>;

const functionNames = ({ state }: Shell): string[] => [...state.functions.keys()].sort(compareText);

async function pathsLike(shell: Shell, word: string, onlyFolders: boolean): Promise<string[]> {
  const { tree } = shell.files;
  const folder = word.slice(0, word.lastIndexOf("/") + 1);
  const entries = (await unlessPathError(tree.readdir(shell.path(folder || ".")))) ?? [];
  const dots = word.length > folder.length ? [".", ".."] : [];
  const paths: string[] = [];
  for (const path of [...dots, ...entries.map(({ name }) => name)].map((name) => folder + name))
    if (path.startsWith(word) && (!onlyFolders || (await tree.exists(`${shell.path(path)}/`)))) paths.push(path);
  return paths;
}

async function commandNames(shell: Shell): Promise<string[]> {
  const names = [aliasNames(shell), KEYWORDS, functionNames(shell), builtinNames()];
  for (const folder of (shell.variables.get("PATH") ?? "").split(":")) {
    for (const path of await pathsLike(shell, `${folder || "."}/`, false)) {
      const status = await unlessPathError(shell.files.tree.stat(shell.path(path)));
      if (status?.type === "file" && status.mode & 0o100) names.push([path.slice(path.lastIndexOf("/") + 1)]);
    }
  }
  return names.flat();
}

/** By name and letter, in the order in which bash lists them. */
const ACTIONS: [name: string, letter: string, action: Action][] = [
  ["alias", "a", aliasNames],
  ["arrayvar", "", ({ variables }) => variables.names().filter((name) => variables.isArray(name))],
  ["builtin", "b", () => builtinNames()],
  ["export", "e", ({ variables }) => Object.keys(variables.exported()).sort()],
  ["function", "", functionNames],
  ["keyword", "k", () => KEYWORDS],
  ["setopt", "", () => SET_OPTIONS.names],
  ["shopt", "", () => SHOPT_OPTIONS.names],
  ["variable", "v", ({ variables }) => variables.names()],
  ["command", "c", commandNames],
  ["file", "f", (shell, word) => pathsLike(shell, word, false)],
  ["directory", "d", (shell, word) => pathsLike(shell, word, true)],
];

async function pathsMatching(shell: Shell, glob: string): Promise<string[]> {
  const { plain = "" } = new Pattern(glob, {});
  const paths = await expandGlob(shell, glob);
  return paths ?? (plain && (await unlessPathError(shell.files.tree.lstat(shell.path(plain)))) ? [plain] : []);
}

/** Scripts ask `compgen -G` whether a glob matches. just-bash's prints nothing then, and succeeds. */
export async function compgen(shell: Shell, args: string[]): Promise<number> {
  const [options, [word = ""]] = optionsOf("compgen", args, "abcdefgjksuvA:C:F:G:P:S:W:X:o:");
  const named = args.flatMap(
    (arg, at) =>
      /^-[a-z]*A(.*)/
        .exec(arg)
        ?.slice(1)
        .map((rest) => rest || args[at + 1]) ?? [],
  );
  const lacking =
    [..."gjsuCFo"].find((letter) => options.has(letter)) ??
    named.flatMap((name) => (ACTIONS.some(([known]) => known === name) ? [] : `A ${name}`))[0];
  if (lacking) throw new Refusal(`compgen -${lacking}`);
  const [glob, list, filter] = [options.get("G"), options.get("W") ?? "", options.get("X")];
  if (/[$`'"\\{~]/.test(list))
    throw new Refusal("compgen -W with words to expand", 'give them expanded, as in "$words"');

  const startsRight = (name: string): boolean => name.startsWith(word);
  const found: string[][] = [];
  for (const [name, letter, action] of ACTIONS)
    if (options.has(letter) || named.includes(name)) found.push((await action(shell, word)).filter(startsRight));
  if (glob !== undefined) found.push(await pathsMatching(shell, glob));
  const fields = splitFields([{ kind: "unquoted", text: list }], shell.variables.get("IFS") ?? DEFAULT_IFS);
  found.push(fields.map(({ text }) => text).filter(startsRight));

  const extended = shell.state.shoptOptions.extglob ?? false;
  const keepsMatches = /^!/.test(filter ?? "") && !(extended && filter?.[1] === "(");
  const source = filter?.slice(Number(keepsMatches)).replace(/(?<!\\)&/g, () => escapePattern(word));
  const pattern = source === undefined ? undefined : new Pattern(source, { extended });
  const kept = found.flat().filter((name) => !pattern || pattern.matches(name) === keepsMatches);
  await shell.print(kept.map((name) => `${options.get("P") ?? ""}${name}${options.get("S") ?? ""}\n`).join(""));
  return Number(kept.length === 0 && options.size > 0);
}

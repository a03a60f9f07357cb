import { logging } from "../../debug.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import type { FileStatus } from "../../vfs/vfs.ts";
import { set, shopt } from "../builtins/set.ts";
import { CommandError } from "../steps/errors.ts";
import { statusOfError } from "../steps/guard.ts";
import { runLines, runText } from "../steps/lists.ts";
import { pipedLines } from "../steps/piped-script.ts";
import { runProgram } from "../steps/programs.ts";
import { naming } from "../steps/redirections.ts";
import type { Shell } from "../steps/shell.ts";
import { dispatch } from "../steps/simple-command.ts";
import { expandSource } from "../words/expand.ts";
import { Refusal } from "../workarounds/notices.ts";
import { fromBuffer, scriptIn, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";

interface Script {
  text: string;
  origin: "-c" | "file" | "stdin";
  name: string;
  args: string[];
  /** Options for `set`, such as `-e`. */
  settings?: string[];
  shopts?: string[];
  isSh?: boolean;
}

/** What dash lacks, or reads otherwise. */
const BASHISM =
  /(?<=^|[\s;&|(])(?:\[\[ |\(\(|(?:source|declare|shopt|let|mapfile|function|pushd) |\w+\+?=\(|\w+\+=|<\()|<<<|&>|\$'|pipefail|\$\{!?\w+(?:[/^,[]|:[\d ])|\{\w+\.\.\w+\}|\[ [^\]\n]* == /;

/** bash reads a script as it goes, and so runs lines that are added meanwhile. Here it has been read whole. */
async function runUnchanged(shell: Shell, text: string, name: string): Promise<number> {
  const path = shell.path(name);
  const stat = (): Promise<FileStatus | undefined> => unlessPathError(shell.files.tree.stat(path));
  const before = await stat();
  const status = await runText(shell, text, name);
  const after = await stat();
  if (before?.type === "file" && after?.identity === before.identity && after.size > before.size)
    shell.noticeLack(name, "a script that grows while it runs", "its first text was run");
  return status;
}

/** just-bash would let the script see variables that were not exported. */
async function runScript(
  parent: Shell,
  { text, origin, name, args, settings = [], shopts = [], isSh = false }: Script,
): Promise<number> {
  const shell = parent.spawn();
  const { state } = shell;
  shell.isCommandString = origin === "-c";
  shell.isSh = isSh;
  const [bashism] = (isSh && BASHISM.exec(text.replace(/'[^']+'|^\s*#.*/gm, "''"))) || [];
  if (bashism)
    parent.notice(
      `sh: refusing \`${bashism.trim()}\` is not supported in this simulated shell: it ran as in bash, while a real sh may be dash`,
    );
  state.env.set("0", name);
  shell.variables.positional = args;
  if (origin === "file")
    Object.assign(state, { currentSource: name, sourceStack: [name], funcNameStack: ["main"], callLineStack: [0] });
  const run = async (): Promise<number> => {
    if (settings.length > 0) await set(shell, settings);
    if (shopts.length > 0) await shopt(shell, ["-s", ...shopts]);
    const startup = isSh ? "" : await expandSource(shell, shell.variables.get("BASH_ENV") ?? "");
    if (startup && (await shell.files.tree.exists(shell.path(startup))))
      await dispatch(shell, "source", [startup.includes("/") ? startup : `./${startup}`], true);
    if (origin === "stdin") return runLines(shell, pipedLines(shell));
    return origin === "file" ? runUnchanged(shell, text, name) : runText(shell, text, origin);
  };
  const status = await shell.live(() => run().catch(logging((error: Error) => statusOfError(shell, error))));
  parent.process.check();
  return status;
}

async function run(call: Call): Promise<void> {
  const { options, operands } = call;
  const settings = options.given.flatMap(({ name, value }) =>
    "aCeEfnuvx".includes(name) ? `-${name}` : name === "o" ? ["-o", value] : [],
  );
  const given = { settings, shopts: options.values("O"), isSh: call.name === "sh" };
  const [first, ...rest] = operands;
  const isPiped = first === undefined || first === "-" || options.has("s");
  let script: Script;
  if (options.has("c")) {
    if (first === undefined) return call.fail("-c: option requires an argument", 2);
    script = { text: first, origin: "-c", name: rest[0] ?? call.name, args: rest.slice(1) };
  } else {
    const bytes = await call.attempt(first ?? "-", () => call.read(isPiped ? "-" : first));
    if (bytes === undefined) {
      call.exitCode = (await call.stat(first ?? "")) ? 126 : 127;
      return;
    }
    const text = scriptIn(bytes);
    if (isPiped) call.parent.descriptors.get(0).unread(toBuffer(bytes));
    script = isPiped
      ? { text, origin: "stdin", name: call.name, args: first === "-" ? rest : operands }
      : { text, origin: "file", name: first, args: rest };
  }
  call.exitCode = await runScript(call.parent, { ...script, ...given });
}

/** just-bash's `bash` and `sh` take no option but `-c`. */
export const shells: Tool[] = ["bash", "sh"].map((name) => ({
  name,
  options: "c a C e E u x n v f o= O= s l|login norc noprofile",
  ordered: true,
  run,
}));

/** Runs `./script`. just-bash would ignore its `#!`. */
export async function runFile(shell: Shell, name: string, args: string[]): Promise<number> {
  const { tree } = shell.files;
  const path = shell.path(name);
  const status = await unlessPathError(tree.stat(path));
  if (status && (status.type === "directory" || !(status.mode & 0o100))) {
    throw new CommandError(`${name}: ${status.type === "directory" ? "Is a directory" : "Permission denied"}`, 126);
  }
  const bytes = await naming(name, tree.readFile(path)).then(fromBuffer, (error: Error) => {
    throw error instanceof CommandError
      ? new CommandError(error.message, error.message.endsWith("file or directory") ? 127 : 126)
      : error;
  });
  if (/^[^\n]*\0/.test(bytes)) throw new Refusal(`running the binary file ${name}`);
  const [program, ...words] =
    /^#!\s*(?:\S*\/env\s+(?:-S\s*)?)?(?:\S*\/)?(.*)/.exec(bytes)?.[1]?.trim().split(/\s+/) ?? [];
  if (!program) return runScript(shell, { text: scriptIn(bytes), origin: "file", name, args });
  return runProgram(shell, `/usr/bin/${program}`, [...words, name, ...args]);
}

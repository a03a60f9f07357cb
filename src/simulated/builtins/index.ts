import { logging } from "../../debug.ts";
import { asCommand, CommandError } from "../steps/errors.ts";
import { statusOfError } from "../steps/guard.ts";
import { runText } from "../steps/lists.ts";
import { findProgram, runProgram } from "../steps/programs.ts";
import { naming } from "../steps/redirections.ts";
import type { Shell } from "../steps/shell.ts";
import { returning, runBuiltin } from "../steps/simple-command.ts";
import { expandArithmetic } from "../words/expand.ts";
import { isControlError } from "../workarounds/internals.ts";
import { fromBuffer, scriptIn } from "../workarounds/raw-bytes.ts";
import { alias, unalias } from "./alias.ts";
import { compgen } from "./compgen.ts";
import { DECLARERS, declare, unset } from "./declare.ts";
import { cd, folderStack, pwd } from "./folders.ts";
import { builtin, command, hash, type } from "./lookup.ts";
import { optionsOf } from "./options.ts";
import { mapfile, read } from "./read.ts";
import { set, shopt } from "./set.ts";
import { getopts, shift, umask } from "./settings.ts";
import { disown, jobs, kill, trap, wait } from "./signals.ts";
import { test } from "./test.ts";

export type Builtin = (shell: Shell, args: string[], name: string) => Promise<number>;

/** Builtins of bash that are commands here. */
export const BUILTIN_COMMANDS: readonly string[] = ["echo", "printf", "history"];

async function source(shell: Shell, args: string[], command: string): Promise<number> {
  const { state, variables, run } = shell;
  const [name, ...rest] = optionsOf(command, args, "")[1];
  if (name === undefined) throw new CommandError(`${command}: filename argument required`, 2);
  if (state.sourceDepth >= run.limits.maxSourceDepth) throw run.limit("source nesting", "maxSourceDepth");
  const found =
    name.includes("/") || run.context.commands.has(name) ? name : ((await findProgram(shell, name)) ?? name);
  const text = scriptIn(fromBuffer(await naming(name, shell.files.tree.readFile(shell.path(found)))));
  const { parameters } = variables;
  const { currentSource, currentLine, sourceDepth, sourceStack = [], funcNameStack = [], callLineStack = [] } = state;
  Object.assign(state, {
    currentSource: found,
    sourceDepth: sourceDepth + 1,
    sourceStack: [found, ...sourceStack],
    funcNameStack: ["source", ...funcNameStack],
    callLineStack: [currentLine, ...callLineStack],
  });
  if (rest.length > 0) variables.positional = rest;
  try {
    return await returning(runText(shell, text, name));
  } finally {
    Object.assign(state, { currentSource, currentLine, sourceDepth, sourceStack, funcNameStack, callLineStack });
    if (rest.length > 0) variables.parameters = parameters;
  }
}

async function exec(shell: Shell, args: string[]): Promise<number> {
  const [name, ...rest] = optionsOf("exec", args, "a:l")[1];
  if (name === undefined) return 0;
  shell.process.handlers.delete("EXIT");
  throw shell.run.exit(
    await runProgram(shell, name, rest).catch(logging((error: Error) => statusOfError(shell, error))),
  );
}

/** bash runs the trap on the spot, where it sees local variables, except at the top level of `bash -c`. */
async function exit(shell: Shell, args: string[]): Promise<number> {
  if (args.length === 0) shell.state.lastExitCode = shell.traps.exitStatus ?? shell.state.lastExitCode;
  try {
    return await runBuiltin(shell, "exit", args);
  } catch (error) {
    if (isControlError(error) && error.name === "ExitError" && (shell.state.callDepth > 0 || !shell.isCommandString))
      await shell.traps.runOnExit(error.exitCode ?? 0);
    throw error;
  }
}

async function letBuiltin(shell: Shell, args: string[]): Promise<number> {
  if (args.length === 0) throw new CommandError("let: expression expected");
  let value = 0n;
  for (const text of args) value = await asCommand("let", () => expandArithmetic(shell, text), true);
  return Number(value === 0n);
}

/** With a count below 1, bash leaves all loops and goes on, while just-bash ends the script. */
async function leaveLoop(shell: Shell, args: string[], command: string): Promise<number> {
  if (!(Number(args[0]) < 1) || args[0] === "" || shell.state.loopDepth === 0) return runBuiltin(shell, command, args);
  shell.noticeLack("bash", `${command} ${args[0]}`, "all loops were left, with status 0");
  return runBuiltin(shell, "break", [String(shell.state.loopDepth)]);
}

function help(shell: Shell, args: string[]): Promise<number> {
  shell.noticeLack("help", "bash's own help", "this one is shorter, and may name what is refused");
  return runBuiltin(shell, "help", args);
}

const leftToJustBash: Builtin = (shell, args, name) => runBuiltin(shell, name, args);

let ours: Map<string, Builtin> | undefined;

/** Ours take the place of just-bash's, which get some cases wrong or do not know this shell's descriptors and jobs. */
function ourBuiltins(): Map<string, Builtin> {
  ours ??= new Map<string, Builtin>(
    Object.entries<Builtin>({
      ...{
        builtin,
        cd,
        command,
        disown,
        exec,
        exit,
        getopts,
        jobs,
        kill,
        mapfile,
        pwd,
        read,
        set,
        shopt,
        source,
        test,
        trap,
      },
      ...{ type, umask, unset, wait, ".": source, "[": test, let: letBuiltin, readarray: mapfile },
      ...{ break: leaveLoop, continue: leaveLoop, alias, compgen, hash, help, unalias },
      ...{ shift, pushd: folderStack, popd: folderStack, dirs: folderStack },
      ...{ return: leftToJustBash, complete: leftToJustBash, compopt: leftToJustBash },
      ...Object.fromEntries(
        DECLARERS.map((each) => [each, (shell: Shell, args: string[]) => declare(shell, each, args)]),
      ),
      ":": async () => 0,
      true: async () => 0,
      false: async () => 1,
      eval: (shell, args) => runText(shell, optionsOf("eval", args, "")[1].join(" "), "eval"),
    }),
  );
  return ours;
}

export function builtinNames(): string[] {
  return [...ourBuiltins().keys(), ...BUILTIN_COMMANDS].sort();
}

export function builtinNamed(name: string): Builtin | undefined {
  return ourBuiltins().get(name);
}

export function isBuiltin(name: string): boolean {
  return builtinNamed(name) !== undefined || BUILTIN_COMMANDS.includes(name);
}

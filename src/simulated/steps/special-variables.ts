import { asWritten } from "../workarounds/hidden-text.ts";
import type { Shell } from "./shell.ts";
import { lettersOn, namesOn, SET_OPTIONS, SHOPT_OPTIONS } from "./shell-options.ts";

type Reader<Value> = (shell: Shell) => Value | undefined;

/** The variables that are worked out each time they are read. */
export const SPECIAL: ReadonlyMap<string, Reader<string | number>> = new Map<string, Reader<string | number>>([
  ["?", ({ state }) => state.lastExitCode],
  ["#", ({ variables: { parameters } }) => parameters.list.length - parameters.shifted],
  ["0", ({ state }) => state.env.get("0") ?? "bash"],
  ["$", ({ state }) => state.virtualPid],
  ["!", ({ jobs }) => jobs.lastPid],
  ["_", ({ state }) => state.lastArg],
  ["-", ({ state, isCommandString }) => lettersOn(state) + (isCommandString ? "c" : "")],
  ["BASHOPTS", ({ state }) => namesOn(SHOPT_OPTIONS, state).join(":")],
  ["BASHPID", ({ process }) => process.pid],
  ["BASH_ARGV0", ({ state }) => state.env.get("0") ?? "bash"],
  ["BASH_COMMAND", ({ traps }) => asWritten(traps.source)],
  ["BASH_SUBSHELL", ({ subshellDepth }) => subshellDepth],
  ["EPOCHREALTIME", () => (Date.now() / 1000).toFixed(6)],
  ["EPOCHSECONDS", () => Math.floor(Date.now() / 1000)],
  ["EUID", ({ state }) => state.virtualUid],
  ["LINENO", lineOf],
  ["PPID", ({ state }) => state.virtualPpid],
  ["RANDOM", nextRandom],
  ["SECONDS", ({ state }) => Math.floor((Date.now() - state.startTime) / 1000)],
  ["SHELLOPTS", ({ state }) => namesOn(SET_OPTIONS, state).join(":")],
  ["SHLVL", ({ nesting }) => nesting + 1],
  ["SRANDOM", () => Math.floor(Math.random() * 2 ** 32)],
  ["UID", ({ state }) => state.virtualUid],
]);

export const SPECIAL_ARRAYS: ReadonlyMap<string, Reader<(string | number)[]>> = new Map<
  string,
  Reader<(string | number)[]>
>([
  ["BASH_LINENO", ({ state }) => state.callLineStack],
  ["BASH_SOURCE", ({ state }) => state.sourceStack],
  ["BASH_VERSINFO", () => [5, 2, 0, 1, "release", "x86_64-pc-linux-gnu"]],
  ["DIRSTACK", (shell) => [shell.logicalFolder, ...(shell.state.directoryStack ?? [])]],
  ["FUNCNAME", ({ state }) => (state.callDepth > 0 ? state.funcNameStack : undefined)],
  ["PIPESTATUS", ({ pipeStatus }) => pipeStatus],
  ...["BASH_ALIASES", "BASH_ARGC", "BASH_ARGV", "BASH_CMDS", "BASH_EXECUTION_STRING", "GROUPS"].map(lacking),
]);

function lacking(name: string): [string, Reader<never>] {
  return [name, (shell) => void shell.noticeLack("bash", `$${name}`, "it was taken to be unset")];
}

function lineOf(shell: Shell): number {
  if (shell.isLineInexact)
    shell.notice(
      "bash: $LINENO within $( ) is not supported in this simulated shell: it gave the line of the outer command",
    );
  return shell.state.currentLine;
}

/** Once seeded, it gives bash's numbers: Park and Miller's generator, folded to 15 bits, and never one twice in a row. */
function nextRandom({ variables: { random } }: Shell): number {
  if (!random) return Math.floor(Math.random() * 2 ** 15);
  const { last } = random;
  while (random.last === last) {
    random.seed = ((random.seed || 123_459_876) * 16_807) % 0x7fffffff;
    random.last = ((random.seed >>> 16) ^ random.seed) & 0x7fff;
  }
  return random.last;
}

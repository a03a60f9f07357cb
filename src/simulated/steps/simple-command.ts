import type { SimpleCommandNode } from "just-bash";
import { logCaught } from "../../debug.ts";
import { DECLARERS, declare } from "../builtins/declare.ts";
import { builtinNamed, isBuiltin } from "../builtins/index.ts";
import type { Channel } from "../streams/channel.ts";
import { expandSource, expandText, expandWords } from "../words/expand.ts";
import { referenceOf } from "../words/parameters.ts";
import { tracedWord } from "../words/quote.ts";
import type { FunctionNode } from "../workarounds/internals.ts";
import { textToBytes, toBuffer } from "../workarounds/raw-bytes.ts";
import { assignList, type Declared, expandDeclared, expandList } from "./assignments.ts";
import { runCommand } from "./commands.ts";
import { CommandError, ShellError } from "./errors.ts";
import { runProgram } from "./programs.ts";
import { withRedirections } from "./redirections.ts";
import type { Shell } from "./shell.ts";
import type { Scope } from "./variables.ts";

const MAY_ASSIGN = /"(?:AssignDefault|ArithmeticExpansion)"/;
/** Builtins whose place a custom command of the same name takes, as it does in just-bash. */
const REPLACEABLE = ["alias", "disown", "jobs", "kill", "pwd", "trap", "umask", "unalias"];

export async function runSimpleCommand(shell: Shell, given: SimpleCommandNode): Promise<number> {
  const { state, variables } = shell;
  const node = state.shoptOptions.expand_aliases ? withAliases(shell, given) : given;
  const stderr = shell.descriptors.find(2);
  shell.substitutionStatus = undefined;

  const [first] = node.name?.parts ?? [];
  const declares = first?.type === "Literal" && DECLARERS.includes(first.value) && !state.functions.has(first.value);
  const words = node.name ? await expandWords(shell, declares ? [node.name] : [node.name, ...node.args]) : [];
  const declared: (string | Declared)[] = [];
  for (const word of declares ? node.args : []) {
    const assignment = await expandDeclared(shell, word);
    declared.push(...(assignment ? [assignment] : await expandWords(shell, [word])));
  }
  const [name, ...args] = [words, state.extraArgs ?? []].flat();
  state.extraArgs = undefined;
  if (name === undefined) {
    await assign(shell, node, stderr);
    state.lastArg = "";
    const done = async (): Promise<number> => shell.substitutionStatus ?? 0;
    return node.redirections.length > 0 ? withRedirections(shell, node.redirections, done) : done();
  }

  const work = async (): Promise<number> => {
    const scope: Scope | undefined = node.assignments.length > 0 ? new Map() : undefined;
    try {
      if (scope) await assign(shell, node, stderr, scope);
      if (state.options.xtrace)
        await trace(shell, stderr, [...words, ...declared.map(shown)].map(tracedWord).join(" "));
      return await (declares ? declare(shell, name, declared) : dispatch(shell, name, args));
    } finally {
      if (scope) variables.restore(scope);
      state.lastArg = args.at(-1) ?? name;
    }
  };
  if (node.redirections.length === 0) return work();
  // bash expands a program's redirections after it has forked, so what they assign is gone afterwards.
  const isProgram = !state.functions.has(name) && !isBuiltin(name);
  const before = isProgram && MAY_ASSIGN.test(JSON.stringify(node.redirections)) ? new Map(state.env) : undefined;
  const status = await withRedirections(shell, node.redirections, work, {
    isKept: name === "exec",
    isForked: isProgram,
  });
  if (before) state.env = before;
  return status;
}

function shown(arg: string | Declared): string {
  if (typeof arg === "string") return arg;
  return typeof arg.value === "string" ? `${arg.target}${arg.appends ? "+" : ""}=${arg.value}` : arg.target;
}

function withAliases(shell: Shell, given: SimpleCommandNode): SimpleCommandNode {
  const { interpreter } = shell;
  let node = given;
  for (let next = interpreter.expandAlias(node); next !== node; next = interpreter.expandAlias(node)) node = next;
  interpreter.aliasExpansionStack.clear();
  return node;
}

/** Where `set -x` writes. */
export function traceChannel({ variables, descriptors }: Shell, stderr: Channel | undefined): Channel | undefined {
  const chosen = variables.get("BASH_XTRACEFD");
  return chosen ? (descriptors.find(Number(chosen)) ?? stderr) : stderr;
}

async function trace(shell: Shell, stderr: Channel | undefined, line: string): Promise<void> {
  const { options } = shell.state;
  options.xtrace = false;
  const prompt = await expandSource(shell, shell.variables.get("PS4") ?? "").finally(() => {
    options.xtrace = true;
  });
  await traceChannel(shell, stderr)?.write(
    toBuffer(textToBytes(`${prompt.slice(0, 1).repeat(shell.substitutionDepth)}${prompt}${line}\n`)),
    shell.process,
  );
}

/** With `scope`, the variables are exported, and last only for the command. */
async function assign(
  shell: Shell,
  { assignments }: SimpleCommandNode,
  stderr: Channel | undefined,
  scope?: Scope,
): Promise<void> {
  const { variables } = shell;
  for (const { name: target, value, array, append } of assignments) {
    const text = array ? await expandList(shell, array) : await expandText(shell, value?.parts ?? [], true);
    const { name, key } = await referenceOf(shell, target);
    if (shell.state.options.xtrace) {
      const traced =
        typeof text === "string"
          ? text && tracedWord(text)
          : `(${text.map((item) => tracedWord(item.value)).join(" ")})`;
      await trace(shell, stderr, `${target}${append ? "+" : ""}=${traced}`);
    }
    if (scope && variables.has("readonlyVars", name)) {
      await shell.report(`${name}: readonly variable`);
      continue;
    }
    const before = scope && append ? (variables.get(name) ?? "") : "";
    if (scope) {
      variables.shadow(name, scope);
      variables.mark("exportedVars", name);
    }
    if (typeof text === "string") variables.set(name, before + text, key, append && !scope);
    else assignList(shell, name, text, append);
  }
}

/** Runs a function, a builtin or a program. */
export async function dispatch(shell: Shell, name: string, args: string[], skipsFunctions = false): Promise<number> {
  const defined = skipsFunctions ? undefined : shell.state.functions.get(name);
  if (defined) return callFunction(shell, defined, args);
  const builtin = builtinNamed(name);
  const isUsers = REPLACEABLE.includes(name) && shell.run.context.commands.get(name)?.internalIsExtension;
  return builtin && !isUsers ? builtin(shell, args, name) : runProgram(shell, name, args, true);
}

/** One of just-bash's builtins. */
export async function runBuiltin(shell: Shell, name: string, args: string[]): Promise<number> {
  const result = await shell.interpreter.runCommand(name, args, [], "", true);
  const [, message] = /^bash: (.*)\n$/.exec(result.stderr) ?? [];
  if (!message || result.stdout || result.exitCode === 0) return shell.emit(result);
  shell.run.services.notices.addRefusalsIn(message);
  throw new CommandError(message, name === "return" ? 2 : result.exitCode);
}

/** Runs `work`, which `return` may end. */
export async function returning(work: Promise<number>): Promise<number> {
  try {
    return await work;
  } catch (error) {
    logCaught(error);
    if ((error as Error).name === "ReturnError") return (error as { exitCode: number }).exitCode;
    throw error;
  }
}

/** just-bash's call keeps the attributes of locals afterwards, and lets `break` leave the function. */
async function callFunction(
  shell: Shell,
  { name, body, redirections, sourceFile }: FunctionNode,
  args: string[],
): Promise<number> {
  const { state, variables, run } = shell;
  const { handlers } = shell.process;
  if (state.callDepth >= run.limits.maxCallDepth) throw run.limit(`${name}: recursion depth`, "maxCallDepth");
  const deepest = Number(variables.get("FUNCNEST"));
  if (deepest > 0 && state.callDepth >= deepest)
    throw new ShellError(`${name}: maximum function nesting level exceeded (${deepest})`);
  const { parameters } = variables;
  const { callDepth, loopDepth, currentLine, funcNameStack = [], callLineStack = [], sourceStack = [] } = state;
  const hidden = [...(state.options.functrace ? [] : ["RETURN"]), ...(state.options.errtrace ? [] : ["ERR"])].map(
    (condition) => [condition, handlers.get(condition)] as const,
  );
  for (const [condition] of hidden) handlers.delete(condition);
  Object.assign(state, {
    callDepth: callDepth + 1,
    loopDepth: 0,
    funcNameStack: [name, ...funcNameStack],
    callLineStack: [currentLine, ...callLineStack],
    sourceStack: [sourceFile === "main" ? "environment" : sourceFile, ...sourceStack],
  });
  variables.positional = args;
  variables.scopes.push(new Map());
  const { optionsToRestore } = shell;
  shell.optionsToRestore = undefined;
  try {
    const work = (): Promise<number> => runCommand(shell, body);
    const status = await returning(redirections.length > 0 ? withRedirections(shell, redirections, work) : work());
    if (handlers.has("RETURN")) await shell.traps.run("RETURN");
    return status;
  } finally {
    variables.restore(variables.scopes.pop() as Scope);
    variables.parameters = parameters;
    Object.assign(state.options, shell.optionsToRestore);
    shell.optionsToRestore = optionsToRestore;
    Object.assign(state, { callDepth, loopDepth, currentLine, funcNameStack, callLineStack, sourceStack });
    for (const [condition, handler] of hidden)
      if (handler !== undefined && !handlers.has(condition)) handlers.set(condition, handler);
  }
}

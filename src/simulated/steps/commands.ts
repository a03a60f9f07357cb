import type { CommandNode, StatementNode } from "just-bash";
import { logCaught } from "../../debug.ts";
import { expandArithmetic, expandPattern, expandText, expandWords } from "../words/expand.ts";
import { testCondition } from "./conditions.ts";
import { asCommand, CommandError } from "./errors.ts";
import { statusOfError } from "./guard.ts";
import { onFailure, runList } from "./lists.ts";
import { withRedirections } from "./redirections.ts";
import type { Shell, Step } from "./shell.ts";
import { runSimpleCommand, traceChannel } from "./simple-command.ts";
import { endSubstitutions } from "./substitutions.ts";
import { NAME } from "./variables.ts";

type Compound = Exclude<CommandNode, { type: "SimpleCommand" | "FunctionDef" }>;

const UNTRACED = new Set(["For", "CStyleFor", "Case", "ArithmeticCommand", "ConditionalCommand"]);

export async function runCommand(shell: Shell, node: CommandNode): Promise<number> {
  const { run, state, substitutions } = shell;
  const outer = substitutions.length;
  try {
    await shell.checkpoint();
    run.scope.chargeCommand();
    run.context.coverage?.hit(`bash:cmd:${node.type}`);
    shell.isOnLastCommand = node === shell.soleCommand;
    // The parser counts the lines of a substitution, and of a trap's handler, from their own start.
    if (node.line !== undefined && shell.substitutionDepth === 0 && !shell.traps.isRunning)
      state.currentLine = node.line;
    shell.isLineInexact = shell.substitutionDepth > 0 && (node.line ?? 1) > 1;
    if (node.type === "SimpleCommand") return await runSimpleCommand(shell, node);
    if (node.type === "FunctionDef") {
      if (shell.readonlyFunctions.has(node.name)) throw new CommandError(`${node.name}: readonly function`);
      return await delegate(shell, node);
    }
    if (node.redirections.length === 0) return await runCompound(shell, node);
    let hasRun = false;
    const work = (): Promise<number> => {
      hasRun = true;
      return runCompound(shell, { ...node, redirections: [] });
    };
    const status = await withRedirections(shell, node.redirections, work, { isForked: node.type === "Subshell" });
    if (!hasRun) await onFailure(shell, status);
    return status;
  } catch (error) {
    logCaught(error);
    return await statusOfError(shell, error as Error);
  } finally {
    if (substitutions.length > outer) await endSubstitutions(shell, outer);
  }
}

async function delegate(shell: Shell, node: CommandNode): Promise<number> {
  return shell.emit(await shell.interpreter.executeCommandInner(node, ""));
}

/** just-bash's `while`, whose condition is ours. */
async function repeat(shell: Shell, body: StatementNode[], goesOn: () => Promise<boolean>): Promise<number> {
  let failure: number | undefined;
  const step: Step = async () => {
    try {
      return Number(!(await goesOn()));
    } catch (error) {
      logCaught(error);
      failure = await statusOfError(shell, error as Error);
      return 1;
    }
  };
  const condition = [step as unknown as StatementNode];
  const status = await delegate(shell, { type: "While", condition, body, redirections: [] });
  return failure ?? status;
}

async function runCompound(shell: Shell, node: Compound): Promise<number> {
  const sum = (source: string | undefined): Promise<bigint> =>
    asCommand("((", () => expandArithmetic(shell, source), true);
  // It matters where the trace becomes part of a result.
  const isTraceKept = (): boolean => traceChannel(shell, shell.descriptors.find(2)) !== shell.run.scriptErrors;
  if (shell.state.options.xtrace && UNTRACED.has(node.type) && isTraceKept()) {
    shell.notice(
      "bash: tracing `for`, `case`, `[[` and `((` is not supported in this simulated shell: set -x has left them out",
    );
  }
  switch (node.type) {
    case "Group":
      return runList(shell, node.body);
    case "Subshell": {
      const child = shell.fork({}, shell.isOnLastCommand);
      child.state.loopDepth = 0;
      const status = await child.live(() => runList(child, node.body));
      shell.process.check();
      return status;
    }
    case "For": {
      if (!NAME.test(node.variable)) throw new CommandError(`\`${node.variable}': not a valid identifier`);
      const values = node.words ? await expandWords(shell, node.words) : shell.variables.positional;
      let next = 0;
      return repeat(shell, node.body, async () => {
        const value = values[next++];
        if (value === undefined) return false;
        if (shell.variables.has("namerefs", node.variable)) shell.state.env.set(node.variable, value);
        else shell.variables.set(node.variable, value);
        return true;
      });
    }
    case "CStyleFor": {
      let step = node.init;
      return repeat(shell, node.body, async () => {
        await sum(step?.originalText);
        step = node.update;
        return !node.condition || (await sum(node.condition.originalText)) !== 0n;
      });
    }
    case "Case":
      return runCase(shell, node);
    case "ArithmeticCommand":
      return Number((await sum(node.expression.originalText)) === 0n);
    case "ConditionalCommand":
      return Number(!(await testCondition(shell, node.expression)));
    default:
      return delegate(shell, node);
  }
}

/** just-bash's takes `"a*"b*` for two wildcards. */
async function runCase(shell: Shell, { word, items }: Extract<Compound, { type: "Case" }>): Promise<number> {
  const text = await expandText(shell, word.parts);
  let status = 0;
  let fallsThrough = false;
  for (const { patterns, body, terminator } of items) {
    let matches: boolean = fallsThrough;
    for (const { parts } of patterns) matches ||= (await expandPattern(shell, parts)).matches(text);
    if (!matches) continue;
    status = await runList(shell, body);
    if (terminator === ";;") break;
    fallsThrough = terminator === ";&";
  }
  return status;
}

import type { CommandNode, PipelineNode, ScriptNode, StatementNode } from "just-bash";
import { logCaught } from "../../debug.ts";
import { Device } from "../streams/channel.ts";
import { newPipe } from "../streams/pipe.ts";
import { asWritten, EXTENDED_GLOB } from "../workarounds/hidden-text.ts";
import { respell } from "../workarounds/respell.ts";
import { runCommand } from "./commands.ts";
import { CommandError } from "./errors.ts";
import type { Shell } from "./shell.ts";

/*
 * just-bash runs the stages of a pipeline one after another, runs `&` to its end at once, and has no traps. Lists and
 * pipelines are therefore run here.
 */

/** Their own commands have already had their chance to set off `set -e`. */
const COMPOUND = new Set(["Group", "If", "For", "CStyleFor", "While", "Until", "Case"]);

export const NOTHING_RAN =
  "running the lines before a syntax error is not supported in this simulated shell: none of them ran";

/** The statements that bash reads together, before it runs one. */
export interface Line {
  statements: StatementNode[];
  /** Where it starts in the script, from 0. */
  row: number;
}

/** Parses and runs `text` in `shell`, as `eval` does. `origin` names it in an error. */
export async function runText(shell: Shell, text: string, origin: string): Promise<number> {
  return runLines(shell, await parseLines(shell, text, origin));
}

export function runScript(shell: Shell, { statements }: ScriptNode, source: string): Promise<number> {
  return runLines(shell, linesOf(statements, source));
}

export async function parseLines(shell: Shell, text: string, origin: string): Promise<Line[]> {
  const source = respell(text);
  const { statements } = await shell.run.parser.script(source).catch((error: SyntaxError) => {
    if (text.trim().includes("\n") && !shell.state.options.noexec) shell.notice(`bash: ${origin}: ${NOTHING_RAN}`);
    throw new CommandError(`${origin}: syntax error: ${error.message}`, 2);
  });
  return linesOf(statements, source);
}

/** After an error such as a division by 0, bash goes on with the next line. */
export async function runLines(shell: Shell, lines: Iterable<Line> | AsyncIterable<Line>): Promise<number> {
  let status = 0;
  for await (const { statements } of lines) {
    const text = statements.map(({ sourceText }) => sourceText).join("; ");
    if (shell.state.options.verbose) await shell.warn(`${asWritten(text)}\n`);
    if (!shell.state.shoptOptions.extglob && text.includes(EXTENDED_GLOB)) {
      await shell.report("syntax error near unexpected token `(': put `shopt -s extglob` on a line before");
      return 2;
    }
    try {
      status = await runList(shell, statements);
    } catch (error) {
      logCaught(error);
      if (!(error as { endsOnlyLine?: boolean }).endsOnlyLine) throw error;
      status = shell.state.lastExitCode = 1;
    }
  }
  return status;
}

function linesOf(statements: StatementNode[], source: string): Line[] {
  const lines: Line[] = [];
  let [end, counted, row] = [0, 0, 0];
  for (const statement of statements) {
    const text = statement.sourceText ?? "";
    const start = Math.max(end, source.indexOf(text, end));
    for (; counted < start; counted++) if (source[counted] === "\n") row++;
    if (lines.length === 0 || /(?<!\\)\n/.test(source.slice(end, start))) lines.push({ statements: [], row });
    lines.at(-1)?.statements.push(statement);
    end = start + text.length;
  }
  return lines;
}

export async function runList(shell: Shell, statements: StatementNode[]): Promise<number> {
  let status = 0;
  for (const statement of statements) status = await runStatement(shell, statement);
  return status;
}

export async function runStatement(shell: Shell, node: StatementNode): Promise<number> {
  const { state, traps } = shell;
  if (node.deferredError) {
    await shell.report(node.deferredError.message);
    throw shell.run.exit(2);
  }
  if (state.options.noexec) return 0;
  if (node.background) return startJob(shell, node);
  let status = 0;
  for (const [index, pipeline] of node.pipelines.entries()) {
    if (index > 0 && (node.operators[index - 1] === "&&") !== (status === 0)) continue;
    const wasInCondition = state.inCondition;
    const isTested = index < node.pipelines.length - 1 || pipeline.negated;
    traps.startPipeline(node, index);
    state.inCondition ||= isTested;
    try {
      status = await (pipeline.timed ? timed(shell, pipeline) : runPipeline(shell, pipeline));
    } finally {
      state.inCondition = wasInCondition;
    }
    if (pipeline.negated) status = Number(status === 0);
    state.lastExitCode = status;
    if (shell.process.pending.length > 0) await traps.runPending();
    const [first, second] = pipeline.commands;
    if (status !== 0 && !isTested && (second || !COMPOUND.has(first?.type ?? ""))) await onFailure(shell, status);
  }
  return status;
}

/** A command has failed, and nothing tests it. */
export async function onFailure(shell: Shell, status: number): Promise<void> {
  if (shell.state.inCondition) return;
  shell.state.lastExitCode = status;
  await shell.traps.run("ERR");
  if (!shell.state.options.errexit) return;
  // Only a subshell keeps its local variables for the trap.
  if (shell.subshellDepth > 0) await shell.traps.runOnExit(status);
  throw shell.run.exit(status);
}

/** The job starts when the script next waits, as under bash the parent is mostly ahead. */
function startJob(shell: Shell, node: StatementNode): number {
  // It gets no input, unless that has been redirected for it.
  const child = shell.fork({ 0: shell.descriptors.find(0) === shell.firstInput ? new Device() : undefined });
  child.process.isJob = true;
  const commands = node.pipelines.flatMap((pipeline) => pipeline.commands);
  if (commands.length === 1) child.soleCommand = commands[0];
  const start = shell.run.nextWait();
  const ended = child.live(async () => {
    await start;
    return runStatement(child, { ...node, background: false });
  });
  shell.jobs.listed.push(shell.jobs.add(child, (node.sourceText ?? "").replace(/\s*&$/, ""), ended));
  shell.state.lastExitCode = 0;
  return 0;
}

async function timed(shell: Shell, node: PipelineNode): Promise<number> {
  const start = Date.now();
  const status = await runPipeline(shell, node);
  const seconds = (Date.now() - start) / 1000;
  const format = node.timePosix
    ? "real %2R\nuser %2U\nsys %2S"
    : (shell.variables.get("TIMEFORMAT") ?? "\nreal\t%3lR\nuser\t%3lU\nsys\t%3lS");
  // Processor time is not measured, and shows as 0.
  const text = format.replace(/%(?:(\d)?(l)?([RUSP])|%)/g, (_, places = "3", isLong, letter) => {
    const [time, digits] = [letter === "R" ? seconds : 0, Math.min(3, Number(places))];
    return !letter ? "%" : isLong ? `${Math.floor(time / 60)}m${(time % 60).toFixed(digits)}s` : time.toFixed(digits);
  });
  if (text) await shell.warn(`${text}\n`);
  return status;
}

/** Each stage has a head start on the next, until it ends or has to wait. So short pipelines always run the same way. */
async function runPipeline(shell: Shell, { commands, pipeStderr }: PipelineNode): Promise<number> {
  const [first] = commands as [CommandNode];
  if (commands.length === 1) {
    const status = await runCommand(shell, first);
    if (!COMPOUND.has(first.type)) shell.pipeStatus = [status];
    return status;
  }
  const stages: Promise<number>[] = [];
  let stdin = shell.descriptors.find(0)?.hold();
  for (const [index, given] of commands.entries()) {
    const pipe = index < commands.length - 1 ? newPipe() : undefined;
    const node = pipeStderr?.[index] ? { ...given, redirections: [...given.redirections, MERGE] } : given;
    const isHere = !pipe && shell.state.shoptOptions.lastpipe;
    const child = isHere ? undefined : shell.fork({ 0: stdin, 1: pipe?.writer });
    const outer = isHere ? shell.descriptors.swap(0, stdin) : undefined;
    await stdin?.release();
    stdin = pipe?.reader.hold();
    const waits = pipe && shell.run.nextWait();
    const stage = child
      ? child.live(() => runCommand(child, node))
      : runCommand(shell, node).finally(() => shell.descriptors.restore(0, outer));
    stages.push(stage);
    if (waits) await Promise.race([stage, waits]);
  }
  const statuses = await Promise.all(stages);
  shell.process.check();
  shell.pipeStatus = statuses;
  return (shell.state.options.pipefail ? statuses.findLast(Boolean) : statuses.at(-1)) ?? 0;
}

/** What `|&` adds to a command. */
const MERGE: CommandNode["redirections"][number] = {
  type: "Redirection",
  fd: 2,
  operator: ">&",
  target: { type: "Word", parts: [{ type: "Literal", value: "1" }] },
};

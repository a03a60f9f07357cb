import { CommandLine, OptionTable, UnknownOption } from "../../command-line.ts";
import { logCaught } from "../../debug.ts";
import type { FsError } from "../../errors.ts";
import { Call, type Tool } from "../commands/call.ts";
import { reasonOf } from "../commands/reasons.ts";
import { BadDescriptor, BrokenPipe } from "../streams/channel.ts";
import { isControlError } from "../workarounds/internals.ts";
import { REAL_PROGRAMS, Refusal } from "../workarounds/notices.ts";
import { peekInput } from "./foreign.ts";
import type { Shell } from "./shell.ts";
import { noticeUnheededVariables } from "./unheeded-variables.ts";

const tables = new WeakMap<Tool, OptionTable>();

function optionTableOf(tool: Tool): OptionTable {
  const table = tables.get(tool) ?? new OptionTable(tool.options?.match(/\S+/g) ?? [], { ordered: tool.ordered });
  tables.set(tool, table);
  return table;
}

/** GNU's words for an error about a path, and otherwise the error's own. */
function describe(error: Error): string {
  const reason = reasonOf(error);
  const { path } = error as FsError;
  return reason && path !== undefined ? `${path}: ${reason}` : error.message;
}

/** These end more than the tool. */
function isInterpreterError(error: unknown): boolean {
  return (
    !(error instanceof Error) ||
    isControlError(error) ||
    error instanceof BrokenPipe ||
    error.name === "SecurityViolationError"
  );
}

async function start(tool: Tool, call: Call): Promise<void> {
  const { bridge, canBeKilled, inTurn } = call.parent.run.services;
  if (!canBeKilled && tool.mayNotEnd?.(call.args)) return call.adopt(await call.builtin(call.args));
  if (!call.isBuiltin) noticeUnheededVariables(call.parent, tool.name);
  if (tool.options !== undefined) call.options = new CommandLine(call.args, optionTableOf(tool));
  const run = (): Promise<void> => (tool.loadsLibrary ? bridge.outside(() => tool.run(call)) : tool.run(call));
  if (!tool.takesTurns) return run();
  // What writes its input may need a turn too.
  await peekInput(call.parent);
  await inTurn(run);
}

/** With `isBuiltin` its errors are worded as the shell's. */
export async function runTool(shell: Shell, tool: Tool, args: string[], isBuiltin = false): Promise<number> {
  const call = new Call(tool, tool.prepare?.(args) ?? args, shell, isBuiltin);
  try {
    await start(tool, call);
    await call.flush();
    return call.exitCode;
  } catch (error) {
    if (isInterpreterError(error)) throw error;
    logCaught(error);
    const { message } = error as Error;
    const supported = optionTableOf(tool).summary();
    if (error instanceof RangeError) call.fail(message, 126);
    else if (error instanceof SyntaxError) call.fail(message, 1);
    else if (error instanceof BadDescriptor) call.fail(`write error: ${message}`);
    else if (!(error instanceof UnknownOption)) call.fail(describe(error as Error));
    else if (error.option === "--version") call.print(`${tool.name} (simulated, not GNU's)\n`);
    else if (error.option === "--help")
      call.print(`Usage: ${tool.name} [OPTION]... [ARGUMENT]...\nSupported here: ${supported}\n`);
    else
      call.fail(
        new Refusal(`the option ${error.option}`, `it has ${supported}; ${REAL_PROGRAMS}`).message,
        isBuiltin ? 2 : undefined,
      );
  } finally {
    await call.close();
  }
  await call.flush();
  return call.exitCode;
}

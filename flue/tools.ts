import type { Sandbox, SandboxToolFactory } from "@flue/runtime";
import { asEdit, asReplacement } from "../src/adapters/edit-guard.ts";
import { asToolCall } from "../src/adapters/tool-calls.ts";
import { logCaught } from "../src/debug.ts";
import type { FlueRuntime } from "./flue-runtime.ts";
import { type ToolCall, toolCall } from "./tool-call.ts";

type Tool = ReturnType<SandboxToolFactory>[number];

/** Flue's six tools, with the same names, parameters and answers, but for what they would hide from the model. */
export function standardTools(flue: FlueRuntime, sandbox: Sandbox): Tool[] {
  const forSearch: Sandbox = { ...sandbox, exec: (command, options) => search(sandbox, command, options) };
  return [
    fileTool(flue.createReadTool(sandbox)),
    // Both are built on the same object, by which Flue finds the locks that they share.
    fileTool(announced(flue.createWriteTool(sandbox), "write")),
    fileTool(announced(flue.createEditTool(sandbox), "edit")),
    bashTool(flue, sandbox),
    flue.createGrepTool(forSearch),
    flue.createGlobTool(forSearch),
  ];
}

/** Runs the command of the grep or glob tool, which would take most failures for an empty answer. */
export async function search(sandbox: Sandbox, ...call: Parameters<Sandbox["exec"]>): ReturnType<Sandbox["exec"]> {
  const result = await toolCall.run({ kind: "search" }, () => sandbox.exec(...call));
  const { exitCode, stderr } = result;
  if (exitCode === 0 || (exitCode === 1 && stderr === "")) return result;
  throw new Error(`The search failed with exit code ${exitCode}: ${stderr.trim()}`);
}

function fileTool(tool: Tool): Tool {
  return { ...tool, execute: (...call) => asToolCall(() => tool.execute(...call)) };
}

function announced(tool: Tool, kind: "write" | "edit"): Tool {
  const guarded = kind === "edit" ? asEdit : asReplacement;
  return {
    ...tool,
    execute: (id, ...rest) => toolCall.run({ kind, id }, () => guarded(() => tool.execute(id, ...rest))),
  };
}

function bashTool(flue: FlueRuntime, sandbox: Sandbox): Tool {
  const tool = flue.createBashTool(sandbox);
  return {
    ...tool,
    description: `${tool.description} ${describeShell(sandbox)}`.trim(),
    execute(id, params, signal) {
      // Given the timeout, Flue would answer at the deadline itself, before the command's writes are durable.
      const { command, timeout } = params as { command: string; timeout?: number };
      const timeoutMs = typeof timeout === "number" ? timeout * 1000 : undefined;
      const exec: Sandbox["exec"] = (text, options) =>
        toolCall.run({ kind: "bash", id }, () => sandbox.exec(text, { ...options, timeoutMs }));
      return flue.createBashTool({ ...sandbox, exec }).execute(id, { command }, signal);
    },
  };
}

/** Asked of the sandbox, since one factory serves many tenants, and through a method, since Flue may have wrapped it. */
function describeShell(sandbox: Sandbox): string {
  const call: ToolCall = { kind: "describe" };
  toolCall.run(call, () => sandbox.exists(".")).catch(logCaught);
  return call.description ?? "";
}

import type * as v from "valibot";
import { aString, check, flag, optionsOf, rule, type Schema } from "../../options.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";
import type { AgentFiles } from "../agent-files.ts";

/** What a call of a tool works with. */
export interface ToolContext {
  shell: WorkspaceShell;
  files: AgentFiles;
  /** Aborts when the client cancels the call, or the server stops. */
  signal: AbortSignal;
}

export interface Answer {
  text: string;
  isError?: boolean;
}

export interface Tool {
  name: string;
  description: string;
  /** `files`: it is left out where the workspace is read-only. */
  changes: "nothing" | "files" | "anything";
  inputSchema: { type: "object"; properties: Record<string, object>; required: string[]; additionalProperties: false };
  /** Checks `input` first. */
  call(input: unknown, context: ToolContext): Promise<Answer>;
}

/** Each kind of parameter, as the client is told of it and as it is checked. */
const KINDS = {
  text: { json: { type: "string" }, schema: aString },
  flag: { json: { type: "boolean" }, schema: flag },
  count: {
    json: { type: "integer", minimum: 1 },
    schema: rule<number>("a whole number of 1 or more", (n) => Number.isSafeInteger(n) && n >= 1),
  },
  seconds: {
    json: { type: "number" },
    schema: rule<number>("a number of seconds above 0", (n) => Number.isFinite(n) && n > 0),
  },
  revision: {
    json: { anyOf: [{ type: "integer" }, { type: "string" }] },
    schema: rule<number | string>(
      "a revision's number or a snapshot's name",
      (value) => typeof value === "string" || Number.isSafeInteger(value),
    ),
  },
};

type Parameters = Record<string, readonly [kind: keyof typeof KINDS, description: string]>;
type Values<P extends Parameters> = { [Name in keyof P]: v.InferOutput<(typeof KINDS)[P[Name][0]]["schema"]> };

export function defineTool<const Required extends Parameters, const Optional extends Parameters>(
  tool: Pick<Tool, "name" | "description" | "changes"> & {
    required: Required;
    optional: Optional;
    run(input: Values<Required> & Partial<Values<Optional>>, context: ToolContext): Promise<Answer | string>;
  },
): Tool {
  const { name, description, changes, run } = tool;
  const parameters = Object.entries<Parameters[string]>({ ...tool.required, ...tool.optional });
  const required = Object.keys(tool.required);
  const schemas: Record<string, Schema> = Object.fromEntries(
    parameters.map(([key, [kind]]) => [key, KINDS[kind].schema]),
  );
  const properties = Object.fromEntries(
    parameters.map(([key, [kind, description]]) => [key, { ...KINDS[kind].json, description }]),
  );
  return {
    ...{ name, description, changes },
    inputSchema: { type: "object", properties, required, additionalProperties: false },
    async call(input, context) {
      // Some models send null for what they leave out.
      const given = Object.fromEntries(Object.entries(input ?? {}).filter(([, value]) => value !== null));
      check<unknown>(optionsOf(schemas), given, `the arguments of ${name}`);
      for (const key of required) check<unknown>(schemas[key] as Schema, given[key], key);
      const answer = await run(given as Values<Required> & Values<Optional>, context);
      return typeof answer === "string" ? { text: answer } : answer;
    },
  };
}

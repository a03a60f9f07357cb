import { toJsonSchema } from "@valibot/to-json-schema";
import * as v from "valibot";
import { aString, check, flag, optionsOf, type Schema } from "../../options.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";
import type { AgentFiles } from "../agent-files.ts";
import type { FollowedProcesses } from "./followed-process.ts";

export interface CallContext {
  /** Aborts when the client cancels the call, or the server stops. */
  signal: AbortSignal;
  /** Takes a command's output as it comes, if the client has asked for progress. */
  onOutput?(text: string): void;
}

/** What a call of a tool works with. */
export interface ToolContext extends CallContext {
  shell: WorkspaceShell;
  files: AgentFiles;
  processes: FollowedProcesses;
}

export interface Answer {
  text: string;
  /** `data` is base64. */
  image?: { mimeType: string; data: string };
  isError?: boolean;
}

export interface Tool {
  name: string;
  description: string;
  /** `files`: it is left out where the workspace is read-only. */
  changes: "nothing" | "files" | "processes" | "anything";
  /** JSON Schema. */
  inputSchema: { type: "object" };
  /** Checks `input` first. */
  call(input: unknown, context: ToolContext): Promise<Answer>;
}

// The kinds of parameter. Each is both what the client is told and what is checked.

function described<T>(schema: Schema<T>): (description: string) => Schema<T> {
  return (description) => v.pipe(schema, v.description(description));
}

const WHOLE = "a whole number of 1 or more";
const SECONDS = "a number of seconds above 0";

export const aText = described(aString);
export const aFlag = described(flag);
export const aCount = described(v.pipe(v.number(WHOLE), v.integer(WHOLE), v.minValue(1, WHOLE)));
export const someSeconds = described(v.pipe(v.number(SECONDS), v.gtValue(0, SECONDS)));
export const aRevisionOrName = described(
  v.union([v.pipe(v.number(), v.integer("a whole number")), v.string()], "a revision's number or a snapshot's name"),
);

export function aChoice<const Choice extends string>(choices: Choice[], description: string): Schema<Choice> {
  return described(v.picklist(choices, `one of ${choices.join(", ")}`))(description);
}

export function defineTool<Parameters extends Record<string, Schema>>(
  tool: Pick<Tool, "name" | "description" | "changes"> & {
    parameters: Parameters;
    run(input: v.InferOutput<v.ObjectSchema<Parameters, undefined>>, context: ToolContext): Promise<Answer | string>;
  },
): Tool {
  const { name, description, changes, parameters, run } = tool;
  const { $schema: _, ...inputSchema } = toJsonSchema(v.strictObject(parameters));
  const options = optionsOf(parameters);
  return {
    ...{ name, description, changes },
    inputSchema: inputSchema as Tool["inputSchema"],
    async call(input, context) {
      // Some models send null for what they leave out.
      const given = Object.fromEntries(Object.entries(input ?? {}).filter(([, value]) => value !== null));
      check<unknown>(options, given, `the arguments of ${name}`);
      for (const [key, schema] of Object.entries(parameters)) check<unknown>(schema, given[key], key);
      const answer = await run(given as never, context);
      return typeof answer === "string" ? { text: answer } : answer;
    },
  };
}

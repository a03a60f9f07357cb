import type { Readable, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import type { CallToolResult, Tool as ListedTool } from "@modelcontextprotocol/sdk/types.js";
import pLimit from "p-limit";
import { logCaught, logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { importPeer } from "../../import-peer.ts";
import { InFlightCalls } from "../../in-flight-calls.ts";
import { MiB } from "../../limits.ts";
import { WorkspaceShell, type WorkspaceShellOptions } from "../../shell/shell.ts";
import { workspaceOf } from "../../workspace/index.ts";
import { AgentFiles } from "../agent-files.ts";
import { asToolCall } from "../tool-calls.ts";
import { bash } from "./bash-tool.ts";
import { edit, read, write } from "./file-tools.ts";
import { history, restore } from "./history-tools.ts";
import { globTool, grepTool } from "./search-tools.ts";
import type { Answer, Tool } from "./tool.ts";

/** The SDK ends the connection at a longer message. It copies what it has of one for each piece that arrives. */
const MESSAGE_BYTES = 16 * MiB;

type Sdk = typeof import("@modelcontextprotocol/sdk/server/index.js") &
  typeof import("@modelcontextprotocol/sdk/server/stdio.js") &
  typeof import("@modelcontextprotocol/sdk/types.js");

export interface McpOptions {
  shell: WorkspaceShellOptions;
  version: string;
  /** For commands whose call names no timeout. */
  timeoutMs?: number;
  input: Readable;
  output: Writable;
  /** Stops running commands, and then the server. */
  signal: AbortSignal;
  /** Told of what the client cannot be told: a message that is no JSON-RPC. */
  warn(message: string): void;
}

export function loadSdk(): Promise<Sdk> {
  return importPeer("@modelcontextprotocol/sdk", async () => ({
    ...(await import("@modelcontextprotocol/sdk/server/index.js")),
    ...(await import("@modelcontextprotocol/sdk/server/stdio.js")),
    ...(await import("@modelcontextprotocol/sdk/types.js")),
  }));
}

/** Serves the workspace until the input ends and all calls are answered, the client is gone, or `signal` aborts. */
export async function serveMcp(options: McpOptions): Promise<void> {
  const { input, output, version } = options;
  const sdk = await loadSdk();
  const shell = new WorkspaceShell(options.shell);
  const files = new AgentFiles(options.shell.filesystem, shell);
  const access = workspaceOf(files.filesystem);
  const { readonly } = access.policy;
  const about = readonly
    ? "The workspace is read-only: only /tmp can be written, and that is not saved."
    : "Every change is saved as a commit before its call returns: history lists them, and restore goes back.";
  const instructions = `These tools share one durable workspace. Commands start in ${await shell.commandPath(shell.cwd)}. ${about}`;
  const tools = [
    bash(`${shell.describe()} ${about}`, options.timeoutMs),
    read,
    write,
    edit,
    grepTool,
    globTool,
    history,
    restore,
  ];

  const gone = new AbortController();
  const stopping = AbortSignal.any([options.signal, gone.signal]);
  const calls = new InFlightCalls();
  // Models send several changes at once, and expect them to be made in order.
  const inTurn = pLimit(1);

  async function call(tool: Tool, args: unknown, signal: AbortSignal): Promise<Answer> {
    if (readonly && tool.changes === "files") throw new FsError("EROFS", "the workspace is served read-only");
    if (signal.aborted) return { text: "The call was stopped before it began.", isError: true };
    const run = (): Promise<Answer> => tool.call(args, { shell, files, signal });
    if (tool.changes === "anything") return run();
    await access.catchUp();
    return asToolCall(run);
  }

  const server = new sdk.Server({ name: "s3cfs", version }, { capabilities: { tools: {} }, instructions });
  server.setRequestHandler(sdk.ListToolsRequestSchema, () => ({
    tools: tools.filter(({ changes }) => !readonly || changes !== "files").map(listed),
  }));
  server.setRequestHandler(sdk.CallToolRequestSchema, ({ params }, { signal }) => {
    const tool = tools.find(({ name }) => name === params.name);
    if (!tool) throw new sdk.McpError(sdk.ErrorCode.InvalidParams, `there is no tool ${JSON.stringify(params.name)}`);
    const run = (): Promise<Answer> => call(tool, params.arguments, AbortSignal.any([signal, stopping]));
    return calls.track(() => toResult(tool.changes === "files" ? inTurn(run) : run()));
  });

  const ended = Promise.withResolvers<void>();
  let lastError: Error | undefined;
  let fatal: Error | undefined;
  server.onerror = (error) => {
    lastError = error;
    options.warn(`a message was not understood: ${error.message.replace(/\s+/g, " ").slice(0, 200)}`);
  };
  server.onclose = () => {
    fatal = lastError;
    gone.abort();
  };
  output.on(
    "error",
    logging(() => gone.abort()),
  );
  input.once("end", ended.resolve).once("close", ended.resolve);
  stopping.addEventListener("abort", () => ended.resolve());
  try {
    if (stopping.aborted) return;
    await server.connect(new sdk.StdioServerTransport(input, output, { maxBufferSize: MESSAGE_BYTES }));
    await ended.promise;
    // The SDK starts a call, and sends its answer, a few promises later.
    await setImmediate();
    await calls.drain();
    await setImmediate();
    if (fatal) throw new FsError("EFBIG", `the connection was ended: ${fatal.message}`);
  } finally {
    await server.close();
    await shell.close();
  }
}

function listed({ name, description, inputSchema, changes }: Tool): ListedTool {
  const annotations = { readOnlyHint: changes === "nothing", openWorldHint: changes === "anything" };
  return { name, description, inputSchema, annotations };
}

/** A failure is an answer too, so that the model sees it. */
async function toResult(answer: Promise<Answer>): Promise<CallToolResult> {
  const { text, isError = false } = await answer.catch((error) => {
    logCaught(error);
    return {
      text: String(error?.message ?? error),
      isError: true,
    };
  });
  return { content: [{ type: "text", text }], isError };
}

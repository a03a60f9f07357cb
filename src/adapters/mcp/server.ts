import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import {
  type CallToolResult,
  type Tool as ListedTool,
  ProtocolError,
  ProtocolErrorCode,
  Server,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { logCaught } from "../../debug.ts";
import { InFlightCalls } from "../../in-flight-calls.ts";
import { WorkspaceShell, type WorkspaceShellOptions } from "../../shell/shell.ts";
import { withProgress } from "./progress.ts";
import type { Answer, Tool } from "./tool.ts";
import { Toolbox } from "./toolbox.ts";
import { LineTransport } from "./transport.ts";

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

/**
 * Serves the workspace until the input ends and all calls are answered, the client is gone, or `signal` aborts. Then it
 * stops the background processes that it has started, and commits their writes.
 */
export async function serveMcp(options: McpOptions): Promise<void> {
  const shell = new WorkspaceShell(options.shell);
  const toolbox = new Toolbox(options.shell.filesystem, shell, options.timeoutMs);
  const instructions = await toolbox.instructions();
  const transport = new LineTransport(options.input, options.output);
  const stopping = AbortSignal.any([options.signal, transport.broken]);
  const calls = new InFlightCalls();

  // Not the SDK's McpServer, which would check the arguments itself, and less helpfully.
  function createServer(): Server {
    const server = new Server(
      { name: "s3cfs", version: options.version },
      { capabilities: { tools: {} }, instructions },
    );
    server.setRequestHandler("tools/list", () => ({ tools: toolbox.offered.map(listed) }));
    server.setRequestHandler("tools/call", ({ params }, { mcpReq }) => {
      const tool = toolbox.find(params.name);
      if (!tool)
        throw new ProtocolError(ProtocolErrorCode.InvalidParams, `there is no tool ${JSON.stringify(params.name)}`);
      const signal = AbortSignal.any([mcpReq.signal, stopping]);
      return calls.track(() =>
        toResult(withProgress(mcpReq, (onOutput) => toolbox.call(tool, params.arguments, { signal, onOutput }))),
      );
    });
    return server;
  }

  if (stopping.aborted) return shell.close();
  // The client's first message tells it which version of the protocol to speak.
  const connection = serveStdio(createServer, {
    transport,
    onerror: ({ message }) =>
      options.warn(`a message was not understood: ${message.replace(/\s+/g, " ").slice(0, 200)}`),
  });
  try {
    await Promise.race([transport.ended, once(stopping, "abort")]);
    // The SDK starts a call, and sends its answer, a few promises later.
    await setImmediate();
    await calls.drain();
    await setImmediate();
    if (transport.overflow) throw transport.overflow;
  } finally {
    await connection.close();
    await shell.close();
  }
}

function listed({ name, description, inputSchema, changes }: Tool): ListedTool {
  const annotations = { readOnlyHint: changes === "nothing", openWorldHint: changes === "anything" };
  return { name, description, inputSchema, annotations };
}

/** A failure is an answer too, so that the model sees it. */
async function toResult(answer: Promise<Answer>): Promise<CallToolResult> {
  const {
    text,
    image,
    isError = false,
  } = await answer.catch((error): Answer => {
    logCaught(error);
    return { text: String(error?.message ?? error), isError: true };
  });
  return { content: [{ type: "text", text }, ...(image ? [{ type: "image" as const, ...image }] : [])], isError };
}

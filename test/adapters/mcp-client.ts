import { Client as Client2 } from "@modelcontextprotocol/client";
import { StdioClientTransport as Transport2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished } from "vitest";
import { packed } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";

const { bin } = await packed();
const INFO = { name: "test", version: "1" };

/** The SDK's clients: 1.x begins with `initialize`, and this 2.x speaks only the spec that has none. */
export const CLIENTS = {
  "1.x"(command) {
    const client = new Client1(INFO);
    const call = (params, options) => client.callTool(params, undefined, options);
    return { client, call, transport: new Transport1(command) };
  },
  "2.x"(command) {
    const client = new Client2(INFO, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
    const call = (params, options) => client.callTool(params, options);
    return { client, call, transport: new Transport2(command) };
  },
};

/** Starts the packed program as a client does. */
export async function connect(args: string[], { env = {}, sdk = "1.x" } = {}) {
  const command = { command: process.execPath, args: [bin, ...args], env: { ...process.env, ...env }, cwd: tempDir() };
  const { client, call, transport } = CLIENTS[sdk](command);
  const faults = [];
  // Called for any line on stdout that is not the protocol's.
  client.onerror = (error) => faults.push(error);
  await client.connect(transport);
  onTestFinished(async () => {
    await client.close();
    // A client that finds a notification and the answer in one read takes the answer first, and then complains.
    expect(faults.filter(({ message }) => !message.includes("progress notification for an unknown token"))).toEqual([]);
  });
  const answering = (isError: boolean) => async (name: string, args: object, options?: object) => {
    const result = await call({ name, arguments: { ...args } }, { timeout: 100_000, ...options });
    expect(result.isError, result.content[0].text).toBe(isError);
    return result.content[0].text as string;
  };
  const names = async () => (await client.listTools()).tools.map(({ name }) => name).join(" ");
  return { client, transport, names, ok: answering(false), fails: answering(true) };
}

/** A call as it is on the wire. */
export const message = (id: number, name: string, args: object, _meta?: object) =>
  `${JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: args, _meta } })}\n`;

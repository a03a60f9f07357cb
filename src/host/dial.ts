import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, fstatSync, mkdtempSync, openSync, rmSync, symlinkSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import type { Duplex, Readable } from "node:stream";
import { logCaught } from "../debug.ts";
import { FsError } from "../errors.ts";
import { pipedStream } from "./piped-stream.ts";
import type { SandboxAddress } from "./sandbox-record.ts";

const O_PATH = 0o10000000;
/** macOS takes no longer address. */
const ADDRESS_BYTES = 103;

export interface Dialed {
  /** It keeps no process from exiting. */
  stream: Duplex;
  /** After the stream's end: the last that its command line has said on stderr, unchecked. */
  complaint(): Promise<string>;
}

export async function dial(address: SandboxAddress, env: NodeJS.ProcessEnv): Promise<Dialed> {
  if ("enter" in address) return enter(address.enter, address.text, env);
  const stream = await (process.platform === "linux" ? connectHeld : connectByName)(address.socket);
  return { stream: stream.unref(), complaint: async () => "" };
}

/** Machine rule 1: a guest can put a link to any socket of the host in its place. */
async function connectHeld(path: string): Promise<Socket> {
  const held = openSync(path, O_PATH | constants.O_NOFOLLOW);
  try {
    if (!fstatSync(held).isSocket()) throw new FsError("EIO", "the sandbox's socket has been replaced");
    return await connectTo(`/proc/self/fd/${held}`);
  } finally {
    closeSync(held);
  }
}

async function connectByName(path: string): Promise<Socket> {
  if (Buffer.byteLength(path) <= ADDRESS_BYTES) return connectTo(path);
  const folder = mkdtempSync("/tmp/s3cfs-");
  try {
    symlinkSync(path, join(folder, "socket"));
    return await connectTo(join(folder, "socket"));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function connectTo(path: string): Promise<Socket> {
  const socket = connect(path).on("error", logCaught);
  await once(socket, "connect");
  return socket;
}

async function enter([program = "", ...args]: string[], text: boolean, env: NodeJS.ProcessEnv): Promise<Dialed> {
  const child = spawn(program, args, { env, cwd: "/", detached: true });
  await once(child, "spawn");
  child.on("error", logCaught).unref();
  const stream = pipedStream(child.stdout, child.stdin, text);
  const complaint = lastWords(child.stderr);
  // It ends with its input. An engine's client that is killed at once would leave its own state behind.
  stream.once("close", () => setTimeout(() => child.kill("SIGKILL"), 2000).unref());
  letGo(child.stdin, child.stdout, child.stderr);
  return { stream, complaint };
}

/** Keeps the end of what a pipe brings. The function waits a moment for the rest. */
export function lastWords(pipe: Readable): () => Promise<string> {
  let words = "";
  const ended = Promise.withResolvers<unknown>();
  pipe.on("error", logCaught).once("close", ended.resolve);
  pipe.on("data", (bytes: Buffer) => {
    words = (words + bytes.subarray(-4096).toString()).slice(-4096);
  });
  return async () => {
    const timer = setTimeout(ended.resolve, 1000);
    await ended.promise;
    clearTimeout(timer);
    return words.trim();
  };
}

/** So that a child's pipes do not keep this process from exiting. */
export function letGo(...pipes: object[]): void {
  // On Bun, a listener for data that was added in this turn would undo it.
  setImmediate(() => {
    for (const pipe of pipes) (pipe as { unref?(): void }).unref?.();
  });
}

import { execFile } from "node:child_process";
import { closeSync, constants, openSync, readSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { promisify } from "node:util";
import { logCaught } from "../debug.ts";
import { systemTool } from "./find-program.ts";

// FIFOs, unlike the socket pairs of child_process, can be opened again as /dev/stdout, and found again by another
// server. Only its reader's presence lets one be opened for writing, which proves a process alive without a pid.

const { O_RDONLY, O_WRONLY, O_RDWR, O_NONBLOCK } = constants;
const ENDS = {
  read: O_RDONLY | O_NONBLOCK,
  write: O_WRONLY | O_NONBLOCK,
  "child reads": O_RDONLY,
  "child writes": O_WRONLY,
  both: O_RDWR,
};

/** Bun's sockets cannot wrap a descriptor, and Node has nothing else that waits for one without a thread. */
declare const Bun:
  | {
      file(fd: number): {
        stream(): ReadableStream<Uint8Array>;
        writer(): { write(bytes: Uint8Array): unknown; flush(): unknown; end(): unknown };
      };
    }
  | undefined;

export async function makeFifos(paths: string[]): Promise<void> {
  await promisify(execFile)(systemTool("mkfifo"), ["-m", "600", ...paths], { env: {} });
}

/** Opens one end, whether or not the other is open. */
export function openFifo(path: string, end: keyof typeof ENDS): number {
  const both = openSync(path, O_RDWR);
  try {
    return openSync(path, ENDS[end]);
  } finally {
    closeSync(both);
  }
}

/** A descriptor to write to, if a process is reading. */
export function reachReader(path: string): number | undefined {
  return openIfThere(path, ENDS.write);
}

function openIfThere(path: string, flags: number): number | undefined {
  try {
    return openSync(path, flags);
  } catch (error) {
    logCaught(error);
    if (["ENXIO", "ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

export function hasReader(path: string): boolean {
  const fd = reachReader(path);
  if (fd !== undefined) closeSync(fd);
  return fd !== undefined;
}

/** A short line is written whole or not at all. False if nobody reads, or the reader is far behind. */
export function sendLine(fd: number, line: string): boolean {
  try {
    return writeSync(fd, `${line}\n`) > 0;
  } catch (error) {
    logCaught(error);
    return false;
  }
}

export function tellReader(path: string, line: string): boolean {
  const fd = reachReader(path);
  if (fd === undefined) return false;
  const wasSent = sendLine(fd, line);
  closeSync(fd);
  return wasSent;
}

/** Reads until `wanted` matches. Undefined once no writer is left, or at an abort. */
export async function listen(
  path: string,
  { wanted, signal }: { wanted?: RegExp; signal?: AbortSignal } = {},
): Promise<RegExpExecArray | undefined> {
  const fd = signal?.aborted ? undefined : openIfThere(path, ENDS.read);
  if (fd === undefined) return undefined;
  const reader = readFifo(fd);
  signal?.addEventListener("abort", reader.close);
  try {
    let text = "";
    for (let bytes = await reader.read(); bytes; bytes = await reader.read()) {
      text = text.slice(-100) + Buffer.from(bytes).toString("latin1");
      const match = wanted?.exec(text);
      if (match) return match;
    }
    return undefined;
  } finally {
    signal?.removeEventListener("abort", reader.close);
    reader.close();
  }
}

export interface FifoReader {
  /** Undefined once no writer is left, and after `close`. */
  read(): Promise<Uint8Array | undefined>;
  close(): void;
}

/** Takes over `fd`. It reads little ahead, so a slow caller slows the writer. */
export function readFifo(fd: number): FifoReader {
  let waiting: FifoReader | undefined;
  let closed = false;
  return {
    async read() {
      if (closed) return undefined;
      // No event tells of writers that had all gone before the FIFO was opened.
      if (!waiting) {
        try {
          const bytes = Buffer.allocUnsafe(4000);
          const count = readSync(fd, bytes);
          return count > 0 ? bytes.subarray(0, count) : undefined;
        } catch (error) {
          if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
          logCaught(error);
        }
        waiting = waitingReader(fd);
      }
      return waiting.read();
    },
    close() {
      if (closed) return;
      closed = true;
      if (waiting) waiting.close();
      else closeSync(fd);
    },
  };
}

function waitingReader(fd: number): FifoReader {
  if (typeof Bun !== "undefined") {
    const reader = Bun.file(fd).stream().getReader();
    return {
      read: () => reader.read().then(({ value }) => value, logCaught),
      close: () =>
        void reader
          .cancel()
          .catch(logCaught)
          .then(() => closeSync(fd)),
    };
  }
  const socket = new Socket({ fd, readable: true, writable: false });
  const chunks: AsyncIterator<Uint8Array> = socket[Symbol.asyncIterator]();
  return { read: () => chunks.next().then(({ value }) => value, logCaught), close: () => void socket.destroy() };
}

export interface FifoWriter {
  /** False once nobody reads, and after `close`. */
  write(bytes: Uint8Array): Promise<boolean>;
  close(): void;
}

/** Takes over `fd`. */
export function writeFifo(fd: number): FifoWriter {
  if (typeof Bun === "undefined") {
    const socket = new Socket({ fd, readable: false, writable: true }).on("error", logCaught);
    return {
      write: (bytes) => new Promise((resolve) => socket.write(bytes, (error) => resolve(!error))),
      close: () => void socket.destroy(),
    };
  }
  const sink = Bun.file(fd).writer();
  let closed = false;
  return {
    async write(bytes) {
      try {
        // In small parts, since what the sink has been given cannot be taken back.
        for (let at = 0; at < bytes.length && !closed; at += 65_536) {
          await sink.write(bytes.subarray(at, at + 65_536));
          await sink.flush();
        }
        return !closed;
      } catch (error) {
        logCaught(error);
        return false;
      }
    },
    close() {
      if (closed) return;
      closed = true;
      new Promise((resolve) => resolve(sink.end())).catch(logCaught);
      closeSync(fd);
    },
  };
}

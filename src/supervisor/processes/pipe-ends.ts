import { closeSync, readSync } from "node:fs";
import { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { logCaught } from "../../debug.ts";
import { systemCode } from "../../host/folder.ts";
import { type BunSink, bun } from "./bun.ts";

const PIECE_BYTES = 65_536;

/** It reads little ahead, so a slow caller slows the writer. */
export interface Reader {
  /** Undefined once no writer is left. Then it has closed itself. */
  read(): Promise<Uint8Array | undefined>;
  /** What a read that is waiting has not taken yet, for a runtime whose event loop may be slow to tell. */
  readNow?(): Uint8Array | undefined;
}

export interface Writer {
  /** Resolves when there is room. False once nobody reads, and after `close`. */
  write(bytes: Uint8Array): Promise<boolean>;
  close(): void;
}

/** Takes over `fd`. Bun's sockets cannot wrap a descriptor, and Node has nothing else that waits without a thread. */
export function pipeReader(fd: number): Reader {
  if (!bun) return streamReader(new Socket({ fd, readable: true, writable: false }));
  const reader = bun.file(fd).stream().getReader();
  let isClosed = false;
  return {
    async read() {
      const bytes = (await reader.read().catch(logCaught))?.value;
      if (bytes || isClosed) return bytes;
      isClosed = true;
      await reader.cancel().catch(logCaught);
      closeSync(fd);
      return undefined;
    },
    readNow() {
      if (isClosed) return undefined;
      try {
        const bytes = Buffer.allocUnsafe(PIECE_BYTES);
        const count = readSync(fd, bytes);
        return count > 0 ? bytes.subarray(0, count) : undefined;
      } catch (error) {
        if (systemCode(error) !== "EAGAIN") throw error;
        return logCaught(error);
      }
    },
  };
}

export function streamReader(stream: Readable): Reader {
  let wake: (() => void) | undefined;
  for (const event of ["readable", "end", "close"]) stream.on(event, () => wake?.());
  stream.on("error", logCaught);
  return {
    async read() {
      for (;;) {
        const bytes: Uint8Array | null = stream.read();
        if (bytes) return bytes;
        if (stream.readableEnded || stream.destroyed) return void stream.destroy();
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    },
  };
}

/** Takes over `fd`. Most commands get no input, so nothing is set up before the first write. */
export function pipeWriter(fd: number): Writer {
  let writer: Writer | undefined;
  let isClosed = false;
  return {
    async write(bytes) {
      if (isClosed) return false;
      writer ??= bun ? sinkWriter(bun.file(fd).writer(), fd) : streamWriter(new Socket({ fd, readable: false }));
      return writer.write(bytes);
    },
    close() {
      if (isClosed) return;
      isClosed = true;
      if (writer) writer.close();
      else closeSync(fd);
    },
  };
}

export function streamWriter(stream: Writable): Writer {
  stream.on("error", logCaught);
  return {
    write: (bytes) => new Promise((resolve) => stream.write(bytes, (error) => resolve(!error && !stream.destroyed))),
    close: () => void stream.destroy(),
  };
}

function sinkWriter(sink: BunSink, fd: number): Writer {
  let isClosed = false;
  let giveUp: (() => void) | undefined;
  const writeAll = async (bytes: Uint8Array): Promise<boolean> => {
    // In small parts, since what the sink has been given cannot be taken back.
    for (let at = 0; at < bytes.length && !isClosed; at += PIECE_BYTES) {
      await sink.write(bytes.subarray(at, at + PIECE_BYTES));
      await sink.flush();
    }
    return !isClosed;
  };
  return {
    write: (bytes) =>
      new Promise((resolve) => {
        giveUp = () => resolve(false);
        writeAll(bytes)
          .catch(logCaught)
          .then((isWritten) => resolve(isWritten ?? false));
      }),
    close() {
      isClosed = true;
      giveUp?.();
      new Promise((resolve) => resolve(sink.end())).catch(logCaught);
      closeSync(fd);
    },
  };
}

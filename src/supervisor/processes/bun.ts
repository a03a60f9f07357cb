// The little of Bun's own interface that a supervisor uses.

import type { Exit } from "../protocol/jobs.ts";

export interface BunSink {
  write(bytes: Uint8Array): unknown;
  flush(): unknown;
  end(): unknown;
}

export interface BunTerminal {
  write(bytes: Uint8Array): number;
  resize(columns: number, rows: number): void;
  close(): void;
}

interface BunSpawnOptions {
  cwd: string;
  env: Record<string, string>;
  stdio: (number | undefined)[];
  detached?: boolean;
  terminal?: {
    cols: number;
    rows: number;
    data(terminal: BunTerminal, bytes: Uint8Array): void;
    drain(): void;
    /** No process has the terminal open any more. */
    exit(): void;
  };
}

interface BunProcess {
  pid: number;
  terminal: BunTerminal;
  exited: Promise<number>;
  /** A number for a signal that has no name. */
  signalCode: string | number | null;
}

export interface BunRuntime {
  Terminal?: unknown;
  file(fd: number): { stream(): ReadableStream<Uint8Array>; writer(): BunSink };
  spawn(words: string[], options: BunSpawnOptions): BunProcess;
}

export const bun: BunRuntime | undefined = (globalThis as { Bun?: BunRuntime }).Bun;

export async function exitOf(child: BunProcess): Promise<Exit> {
  const exitCode = await child.exited;
  return child.signalCode ? { exitCode, signal: `${child.signalCode}`.replace(/^(?:SIG)?/, "SIG") } : { exitCode };
}

// The requests about processes. An observer may make those that are marked with a star.
//
//   run        StartArgs     → input as bytes, then its end     ← output, then a RunAnswer
//   spawn      SpawnArgs     → all input as bytes, then its end ← true, once it runs
//   living                   ← ids
//   openFiles                ← OpenFile[]
//   terminals                ← whether one can be made
//   ends                     ← the id of each job whose last process has gone, some time after its shell
//   stopAll    { spare }     → graces in ms, of which the shortest counts   ← true
// * stop       StopArgs      → the same                                     ← true
// * signal     { id, name }
// * ended      { id }        ← true
// * write      { id }        → bytes, then its end              ← true
// * endInput   { id }
// * resize     { id } and TerminalSize

export type Stream = "stdout" | "stderr";

/** The first byte of a message of output, and the first item of a line of a log. */
export const STREAM_NUMBERS: Record<Stream, number> = { stdout: 1, stderr: 2 };

/** It names a folder. */
export const JOB_ID: RegExp = /^[\w-]{1,100}$/;

export interface TerminalSize {
  columns: number;
  rows: number;
}

/** What a command sets for itself, and for all that it starts. */
export interface Rlimits {
  fileBytes?: number;
  processes?: number;
  /** The private memory of each process. */
  dataBytes?: number;
}

export interface StartArgs {
  id: string;
  /** Text for bash, or a program and its arguments. */
  command: string | string[];
  /** As the guest knows it. */
  cwd: string;
  env: Record<string, string>;
  rlimits: Rlimits;
  terminal?: TerminalSize;
  /** A command waits for this gate: see protocol/checkout/messages.ts. */
  gate?: string;
}

export interface SpawnArgs extends StartArgs {
  /** Its input stays open for `write`. */
  isPiped: boolean;
  timeoutMs?: number;
  /** What its stderr begins with. */
  notices: string;
}

export interface StopArgs {
  id: string;
  reason: "stop" | "abort";
}

export interface Exit {
  exitCode: number;
  signal?: string;
}

/** A `failure` says why it did not start. */
export type RunAnswer = Exit | { failure: string };

/** What state/processes/ID/exit.json holds. */
export interface ExitRecord extends Exit {
  timedOut?: boolean;
  /** It was told to end, so all that it started must. */
  stopped?: boolean;
}

// A spawned process's output is lines of JSON, `[1, text]` for stdout and `[2, text]` for stderr. A position counts bytes
// from the first line ever written. The lines lie in segments, each named `log-POSITION`, of which the last few are kept.

export const SPAWNED_FOLDER = "processes";
export const EXIT_FILE = "exit.json";
/** Stands in a log, as stderr, for what is missing from it. */
export const DROPPED_TEXT = "[Earlier output was dropped]\n";

import type { Exit, Stream, TerminalSize } from "../protocol/jobs.ts";
import type { Writer } from "./pipe-ends.ts";

/** A promise makes the guest wait. It never rejects. */
export type OnOutput = (stream: Stream, bytes: Uint8Array) => void | Promise<void>;

/** The first process of a job. */
export interface Child {
  /** It has exited. */
  exited: Promise<Exit>;
  /** So it has, and all its output up to then has been passed on. */
  drained: Promise<unknown>;
  /** On a terminal, a close gives the end of input, and leaves the terminal open. */
  input: Writer;
  /** Only with a terminal. */
  resize?(size: TerminalSize): void | Promise<void>;
  /** Only where a helper stands between: kills that. Such a child's exit tells no signal from an exit code. */
  killHelper?(): void;
}

/** What is to be started, and where. */
export interface Launch {
  words: string[];
  cwd: string;
  env: Record<string, string>;
  /** Its descriptors from 3 on. */
  descriptors: number[];
  onOutput: OnOutput;
  /** To be called as soon as its session is known. Returns what is to be called at its exit. */
  claimSession(leader: number): () => void;
}

const END_OF_INPUT = 4;

/** A terminal's input ends with Ctrl-D at the start of a line. Elsewhere that only hands the line over. */
export function terminalInput(write: Writer["write"]): Writer {
  let isAtLineStart = true;
  let isClosed = false;
  return {
    write(bytes) {
      if (bytes.length > 0) isAtLineStart = [10, 13, END_OF_INPUT].includes(bytes.at(-1) as number);
      return write(bytes);
    },
    close() {
      if (!isClosed) void write(new Uint8Array(isAtLineStart ? 1 : 2).fill(END_OF_INPUT));
      isClosed = true;
    },
  };
}

// The AI SDK's shapes, restated so that nothing here needs it installed. A test compares them with its own.

export interface PathOptions {
  path: string;
  abortSignal?: AbortSignal;
}

export interface ReadTextOptions extends PathOptions {
  encoding?: string;
  /** Counted from 1, and inclusive. */
  startLine?: number;
  endLine?: number;
}

export interface SessionFiles {
  readFile(options: PathOptions): Promise<ReadableStream<Uint8Array> | null>;
  readBinaryFile(options: PathOptions): Promise<Uint8Array | null>;
  readTextFile(options: ReadTextOptions): Promise<string | null>;
  writeFile(options: PathOptions & { content: ReadableStream<Uint8Array> }): Promise<void>;
  writeBinaryFile(options: PathOptions & { content: Uint8Array }): Promise<void>;
  writeTextFile(options: PathOptions & { content: string; encoding?: string }): Promise<void>;
  stat(options: PathOptions): Promise<{ type: "file" | "directory"; size: number } | null>;
  listDirectory(options: PathOptions): Promise<{ name: string; type: "file" | "directory" | "symlink" }[] | null>;
  deleteFile(options: PathOptions): Promise<boolean>;
}

export interface CommandOptions {
  command: string;
  workingDirectory?: string;
  env?: Record<string, string>;
  abortSignal?: AbortSignal;
}

export interface SessionProcess {
  /** For `shell.getProcess`. */
  readonly id: string;
  readonly stdout: ReadableStream<Uint8Array>;
  readonly stderr: ReadableStream<Uint8Array>;
  wait(): Promise<{ exitCode: number }>;
  kill(): Promise<void>;
}

export interface WritableSessionProcess extends SessionProcess {
  /** Its close, or its abort, is the end of the process's input. */
  readonly stdin: WritableStream<Uint8Array>;
  /** Of one that was spawned with `tty`. */
  resize(cols: number, rows: number): Promise<void>;
}

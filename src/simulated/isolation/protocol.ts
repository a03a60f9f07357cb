import { deserialize, serialize } from "node:v8";
import type { BashOptions, ExecResult, IFileSystem, JavaScriptConfig, ResolvedCommandContext } from "just-bash";
import { FsError, type FsErrorCode } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { Exit, Stream } from "../../provider/contract.ts";
import type { SearchRequest, SearchResult } from "../../search/run-command.ts";
import { METHODS, type Vfs } from "../../vfs/vfs.ts";
import type { Listing } from "../../workspace/index.ts";
import type { Script } from "../interpreter.ts";
import { CommandStopped } from "../stopped.ts";

// The server sends an interpreter one `Task`. From then on the interpreter calls, and the server only replies.
// The exception is a function of `bashOptions`: while one runs, the server sends `RemoteMessage`s on a pipe of their own.

/** The interpreter's descriptors. Its standard streams are left to what it loads. */
export const FROM_SERVER = 3;
export const TO_SERVER = 4;
export const FROM_FUNCTIONS = 5;
/** What the watchdog writes on stderr before it kills its own process. */
export const OVER_MEMORY = "s3cfs: over the memory limit";
/** Large files and output cross in parts of this size, so that none holds up the server's event loop. */
export const PART_BYTES: number = MiB;

export interface Task {
  script: Script;
  /** Without its functions. */
  bashOptions: BashOptions;
  /** `lent` is a packed `LentFunctions`. */
  functions: { lent: Packed; listeners: Listener[] } | undefined;
  modules: string[];
  memoryBytes: number;
  timeoutMs: number;
  hasScratch: boolean;
  readOnly: string[];
  /** No quota or read-only mount could refuse a write. */
  writesSucceed: boolean;
}

/** A value as it crosses the pipe. A function or a signal stays where it is, and goes by its id. */
export type Packed =
  | (string | number | bigint | boolean | null | undefined)
  | ["list", Packed[]]
  | ["record", [string, Packed][]]
  | ["bytes", Uint8Array]
  | ["date", number]
  | ["headers", [string, string][]]
  | ["function", id: number]
  | ["signal", id: number, isAborted: boolean];

/** An error that comes back to the side that threw it is the same object again, since just-bash goes by its class. */
export type Thrown =
  | ["coded", SentError]
  | ["mine", id: number, name: string, message: string, code: string | undefined]
  | ["yours", id: number];

export type RemoteMessage =
  | ["call", id: number, target: number, args: Packed]
  | ["return", id: number, value: Packed]
  | ["throw", id: number, error: Thrown]
  | ["abort", signal: number];

/** The functions of `bashOptions` that just-bash calls without awaiting them, by their last names. */
export type Listener = "info" | "debug" | "trace" | "hit" | "onViolation";

/** Those that it awaits. */
export interface LentFunctions extends Pick<BashOptions, "fetch" | "sleep">, Pick<JavaScriptConfig, "invokeTool"> {
  commands: { name: string; trusted: boolean; execute(args: string[], context: SentContext): Promise<ExecResult> }[];
  /** Runs what the commands have given to `registerCleanup`. */
  cleanUp(): Promise<void>;
}

/** What the server makes a custom command's `ctx` of. */
export interface SentContext {
  /** Those that it hands on as they are. */
  members: Pick<ResolvedCommandContext, "cwd" | "limits" | "signal" | "exportedEnv" | "exec" | "fetch" | "sleep">;
  fs: Required<IFileSystem>;
  /** A long one is the last `length` characters of the latest `long`. */
  stdin: string | { length: number; long?: string };
  env: [string, string][];
  descriptors: [number, string][];
  /** These two are joined by NULs. */
  commands: string;
  systemPaths: string;
  remainingMs: number;
  remainingLiveBytes: number;
  origCommand: ResolvedCommandContext["origCommand"];
  assignShellVariable(name: string, value: string, subscript?: string): Promise<void>;
  variables(): Promise<[string, string][]>;
  /** Without a value, these delete. */
  setVariable(name: string, value?: string): void;
  setDescriptor(descriptor: number, value?: string): void;
  charge(charges: Charges): Promise<void>;
  wantCleanUp(): void;
}

/** What custom commands have used of a script's budget. */
export interface Charges {
  work: number;
  input: number;
  exceeded?: { kind: string; maximum: number; site: string };
}

/** The trees that the server holds for an interpreter. */
export type TreeName = "workspace" | "scratch";
/** The methods of those that an interpreter may call. Their arguments and results are plain data. */
export type RemoteMethod = Exclude<keyof Vfs, "stored">;
export const REMOTE_METHODS = [
  "allPaths",
  ...Object.keys(METHODS).filter((name) => name !== "stored"),
] as RemoteMethod[];

/** For each name of a `peek`: mode, size, mtime, inode, links (0 if it is gone), and whether its bytes follow. */
export const PEEK_FIELDS = 6;

/** Calls for which the interpreter waits. */
export interface Questions {
  files(tree: TreeName, method: RemoteMethod, ...args: unknown[]): unknown;
  /** The bytes of a small file, or the size of a large one, whose parts `readMore` then gives. */
  read(path: string, maxBytes?: number): Uint8Array | number;
  readMore(): Uint8Array | undefined;
  list(folder: string, budget: number, deep: boolean): Listing[];
  /** The fields as doubles, then the bytes. `names` are joined by slashes. */
  peek(folder: string, names: string, maxBytes: number): Uint8Array;
  search(request: SearchRequest): SearchResult;
  /** Waits until no other command of the mount runs `sqlite3`. */
  takeTurn(): void;
  /** Asked for the flags of its reply. */
  poll(): void;
  /** Calls a listener, and gives what it threw. */
  tell(listener: Listener, args: unknown[]): SentError | undefined;
}

/** Calls that get no reply. They are carried out in order with the questions. */
export interface Orders {
  imply(folders: string[]): void;
  /** A write that the interpreter knows to be sound. If it fails all the same, the command stops with 74. */
  write(method: "writeFile" | "appendFile", path: string, data: Uint8Array): void;
  /** Starts to fetch files that are about to be read one by one. */
  prefetch(paths: string[]): void;
  endTurn(): void;
  relay(message: RemoteMessage): void;
}

/** Calls that get no reply, and never wait behind a file. */
export interface Reports {
  ready(refusal?: SentError): void;
  output(stream: Stream, bytes: Uint8Array): void;
  failed(failure: SentError, stops: boolean): void;
  done(outcome: Outcome): void;
}

export type Outcome = ({ exit: Exit } | { rejection: SentError }) & { reusable: boolean };

export type Call = [kind: "question" | "order" | "report", name: string, ...args: unknown[]];
/** What someone may have changed since the last reply. After `entries`, each folder still has its path and its mode. */
export type Changed = "nothing" | "entries" | "folders";
export type Reply = [changed: Changed, stopped: boolean, error: SentError | undefined, value?: unknown];

export type SentError = {
  code?: FsErrorCode | CommandStopped["code"];
  reason: string;
  cure?: string;
  path?: string;
  cause?: string;
};

export function packError(error: unknown): SentError {
  if (error instanceof CommandStopped) return { code: error.code, reason: error.message };
  if (!(error instanceof FsError)) return { reason: String((error as Error)?.message ?? error) };
  const { code, reason, cure, path, cause } = error;
  return { code, reason, cure, path, cause: (cause as Error | undefined)?.message };
}

export function unpackError({ code, reason, cure, path, cause }: SentError): Error {
  if (code === "ECANCELED") return new CommandStopped();
  return code ? new FsError(code, reason, { cure, path, cause: cause && new Error(cause) }) : new Error(reason);
}

export const HEADER_BYTES = 9;
const FLAT_TYPES = ["string", "boolean", "undefined"];
const NO_BYTES = 0xffff_ffff;

/** A message is a list. If its last item is bytes, they follow as they are, so that neither side copies them. */
export function encode(message: unknown[]): Uint8Array[] {
  const last = message.at(-1);
  const bytes = last instanceof Uint8Array ? last : undefined;
  const items = bytes ? message.slice(0, -1) : message;
  // Most messages are flat, and JSON is the quicker way.
  const isFlat = items.every((item) => FLAT_TYPES.includes(typeof item) || Number.isFinite(item));
  const encoded = isFlat ? Buffer.from(JSON.stringify(items)) : serialize(items);
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUInt32LE(encoded.length, 0);
  header.writeUInt32LE(bytes?.length ?? NO_BYTES, 4);
  header.writeUInt8(isFlat ? 1 : 0, 8);
  if (bytes && bytes.length > 4096) return [Buffer.concat([header, encoded]), bytes];
  return [Buffer.concat(bytes ? [header, encoded, bytes] : [header, encoded])];
}

export function bodyLength(header: Buffer): number {
  const bytes = header.readUInt32LE(4);
  return header.readUInt32LE(0) + (bytes === NO_BYTES ? 0 : bytes);
}

export function decode(header: Buffer, body: Buffer): unknown[] {
  const end = header.readUInt32LE(0);
  const message: unknown[] = header[8]
    ? JSON.parse(body.toString("utf8", 0, end)).map((item: unknown) => item ?? undefined)
    : deserialize(body.subarray(0, end));
  if (header.readUInt32LE(4) !== NO_BYTES) message.push(body.subarray(end));
  return message;
}

/** Copies each chunk into its message as it comes, so that a large one costs no long copy at its end. */
export function messageReader(onMessage: (message: unknown[]) => void): (chunk: Buffer) => void {
  const header = Buffer.alloc(HEADER_BYTES);
  let target = header;
  let filled = 0;
  return (chunk) => {
    for (let at = 0; at < chunk.length; ) {
      const copied = chunk.copy(target, filled, at);
      at += copied;
      filled += copied;
      if (filled < target.length) return;
      const body = target === header ? undefined : target;
      target = body ? header : Buffer.allocUnsafe(bodyLength(header));
      filled = 0;
      if (body) onMessage(decode(header, body));
    }
  };
}

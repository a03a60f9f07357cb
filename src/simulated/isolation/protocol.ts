import { deserialize, serialize } from "node:v8";
import type { BashOptions } from "just-bash";
import { FsError, type FsErrorCode } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { Exit, Stream } from "../../provider/contract.ts";
import type { SearchRequest, SearchResult } from "../../search/run-command.ts";
import { METHODS, type Vfs } from "../../vfs/vfs.ts";
import type { Listing } from "../../workspace/index.ts";
import type { Script } from "../interpreter.ts";

// The server sends an interpreter one `Task`. From then on the interpreter calls, and the server only replies.

/** The interpreter's descriptors. Its standard streams are left to what it loads. */
export const FROM_SERVER = 3;
export const TO_SERVER = 4;
/** What the watchdog writes on stderr before it kills its own process. */
export const OVER_MEMORY = "s3cfs: over the memory limit";
/** Large files and output cross in parts of this size, so that none holds up the server's event loop. */
export const PART_BYTES: number = MiB;

export interface Task {
  script: Script;
  bashOptions: BashOptions;
  modules: string[];
  memoryBytes: number;
  timeoutMs: number;
  hasScratch: boolean;
  /** No quota or read-only mount could refuse a write. */
  writesSucceed: boolean;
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
}

/** Calls that get no reply. They are carried out in order with the questions. */
export interface Orders {
  imply(folders: string[]): void;
  /** A write that the interpreter knows to be sound. If it fails all the same, the command stops with 74. */
  write(method: "writeFile" | "appendFile", path: string, data: Uint8Array): void;
  /** Starts to fetch files that are about to be read one by one. */
  prefetch(paths: string[]): void;
  endTurn(): void;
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
/** `changed`: someone may have changed the tree since the last reply. */
export type Reply = [changed: boolean, stopped: boolean, error: SentError | undefined, value?: unknown];

export type SentError = { code?: FsErrorCode; reason: string; cure?: string; path?: string; cause?: string };

export function packError(error: unknown): SentError {
  if (!(error instanceof FsError)) return { reason: String((error as Error)?.message ?? error) };
  const { code, reason, cure, path, cause } = error;
  return { code, reason, cure, path, cause: (cause as Error | undefined)?.message };
}

export function unpackError({ code, reason, cure, path, cause }: SentError): Error {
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

import { logCaught } from "../../debug.ts";
import { LIMITS, MiB } from "../../limits.ts";
import type { SearchRequest, SearchResult } from "../../search/run-command.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import type { Vfs } from "../../vfs/vfs.ts";
import { type Listing, type S3CachedFs, workspaceOf } from "../../workspace/index.ts";
import type { Surroundings } from "../interpreter.ts";
import {
  type Listener,
  type Orders,
  PART_BYTES,
  PEEK_FIELDS,
  type Questions,
  REMOTE_METHODS,
  type RemoteMessage,
  type RemoteMethod,
  type SentError,
  type TreeName,
} from "./protocol.ts";
import { RangesAhead } from "./ranges-ahead.ts";
import type { ServerFunctions } from "./server-functions.ts";

type Served<T> = {
  [Name in keyof T]: T[Name] extends (...args: infer A) => infer R ? (...args: A) => R | Promise<R> : never;
};

const WHOLE_BYTES = 4 * MiB;
const PREFETCHED_FILES = 256;

/** What the server does for the calls of one isolated command. */
export class FileServer implements Served<Questions & Orders> {
  readonly #fs: S3CachedFs;
  readonly #surroundings: Surroundings;
  readonly #functions: ServerFunctions | undefined;
  readonly #ranges = new RangesAhead({
    readRange: (path, start, end) => this.#surroundings.workspace.readRange(path, start, end),
    versionOf: async (path) =>
      (await this.#isStoredAlone(path)) ? (await workspaceOf(this.#fs).search.open(path))?.extents.join() : undefined,
  });
  #reading: ReadableStreamDefaultReader<Uint8Array> | undefined;
  #turn: PromiseWithResolvers<void> | undefined;

  constructor(fs: S3CachedFs, surroundings: Surroundings, functions: ServerFunctions | undefined) {
    this.#functions = functions;
    this.#fs = fs;
    this.#surroundings = surroundings;
  }

  files(tree: TreeName, method: RemoteMethod, ...args: unknown[]): unknown {
    if (!REMOTE_METHODS.includes(method)) throw new Error(`a tree has no method ${method}`);
    if (tree === "workspace" && method === "readRange") return Reflect.apply(this.#ranges.read, this.#ranges, args);
    const files = this.#surroundings[tree] as Vfs;
    return Reflect.apply(files[method], files, args);
  }

  async read(path: string, maxBytes?: number): Promise<Uint8Array | number> {
    const size = (await this.#isStoredAlone(path)) ? ((await unlessPathError(this.#fs.stat(path)))?.size ?? 0) : 0;
    if (size <= WHOLE_BYTES || size > (maxBytes ?? LIMITS.readFileBytes))
      return this.#surroundings.workspace.readFile(path, maxBytes);
    // The range keeps a file that has grown meanwhile within the size that was told.
    this.#reading = this.#fs.readStream(path, { end: size - 1 }).getReader();
    return size;
  }

  async readMore(): Promise<Uint8Array | undefined> {
    const parts: Uint8Array[] = [];
    for (let length = 0; length < PART_BYTES; ) {
      const { value } = (await this.#reading?.read()) ?? {};
      if (!value) break;
      parts.push(value);
      length += value.length;
    }
    return parts.length > 0 ? Buffer.concat(parts) : undefined;
  }

  async list(folder: string, budget: number, deep: boolean): Promise<Listing[]> {
    return (await this.#isStoredAlone(folder)) ? workspaceOf(this.#fs).listAhead(folder, budget, deep) : [];
  }

  async peek(folder: string, names: string, maxBytes: number): Promise<Uint8Array> {
    const entries = await workspaceOf(this.#fs).peekAhead(folder, names.split("/"), maxBytes);
    const fields = new Float64Array(entries.length * PEEK_FIELDS);
    const reply: Uint8Array[] = [new Uint8Array(fields.buffer)];
    entries.forEach(({ inode, parts }, index) => {
      if (inode)
        fields.set([inode.mode, inode.size, inode.mtime, inode.ino, inode.nlink, parts ? 1 : 0], index * PEEK_FIELDS);
      reply.push(...(parts ?? []));
    });
    return Buffer.concat(reply);
  }

  search(request: SearchRequest): Promise<SearchResult> {
    return this.#surroundings.search(request);
  }

  prefetch(paths: string[]): void {
    const fetch = async (path: string): Promise<unknown> =>
      (await this.#fs.stat(path)).size <= PART_BYTES && this.#fs.readFile(path);
    // The read that follows meets any failure again.
    for (const path of paths.slice(0, PREFETCHED_FILES)) fetch(path).catch(logCaught);
  }

  imply(folders: string[]): void {
    for (const folder of folders) this.#surroundings.imply(folder);
  }

  write(method: "writeFile" | "appendFile", path: string, data: Uint8Array): Promise<void> {
    return this.#surroundings.workspace[method](path, data);
  }

  takeTurn(): Promise<void> {
    const turn = Promise.withResolvers<void>();
    this.#turn = turn;
    return new Promise((taken) =>
      this.#surroundings.inTurn(() => {
        taken();
        return turn.promise;
      }),
    );
  }

  endTurn(): void {
    this.#turn?.resolve();
  }

  poll(): void {}

  tell(listener: Listener, args: unknown[]): SentError | undefined {
    return this.#functions?.tell(listener, args);
  }

  relay(message: RemoteMessage): void {
    this.#functions?.receive(message);
  }

  close(): void {
    this.endTurn();
    this.#reading?.cancel().catch(logCaught);
  }

  async #isStoredAlone(path: string): Promise<boolean> {
    return (await this.#surroundings.workspace.stored(path)) !== undefined;
  }
}

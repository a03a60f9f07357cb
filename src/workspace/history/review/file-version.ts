import { createHash } from "node:crypto";
import { streamContents } from "../../io/read-stream.ts";
import { Contents } from "../../io/reading.ts";
import type { HandleBackend } from "../../mount/backend.ts";
import type { Stat } from "../../types.ts";
import { revisionOf } from "../sides.ts";
import { bytesOf, type Version } from "../version.ts";

/** What a path held at a revision, or would hold after a merge. Its bytes are read on demand, while the mount is open. */
export class FileVersion {
  readonly type: Stat["type"];
  readonly size: number;
  readonly mode: number;
  /** Of a symlink. */
  readonly target: string;
  readonly #version: Version;
  readonly #backend: HandleBackend;

  constructor(backend: HandleBackend, version: Version) {
    ({ type: this.type, size: this.size, mode: this.mode, target: this.target } = version);
    this.#version = version;
    this.#backend = backend;
  }

  /** Where the same bytes can be read again. A text that a merge has joined is nowhere yet. */
  get origin(): { path: string; revision: number; isOurs: boolean } | undefined {
    const { data, side } = this.#version;
    if (!side || !(data instanceof Contents)) return undefined;
    return { path: data.path, revision: revisionOf(side), isOurs: side.log === this.#backend.current()?.log };
  }

  /** Of a stored file. It differs if the bytes do. */
  get fingerprint(): string {
    const { data, side, hashes, mtime } = this.#version;
    const facts = [side?.replica.head.workspace, (data as Contents).extents, hashes, mtime];
    return createHash("sha256").update(JSON.stringify(facts)).digest("base64url");
  }

  /** Its first `count` bytes, or all if it has fewer. */
  async head(count: number): Promise<Uint8Array> {
    const { data } = this.#version;
    if (data instanceof Contents && count < this.size) return data.slice(0, count).all();
    return (await bytesOf(this.#version)).subarray(0, count);
  }

  /** Of a stored file. `end` is exclusive. */
  stream(start: number, end: number): ReadableStream<Uint8Array> {
    return streamContents(this.#backend, () => (this.#version.data as Contents).slice(start, end));
  }
}

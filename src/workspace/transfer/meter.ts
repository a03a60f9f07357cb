import { Callback } from "../../callback.ts";
import type { TransferOptions, TransferProgress, TransferResult } from "./types.ts";

/** Counts what has been dealt with and reports it. Every step passes through here, so it is also where an abort strikes. */
export class Meter {
  readonly #options: TransferOptions;
  readonly #onProgress: Callback<TransferProgress>;
  readonly #progress: TransferProgress = { files: 0, bytes: 0, totalFiles: 0, totalBytes: 0 };

  /** Given what is to be dealt with, or its totals. */
  constructor(entries: { type: string; size?: number }[] | TransferResult, options: TransferOptions) {
    this.#options = options;
    this.#onProgress = new Callback(options.onProgress);
    if (!Array.isArray(entries))
      Object.assign(this.#progress, { totalFiles: entries.files, totalBytes: entries.bytes });
    for (const { type, size = 0 } of Array.isArray(entries) ? entries : []) {
      if (type !== "directory") this.#progress.totalFiles++;
      if (type === "file" || type === "reference") this.#progress.totalBytes += size;
    }
    this.advance(0, 0);
  }

  get result(): TransferResult {
    return { files: this.#progress.files, bytes: this.#progress.bytes };
  }

  advance(files: number, bytes: number): void {
    this.#progress.files += files;
    this.#progress.bytes += bytes;
    this.#onProgress.call({ ...this.#progress });
    this.#onProgress.throwIfFailed();
    this.#options.signal?.throwIfAborted();
  }

  /** What is left has turned out to need no work. */
  finish(): void {
    const { files, bytes, totalFiles, totalBytes } = this.#progress;
    if (files < totalFiles || bytes < totalBytes) this.advance(totalFiles - files, totalBytes - bytes);
  }

  /** Waits for an async `onProgress`, and rejects if that has. */
  reported(): Promise<void> {
    return this.#onProgress.finished();
  }

  /** For bytes that turned out to be no file's contents. */
  discount(bytes: number): void {
    this.#progress.totalBytes -= bytes;
  }

  /** Counts a file's bytes as they pass. */
  async *counted(body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of body) {
      this.advance(0, chunk.length);
      yield chunk;
    }
  }
}

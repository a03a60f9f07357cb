import { FsError } from "../../errors.ts";
import { MiB } from "../../limits.ts";

const GATHERED_BYTES = 64 * MiB;

/** A pipe to an interpreter that needs all of its input before it starts. */
export class GatheredInput {
  overflow: FsError | undefined;
  /** Undefined once it takes no more. */
  #open: { pieces: Uint8Array[]; whole: PromiseWithResolvers<Uint8Array> } | undefined;
  #length = 0;

  /** Resolves at `end`. Rejects if there was too much, so that the command never runs on a part of its input. */
  open(): Promise<Uint8Array> {
    this.#open = { pieces: [], whole: Promise.withResolvers() };
    return this.#open.whole.promise;
  }

  write(bytes: Uint8Array): void {
    if (!this.#open) throw new FsError("EBADF", "the process's stdin has been closed");
    this.#open.pieces.push(bytes);
    this.#length += bytes.length;
    if (this.#length <= GATHERED_BYTES) return;
    const reason = `just-bash gathers at most ${GATHERED_BYTES / MiB} MiB of input, and the command was not started`;
    this.overflow = new FsError("EFBIG", reason, { cure: "redirect its input from a file" });
    this.#open.whole.reject(this.overflow);
    this.discard();
    throw this.overflow;
  }

  end(): void {
    this.#open?.whole.resolve(Buffer.concat(this.#open.pieces));
    this.discard();
  }

  discard(): void {
    this.#open = undefined;
  }
}

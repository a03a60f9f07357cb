import { StringDecoder } from "node:string_decoder";
import { setImmediate } from "node:timers/promises";
import { Callback } from "../callback.ts";
import { MiB } from "../limits.ts";
import type { Stream } from "../provider/contract.ts";
import type { OutputChunk } from "../provider/processes.ts";
import { countLines, type Output } from "./cut-output.ts";
import type { RunOptions } from "./options.ts";

/** A stream that has more than this, and goes on, stops its command. */
export const OUTPUT_BYTES: number = 256 * MiB;

const TURN_BYTES = 8 * MiB;

/** What one command prints: kept as text, and passed on as it comes. */
export class CommandOutput {
  stdout = "";
  stderr = "";
  readonly onOutput: Callback<OutputChunk>;
  readonly #options: RunOptions;
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  /** Only where there are limits: what lets a large output be cut and kept without one long pass over it. */
  readonly #parts: Record<Stream, string[]> = { stdout: [], stderr: [] };
  #bytes = 0;
  #lineEnds = 0;
  readonly #stdoutParts: Uint8Array[] = [];

  constructor(options: RunOptions) {
    this.#options = options;
    this.onOutput = new Callback(options.onOutput);
  }

  get stdoutBytes(): Uint8Array {
    return Buffer.concat(this.#stdoutParts);
  }

  write(stream: Stream, data: string | Uint8Array): void | Promise<void> {
    const { sink, binary, output } = this.#options;
    const bytes = (): Uint8Array => (typeof data === "string" ? Buffer.from(data) : data);
    if (sink) return sink(stream, bytes());
    if (binary && stream === "stdout") this.#stdoutParts.push(bytes());
    const decoder = this.#decoders[stream];
    const text = typeof data === "string" ? decoder.end() + data : decoder.write(data);
    this[stream] += text;
    if (text !== "" && (output?.maxBytes ?? output?.maxLines) !== undefined) {
      this.#parts[stream].push(text);
      this.#bytes += Buffer.byteLength(text);
      this.#lineEnds += countLines(text) - (text.endsWith("\n") ? 0 : 1);
    }
    this.tell({ stream, text });
  }

  /** Of `whole()`. */
  get totals(): { bytes: number; lines: number } {
    const parts = this.#wholeParts();
    const joints = parts.length - this.#parts.stdout.length - this.#parts.stderr.length;
    return { bytes: this.#bytes + joints, lines: this.#lineEnds + joints + (parts.at(-1)?.endsWith("\n") ? 0 : 1) };
  }

  /** stdout, and then stderr from a line of its own. */
  async whole(): Promise<Uint8Array> {
    const whole = Buffer.allocUnsafe(this.totals.bytes);
    let at = 0;
    let turnAt = TURN_BYTES;
    for (const part of this.#wholeParts()) {
      at += whole.write(part, at);
      if (at > turnAt) turnAt = await setImmediate(at + TURN_BYTES);
    }
    return whole;
  }

  /** The ends of both streams: all of each, or more than `length` of it. */
  tails(length = Infinity): Output {
    const tail = (parts: string[]): string => {
      let start = parts.length;
      for (let taken = 0; start > 0 && taken <= length + 1; ) taken += parts[--start]?.length ?? 0;
      return parts.slice(start).join("");
    };
    return { stdout: tail(this.#parts.stdout), stderr: tail(this.#parts.stderr) };
  }

  /** Takes in a character that was cut short. */
  end(): void {
    if (!this.#options.sink) for (const stream of ["stdout", "stderr"] as const) this.write(stream, "");
  }

  tell(chunk: OutputChunk): void {
    if (chunk.text !== "") this.onOutput.call(chunk);
  }

  #wholeParts(): string[] {
    const { stdout, stderr } = this.#parts;
    return stdout.concat(stderr.length > 0 && stdout.at(-1)?.endsWith("\n") === false ? ["\n"] : [], stderr);
  }
}

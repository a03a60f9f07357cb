import { MiB } from "../../../limits.ts";
import { type Bytes, fromBuffer } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Characters } from "./characters.ts";
import { findSeparator } from "./splitters.ts";

/** Takes the next record from what a reader holds. Undefined if its end is not there yet. */
export type RecordEnd = (reader: Reader) => Bytes | undefined;

/** A file or a command's output, as records. */
export class Reader {
  /** What has been read. The part before `at` is used up. */
  text: Bytes = "";
  at = 0;
  /** Nothing follows `text`. */
  isComplete = false;
  /** RT: what ended the last record. */
  terminator: Bytes = "";
  readonly #chunks: AsyncIterator<Buffer> | Iterator<Buffer>;
  readonly #longest: number;

  constructor(chunks: AsyncIterator<Buffer> | Iterator<Buffer>, longestRecord: number) {
    this.#chunks = chunks;
    this.#longest = longestRecord;
  }

  /** Undefined at the end, or if `fill` must come first. */
  next(end: RecordEnd): Bytes | undefined {
    const record = end(this);
    if (record !== undefined || !this.isComplete || this.at === this.text.length) return record;
    return this.take(this.text.length, "");
  }

  take(end: number, terminator: Bytes): Bytes {
    const record = this.text.slice(this.at, end);
    this.at = end + terminator.length;
    this.terminator = terminator;
    return record;
  }

  /** A long record is searched anew after each fill, so each at least doubles it. */
  async fill(): Promise<void> {
    const parts = [this.text.slice(this.at)];
    const held = this.text.length - this.at;
    if (held > this.#longest) throw new RangeError(`record size limit exceeded (${this.#longest} bytes)`);
    for (let wanted = held < MiB ? 1 : Math.min(held, this.#longest - held + 1); wanted > 0 && !this.isComplete; ) {
      const { value, done } = await this.#chunks.next();
      if (done) this.isComplete = true;
      else {
        parts.push(fromBuffer(value));
        wanted -= value.length;
      }
    }
    this.text = parts.join("");
    this.at = 0;
  }

  async close(): Promise<void> {
    await this.#chunks.return?.();
  }
}

export function atText(separator: Bytes): RecordEnd {
  return (reader) => {
    const end = reader.text.indexOf(separator, reader.at);
    return end < 0 ? undefined : reader.take(end, separator);
  };
}

/** A match this near the end of what has been read might grow with what follows. */
const LOOKAHEAD = 256;

export function atRegex(regex: ByteRegex, characters: Characters): RecordEnd {
  return (reader) => {
    const { text, at, isComplete } = reader;
    const [start = -1, end = -1] = findSeparator(regex, text, at, characters) ?? [];
    if (start < 0 || (!isComplete && end + LOOKAHEAD > text.length)) return undefined;
    return reader.take(start, text.slice(start, end));
  };
}

export const atBlankLines: RecordEnd = (reader) => {
  const { text, isComplete } = reader;
  while (text[reader.at] === "\n") reader.at++;
  const start = text.indexOf("\n\n", reader.at);
  if (start < 0)
    return isComplete && reader.at < text.length && text.endsWith("\n")
      ? reader.take(text.length - 1, "\n")
      : undefined;
  let end = start;
  while (text[end] === "\n") end++;
  return end === text.length && !isComplete ? undefined : reader.take(start, text.slice(start, end));
};

/** A newline that is not within quotes. CRLF counts as a newline. */
export const atCsvLineEnd: RecordEnd = (reader) => {
  const { text } = reader;
  let isQuoted = false;
  for (let start = reader.at, end = text.indexOf("\n", start); end >= 0; end = text.indexOf("\n", start)) {
    const line = text.slice(start, end);
    for (let at = line.indexOf('"'); at >= 0; at = line.indexOf('"', at + 1)) isQuoted = !isQuoted;
    if (!isQuoted) {
      const record = reader.take(end, "\n");
      return record.includes("\r") ? record.replace(/\r(?=\n|$)/g, "") : record;
    }
    start = end + 1;
  }
  return undefined;
};

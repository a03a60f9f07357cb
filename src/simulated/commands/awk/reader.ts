import { KiB, MiB } from "../../../limits.ts";
import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Characters } from "./characters.ts";
import { findSeparator } from "./splitters.ts";

/** Small strings are cheap to allocate, and a field that the program keeps holds on to no more than this. */
const DECODED_AT_ONCE = 64 * KiB;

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
  #undecoded: Buffer = Buffer.alloc(0);

  constructor(chunks: AsyncIterator<Buffer> | Iterator<Buffer>, longestRecord: number) {
    this.#chunks = chunks;
    this.#longest = longestRecord;
  }

  /** Undefined at the end, or if `fill` must come first. */
  next(end: RecordEnd): Bytes | undefined {
    let record = end(this);
    for (; record === undefined && this.#undecoded.length > 0; record = end(this)) this.#decodeMore();
    if (record !== undefined || !this.isComplete || this.at === this.text.length) return record;
    return this.take(this.text.length, "");
  }

  take(end: number, terminator: Bytes): Bytes {
    const record = this.text.slice(this.at, end);
    this.at = end + terminator.length;
    this.terminator = terminator;
    return record;
  }

  /** A long record is searched anew each time that it grows, so it at least doubles. */
  async fill(): Promise<void> {
    const held = this.text.length - this.at;
    if (held > this.#longest) throw new RangeError(`record size limit exceeded (${this.#longest} bytes)`);
    const parts: Buffer[] = [];
    for (let wanted = held < MiB ? 1 : Math.min(held, this.#longest - held + 1); wanted > 0; ) {
      const { value, done } = await this.#chunks.next();
      if (done) {
        this.isComplete = parts.length === 0;
        break;
      }
      parts.push(value);
      wanted -= value.length;
    }
    this.#undecoded = parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
  }

  #decodeMore(): void {
    const rest = this.text.slice(this.at);
    const size = Math.max(DECODED_AT_ONCE, rest.length);
    this.text = [rest, this.#undecoded.toString("latin1", 0, size)].join("");
    this.at = 0;
    this.#undecoded = this.#undecoded.subarray(size);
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

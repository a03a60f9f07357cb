import { characterIn, INVALID, widthOf } from "../../regex/characters.ts";
import { FileHandle } from "../streams/open-files.ts";
import type { Bytes } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { displayWidth, nextTabStop } from "./display-width.ts";
import { hasSingleBytes } from "./posix-regex.ts";
import { type Input, openInputs } from "./ranged-input.ts";
import { quoteIfOdd } from "./wording.ts";

const COLUMNS = ["l", "w", "m", "c", "L"] as const;
type Column = (typeof COLUMNS)[number];

const CUT_CHARACTER = /(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/;
const PIPE_WIDTH = 7;

class Counter {
  readonly counts: Record<Column, number> = { l: 0, w: 0, m: 0, c: 0, L: 0 };
  #inWord = false;
  #column = 0;
  /** The start of a character that the next part ends. */
  #cut = "";

  addLines(bytes: Bytes): void {
    this.counts.c += bytes.length;
    for (let at = bytes.indexOf("\n"); at >= 0; at = bytes.indexOf("\n", at + 1)) this.counts.l++;
  }

  /** A control character, or a byte that is no character, neither begins nor ends a word. */
  addCharacters(part: Bytes): void {
    const bytes = this.#cut + part;
    this.#cut = CUT_CHARACTER.exec(bytes.slice(-3))?.[0] ?? "";
    let { w: words, m: characters, L: widest } = this.counts;
    let [inWord, column] = [this.#inWord, this.#column];
    for (let at = 0, end = bytes.length - this.#cut.length; at < end; at++) {
      let code = bytes.charCodeAt(at);
      let isSpace = code === 32 || (code >= 9 && code <= 13);
      if (code >= 0x80) {
        code = characterIn(bytes, at);
        if (code === INVALID) continue;
        at += widthOf(code) - 1;
        const character = String.fromCodePoint(code);
        isSpace = /[\p{Z}\u2060]/u.test(character);
        column += displayWidth(character);
      } else if (code >= 32 && code < 127) column++;
      else if (code === 9) column = nextTabStop(column);
      else if (isSpace && code !== 11) column = 0;
      characters++;
      if (column > widest) widest = column;
      if (isSpace) inWord = false;
      else if (!inWord && code > 32 && (code < 127 || code >= 0xa0)) {
        inWord = true;
        words++;
      }
    }
    Object.assign(this.counts, { w: words, m: characters, L: widest });
    [this.#inWord, this.#column] = [inWord, column];
  }
}

/** The size of a file needs none of its bytes. */
async function count(
  call: Call,
  { name, file, parts }: Input,
  columns: Column[],
  singleBytes: boolean,
): Promise<Record<Column, number>> {
  const counter = new Counter();
  if (file && columns.join() === "c") return { ...counter.counts, c: file.size };
  await call.attempt(quoteIfOdd(name), async () => {
    for await (const part of parts) {
      counter.addLines(part);
      // In the C locale a byte over 127 counts as a control character does.
      if (columns.some((column) => "wmL".includes(column)))
        counter.addCharacters(singleBytes ? part.replace(/[\x80-\xff]/g, "\x7f") : part);
      if (call.pauseIsDue) await call.drain();
    }
  });
  return counter.counts;
}

/** just-bash's `wc` pads its columns otherwise, and lacks `-L`. */
export const wc: Tool = {
  name: "wc",
  options: "l|lines w|words m|chars c|bytes L|max-line-length",
  async run(call) {
    const isAsked = (name: string): boolean =>
      call.options.given.length > 0 ? call.options.has(name) : "lwc".includes(name);
    const columns = COLUMNS.filter(isAsked);
    const singleBytes = hasSingleBytes(call);
    const rows: [name: string, counts: Record<Column, number>][] = [];
    const { counts: total } = new Counter();
    let [fileBytes, leastWidth] = [0, 1];
    for await (const input of openInputs(call)) {
      const counts = await count(call, input, columns, singleBytes);
      rows.push([input.name, counts]);
      for (const name of COLUMNS) total[name] = name === "L" ? Math.max(total.L, counts.L) : total[name] + counts[name];
      const channel = call.channelOf(input.name);
      // The width comes from a file's whole size, however much of it was left to read.
      if (channel instanceof FileHandle) fileBytes += channel.inode.size;
      else if (input.file || channel?.kind === "file") fileBytes += counts.c;
      else leastWidth = PIPE_WIDTH;
    }
    // A file that could not be opened counts too.
    const counted = new Set(rows.map(([name]) => name));
    for (const name of call.inputs.filter((input) => !counted.has(input))) {
      const status = await call.stat(name);
      if (status?.isFile) fileBytes += status.size;
      else if (status) leastWidth = PIPE_WIDTH;
    }
    if (call.inputs.length > 1) rows.push(["total", total]);
    const width = columns.length === 1 && call.inputs.length === 1 ? 1 : Math.max(String(fileBytes).length, leastWidth);
    for (const [name, counts] of rows) {
      const cells = columns.map((column) => String(counts[column]).padStart(width));
      call.print(`${(call.operands.length > 0 ? [...cells, name] : cells).join(" ")}\n`);
    }
  },
};

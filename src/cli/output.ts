import { styleText } from "node:util";
import prettyBytes from "pretty-bytes";
import { ClosedPipe } from "./failures.ts";

/** What a terminal obeys instead of showing: controls, line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]/gu;
const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Makes untrusted text safe to show. The characters in `keep` stay as they are. */
export function visible(text: string, keep = ""): string {
  return text.replace(UNSAFE, (character) => {
    if (keep.includes(character)) return character;
    return SHORT_ESCAPES[character] ?? unicodeEscape(character);
  });
}

function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** Resolves once the data is handed over, so that a slow reader holds us back and nothing is lost at exit. */
export function write(data: string | Uint8Array, stream: "stdout" | "stderr" = "stdout"): Promise<void> {
  return new Promise((resolve, reject) => {
    process[stream].write(data, (error?: NodeJS.ErrnoException | null) => {
      if (!error) resolve();
      else reject(error.code === "EPIPE" ? new ClosedPipe() : error);
    });
  });
}

export function print(line: string): Promise<void> {
  return write(`${line}\n`);
}

export function printJson(value: unknown, indent = 2): Promise<void> {
  return print(safeJson(value, indent));
}

function safeJson(value: unknown, indent: number): string {
  return JSON.stringify(value, null, indent).replace(UNSAFE, (c) => (c === "\n" ? c : unicodeEscape(c)));
}

/** One JSON array, printed as its items come. It stays open after a failure, so that it cannot pass for a whole one. */
export class JsonList {
  #items = 0;

  add(item: object): Promise<void> {
    return print(`${this.#items++ === 0 ? "[" : ","} ${safeJson(item, 0)}`);
  }

  end(): Promise<void> {
    return print(this.#items === 0 ? "[]" : "]");
  }
}

/** A message for the person, as opposed to data. */
export function tell(message: string): void {
  process.stderr.write(`${visible(message)}\n`);
}

export function paint(style: Parameters<typeof styleText>[0], text: string): string {
  return styleText(style, text, { stream: process.stdout });
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;
}

export function size(bytes: number): string {
  return prettyBytes(bytes, { binary: true });
}

export function timestamp(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, "Z");
}

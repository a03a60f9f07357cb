import { type Bytes, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Call } from "./call.ts";
import { inGroups } from "./encodings.ts";
import { partsOf } from "./ranged-input.ts";
import { sizeOf } from "./size.ts";
import { ESCAPES, quoteIfOdd } from "./wording.ts";

const ESCAPED: Record<string, string> = { ...ESCAPES, "\0": "0" };

export const digits = (value: number | bigint, radix: number, width: number): string =>
  value.toString(radix).padStart(width, "0");

export const printable = (bytes: Bytes): Bytes => bytes.replace(/[^ -~]/g, ".");

/** A byte as `od -c` shows it. */
export function asCharacter(byte: Bytes): string {
  return ESCAPED[byte] ? `\\${ESCAPED[byte]}` : /[ -~]/.test(byte) ? byte : digits(byte.charCodeAt(0), 8, 3);
}

/** Little-endian. Bytes that are lacking at the end count as zero. */
export function unsigned(bytes: Bytes): bigint {
  return BigInt(`0x${toBuffer(bytes).reverse().toString("hex")}`);
}

export function offsetOf(text: string): number {
  return /^0x[\da-f]+$/i.test(text) ? Number(text) : /^0[0-7]+$/.test(text) ? Number.parseInt(text, 8) : sizeOf(text);
}

export interface Dump {
  names: string[];
  skip: number;
  limit: number;
  width: number;
  /** Rows that repeat the one before are shown as one `*`. */
  squeezes: boolean;
  row(bytes: Bytes, offset: number): Bytes;
}

/** Prints the rows of all inputs as of one, and gives the offset of the end. That is below `skip` if they are shorter. */
export async function printRows(call: Call, { names, skip, limit, width, squeezes, row }: Dump): Promise<number> {
  let seen = 0;
  async function* wanted(): AsyncGenerator<Bytes> {
    for (const name of names) {
      const parts = partsOf(call, name);
      try {
        while (seen < skip + limit) {
          const part: Bytes | undefined = (await call.attempt(quoteIfOdd(name), () => parts.next()))?.value;
          if (part === undefined) break;
          const used = Math.min(part.length, skip + limit - seen);
          if (name === "-" && used < part.length) call.unread(part.length - used, call.name === "od");
          yield part.slice(Math.max(0, skip - seen), used);
          seen += used;
        }
      } finally {
        await parts.return(undefined);
      }
    }
  }
  let [offset, last, repeats] = [skip, "", 0];
  for await (const part of inGroups(wanted(), width)) {
    let text = "";
    for (let at = 0; at < part.length; at += width, offset += width) {
      const bytes = part.slice(at, at + width);
      repeats = squeezes && bytes === last ? repeats + 1 : 0;
      last = bytes;
      if (repeats < 2) text += repeats === 1 ? "*\n" : row(bytes, offset);
      if (text.length < 65_536 && at + width < part.length) continue;
      call.write(text);
      text = "";
      await call.drain();
    }
  }
  return seen;
}

export function piecesOf(bytes: Bytes, size: number): Bytes[] {
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.slice(at * size, (at + 1) * size));
}

import { type Bytes, fromBuffer, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { partsOf } from "./ranged-input.ts";
import { sizeOf } from "./size.ts";
import { curly, misuse, quoteIfOdd } from "./wording.ts";

interface Encoding {
  /** So many bytes become so many characters. */
  group: [bytes: number, characters: number];
  garbage: RegExp;
  /** Matches a group that is rightly padded. */
  valid: RegExp;
  encode(bytes: Bytes): string;
  /** Takes characters without padding. */
  decode(text: string): Bytes;
}

const BASE32_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

const BASE64: Encoding = {
  group: [3, 4],
  garbage: /[^A-Za-z\d+/=]/g,
  valid: /^(?:..==|...=)$/,
  encode: (bytes) => toBuffer(bytes).toString("base64"),
  decode: (text) => fromBuffer(Buffer.from(text, "base64")),
};

const bitsOf = (values: number[], width: number): string =>
  values.map((value) => value.toString(2).padStart(width, "0")).join("");

const BASE32: Encoding = {
  group: [5, 8],
  garbage: /[^A-Z2-7=]/g,
  valid: /^(?:.{2}={6}|.{4}={4}|.{5}={3}|.{7}=)$/,
  encode: (bytes) =>
    bitsOf([...toBuffer(bytes)], 8)
      .replace(/.{1,5}/g, (bits) => BASE32_DIGITS.charAt(Number.parseInt(bits.padEnd(5, "0"), 2)))
      .padEnd(Math.ceil(bytes.length / 5) * 8, "="),
  decode: (text) =>
    bitsOf(
      Array.from(text, (digit) => BASE32_DIGITS.indexOf(digit)),
      5,
    ).replace(/.{1,8}/g, (bits) => (bits.length < 8 ? "" : String.fromCharCode(Number.parseInt(bits, 2)))),
};

/** The same bytes, in parts whose length is a multiple of `size`, but for the last. */
export async function* inGroups(parts: AsyncIterable<Bytes>, size: number): AsyncGenerator<Bytes> {
  let held = "";
  for await (const part of parts) {
    held += part;
    const length = held.length - (held.length % size);
    if (length > 0) yield held.slice(0, length);
    held = held.slice(length);
  }
  if (held) yield held;
}

async function encodeAll(call: Call, parts: AsyncIterable<Bytes>, { group, encode }: Encoding): Promise<void> {
  const width = sizeOf(call.options.value("w") ?? "76");
  let column = 0;
  for await (const part of inGroups(parts, group[0])) {
    const text = encode(part);
    let wrapped = width > 0 ? "" : text;
    for (let at = 0; width > 0 && at < text.length; ) {
      const piece = text.slice(at, at + width - column);
      at += piece.length;
      column = (column + piece.length) % width;
      wrapped += column === 0 ? `${piece}\n` : piece;
    }
    call.write(wrapped);
    await call.drain();
  }
  if (column > 0) call.write("\n");
}

async function decodeAll(call: Call, parts: AsyncIterable<Bytes>, encoding: Encoding): Promise<void> {
  const { group, garbage, valid, decode } = encoding;
  async function* cleaned(): AsyncGenerator<Bytes> {
    for await (const part of parts) yield part.replace(call.options.has("i") ? garbage : /\n/g, "");
  }
  for await (let text of inGroups(cleaned(), group[1])) {
    const firstBad = text.search(garbage);
    let isValid = firstBad < 0 && text.length % group[1] === 0;
    if (firstBad >= 0) text = text.slice(0, firstBad);
    while (text !== "") {
      const padding = text.includes("=") ? text.indexOf("=") : text.length;
      call.write(decode(text.slice(0, padding)));
      if (padding === text.length) break;
      const start = padding - (padding % group[1]);
      const isPadded = padding - start >= 2 && valid.test(text.slice(start, start + group[1]));
      isValid &&= isPadded;
      text = isPadded ? text.slice(start + group[1]) : "";
    }
    if (!isValid) throw new Error("invalid input");
    await call.drain();
  }
}

function codec(name: string, encoding: Encoding): Tool {
  return {
    name,
    options: "d|decode w|wrap= i|ignore-garbage",
    async run(call) {
      const [input = "-", extra] = call.operands;
      if (extra !== undefined) throw misuse(call.name, `extra operand ${curly(extra)}`);
      await call.attempt(quoteIfOdd(input), () =>
        (call.options.has("d") ? decodeAll : encodeAll)(call, partsOf(call, input), encoding),
      );
    },
  };
}

/** just-bash's `base64` decodes anything without complaint. */
export const base64: Tool = codec("base64", BASE64);
export const base32: Tool = codec("base32", BASE32);

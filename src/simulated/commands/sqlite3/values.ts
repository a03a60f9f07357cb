import { bytesToText, fromBuffer } from "../../workarounds/raw-bytes.ts";
import { formatFloat } from "../c-format.ts";
import { withLongDigits } from "./long-digits.ts";
import type { Value } from "./protocol.ts";
import { quotedText } from "./statements.ts";

function real(value: number): string {
  if (!Number.isFinite(value)) return value < 0 ? "-Inf" : "Inf";
  return formatFloat(value + 0, { flags: "", width: 0, precision: 15, letter: "g" }).replace(/^-?\d+(?=e|$)/, "$&.0");
}

export function asText(value: Value, forNull: string): string {
  if (value instanceof Uint8Array) return bytesToText(fromBuffer(value));
  return value === null ? forNull : typeof value === "number" ? real(value) : String(value);
}

export function asLiteral(value: Value): string {
  if (value instanceof Uint8Array) return `X'${Buffer.from(value).toString("hex")}'`;
  return typeof value === "string"
    ? quotedText(value)
    : typeof value === "number"
      ? withLongDigits(value)
      : asText(value, "NULL");
}

/** As `asLiteral`, but on one line. */
export function asInserted(value: Value): string {
  if (typeof value === "number" && Number.isInteger(value) && Math.abs(value) < 2 ** 63) return `${BigInt(value)}.0`;
  let literal = asLiteral(value);
  for (const [character, letter] of typeof value === "string"
    ? ["\rr", "\nn"].map((pair) => [...pair] as [string, string])
    : []) {
    if (!literal.includes(character)) continue;
    let mark = `\\${letter}`;
    for (let count = 0; literal.includes(mark); count++) mark = `(\\${letter}${count})`;
    literal = `replace(${literal.replaceAll(character, mark)},'${mark}',char(${character.charCodeAt(0)}))`;
  }
  return literal;
}

export function asJson(value: Value): string {
  return value === null
    ? "null"
    : typeof value === "bigint" || typeof value === "number"
      ? asLiteral(value)
      : JSON.stringify(asText(value, ""));
}

import { createHash } from "node:crypto";
import { type Bytes, bytesToText } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { openInputs, partsOf } from "./ranged-input.ts";
import { quoteIfOdd } from "./wording.ts";

async function digest(algorithm: string, parts: AsyncIterable<Bytes>): Promise<string> {
  const hash = createHash(algorithm);
  for await (const part of parts) hash.update(part, "latin1");
  return hash.digest("hex");
}

/** The digest and the name in a line of either form, or undefined. */
function entryOf(line: string, algorithm: string): [expected: string, name: string] | undefined {
  const hex = `(?<hex>[\\da-f]{${createHash(algorithm).digest("hex").length}})`;
  const forms = [`${hex}[ \\t][ *]?(?<name>.+?)`, `${algorithm} ?\\((?<name>.*)\\) ?= ${hex}`];
  const found = forms
    .map((form) => new RegExp(`^\\s*(?<escaped>\\\\)?${form}\\r?$`, "i").exec(line)?.groups)
    .find(Boolean);
  if (!found) return undefined;
  const { hex: expected = "", name = "", escaped } = found;
  return [expected.toLowerCase(), escaped ? name.replace(/\\(.)/g, (_, next) => (next === "n" ? "\n" : next)) : name];
}

async function check(call: Call, algorithm: string): Promise<void> {
  const { options } = call;
  const lines = (await call.readLines()).filter((line) => line !== "" && !line.startsWith("#"));
  const entries = lines.map((line) => entryOf(bytesToText(line), algorithm)).filter((entry) => entry !== undefined);
  if (entries.length === 0) throw new Error("no properly formatted checksum lines found");
  let [checked, failed] = [0, 0];
  for (const [expected, name] of entries) {
    if (options.has("ignore-missing") && !(await call.stat(name))) continue;
    const found = await call.attempt(quoteIfOdd(name), () => digest(algorithm, partsOf(call, name)));
    const verdict = found === undefined ? "FAILED open or read" : found === expected ? "OK" : "FAILED";
    checked++;
    if (verdict === "FAILED") failed++;
    if (!options.has("status") && !(options.has("quiet") && verdict === "OK")) call.print(`${name}: ${verdict}\n`);
  }
  const malformed = lines.length - entries.length;
  if (failed > 0 || checked === 0 || (malformed > 0 && options.has("strict"))) call.exitCode = 1;
  if (options.has("status")) return;
  if (malformed > 0)
    call.warn(`${call.name}: WARNING: ${malformed} line${malformed === 1 ? " is" : "s are"} improperly formatted\n`);
  if (checked === 0) call.fail("no file was verified");
  if (failed > 0) call.fail(`WARNING: ${failed} computed checksum${failed === 1 ? "" : "s"} did NOT match`);
}

/** just-bash's checksum commands print their errors on stdout, where they pass for a checksum. */
export function checksum(algorithm: string): Tool {
  return {
    name: `${algorithm}sum`,
    options: "c|check quiet status strict ignore-missing w|warn b|binary t|text tag",
    async run(call) {
      const { options } = call;
      if (options.has("c")) return check(call, algorithm);
      for await (const { name, parts } of openInputs(call)) {
        const hex = await call.attempt(quoteIfOdd(name), () => digest(algorithm, parts));
        if (hex === undefined) continue;
        const shown = name.replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
        const line = options.has("tag")
          ? `${algorithm.toUpperCase()} (${shown}) = ${hex}`
          : `${hex} ${options.isOn("b", "t") ? "*" : " "}${shown}`;
        call.print(`${shown === name ? "" : "\\"}${line}\n`);
      }
    },
  };
}

let crcTable: Int32Array | undefined;

/** POSIX's CRC takes the high bit first, unlike zlib's. */
function withByte(crc: number, byte: number): number {
  crcTable ??= Int32Array.from({ length: 256 }, (_, index) => {
    let value = index << 24;
    for (let bit = 0; bit < 8; bit++) value = (value << 1) ^ (value < 0 ? 0x04c11db7 : 0);
    return value;
  });
  return (crc << 8) ^ (crcTable[(crc >>> 24) ^ byte] as number);
}

export const cksum: Tool = {
  name: "cksum",
  options: "",
  async run(call) {
    for await (const { name, parts } of openInputs(call)) {
      let [crc, size] = [0, 0];
      await call.attempt(quoteIfOdd(name), async () => {
        for await (const part of parts) {
          for (let at = 0; at < part.length; at++) crc = withByte(crc, part.charCodeAt(at));
          size += part.length;
        }
        for (let left = size; left > 0; left = Math.floor(left / 256)) crc = withByte(crc, left % 256);
        call.print(`${~crc >>> 0} ${size}${call.operands.length > 0 ? ` ${name}` : ""}\n`);
      });
    }
  },
};

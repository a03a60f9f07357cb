import { hash } from "node:crypto";
import { type Bytes, bytesToText, fromBuffer, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { sizeOf } from "./size.ts";

async function check(call: Call, digest: (bytes: Bytes) => string): Promise<void> {
  const { options } = call;
  const entries = (await call.readLines())
    .map((line) => /^([\da-f]{32,}) [ *]?(.*?)\r?$/i.exec(bytesToText(line)))
    .filter((found) => found !== null);
  if (entries.length === 0) throw new Error("no properly formatted checksum lines found");
  let failed = 0;
  for (const [, expected = "", name = ""] of entries) {
    const bytes = await call.tryRead(name);
    const verdict =
      bytes === undefined ? "FAILED open or read" : digest(bytes) === expected.toLowerCase() ? "OK" : "FAILED";
    if (verdict !== "OK") failed++;
    if (!options.has("status") && !(options.has("quiet") && verdict === "OK")) call.print(`${name}: ${verdict}\n`);
  }
  if (failed > 0) call.fail(`WARNING: ${failed} computed checksum${failed === 1 ? "" : "s"} did NOT match`);
}

/** just-bash's checksum commands print their errors on stdout, where they pass for a checksum. */
export function checksum(algorithm: string): Tool {
  const digest = (bytes: Bytes): string => hash(algorithm, toBuffer(bytes));
  return {
    name: `${algorithm}sum`,
    options: "c|check quiet status b|binary t|text",
    async run(call) {
      if (call.options.has("c")) return check(call, digest);
      for await (const [name, bytes] of call.readInputs())
        call.print(`${digest(bytes)} ${call.options.has("b") ? "*" : " "}${name}\n`);
    },
  };
}

/** just-bash's `base64` decodes anything without complaint. */
export const base64: Tool = {
  name: "base64",
  options: "d|decode w|wrap= i|ignore-garbage",
  async run(call) {
    const { options } = call;
    if (call.operands.length > 1) throw new Error(`extra operand '${call.operands[1]}'`);
    const bytes = (await call.tryRead(call.inputs[0] ?? "-")) ?? "";
    if (!options.has("d")) {
      const [encoded, width] = [toBuffer(bytes).toString("base64"), sizeOf(options.value("w") ?? "76")];
      return call.write(width > 0 ? encoded.replace(new RegExp(`.{1,${width}}`, "g"), "$&\n") : encoded);
    }
    const given = bytes.replace(options.has("i") ? /[^A-Za-z\d+/=]/g : /\n/g, "");
    const end = given.search(/[^A-Za-z\d+/=]/);
    for (const part of given.slice(0, end < 0 ? undefined : end).split(/=+/))
      call.write(fromBuffer(Buffer.from(part, "base64")));
    if (end >= 0 || given.length % 4 !== 0) call.fail("invalid input");
  },
};

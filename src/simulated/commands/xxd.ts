import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, fromBuffer, toBuffer } from "../workarounds/raw-bytes.ts";
import { type Call, linesOf, type Tool } from "./call.ts";
import { digits, offsetOf, piecesOf, printable, printRows } from "./dump-rows.ts";
import { checkHeld } from "./ranged-input.ts";

const LONG_NAMES: Record<string, string> = {
  "-ps": "-p",
  "-plain": "-p",
  "-revert": "-r",
  "-len": "-l",
  "-cols": "-c",
};

const fromHex = (hex: string): Bytes => fromBuffer(Buffer.from(hex.replace(/[^\da-f]/gi, ""), "hex"));

function reverted(call: Call, dump: Bytes): Bytes {
  if (call.options.has("p")) return fromHex(dump.replace(/0x/gi, ""));
  let bytes = "";
  for (const line of linesOf(dump)) {
    const [, address, hex = ""] = /^([\da-f]+): ?((?:[\da-f]{2} ?)*)/i.exec(line) ?? [];
    if (address === undefined) continue;
    const offset = Number.parseInt(address, 16);
    if (offset < bytes.length) throw new Refusal("a dump whose offsets go back");
    checkHeld(call, offset);
    bytes = bytes.padEnd(offset, "\0") + fromHex(hex).slice(0, offsetOf(call.options.value("c") ?? "16"));
  }
  return bytes;
}

async function dump(call: Call, name: string): Promise<void> {
  const { options } = call;
  const style = options.last("p", "i", "b");
  const usualWidth = style ? { p: 30, i: 12, b: 6 }[style] : 16;
  const width = offsetOf(options.value("c") ?? `${usualWidth}`) || (style === "p" ? 2 ** 28 : usualWidth);
  const group = offsetOf(options.value("g") ?? (style === "b" ? "1" : "2")) || width;
  const [, sign, distance = "0"] = /^\+?(-?)(.*)$/.exec(options.value("s") ?? "0") ?? [];
  const skip = sign ? ((await call.stat(name))?.size ?? 0) - offsetOf(distance) : offsetOf(distance);
  if (skip < 0) return call.fail("Sorry, cannot seek.", 4);
  const limit = options.values("l").map(offsetOf).at(-1) ?? Infinity;

  function spelt(bytes: Bytes): string {
    if (style === "b") return Array.from(bytes, (byte) => digits(byte.charCodeAt(0), 2, 8)).join("");
    const hex = toBuffer(bytes).toString("hex");
    return options.has("u") ? hex.toUpperCase() : hex;
  }
  function row(bytes: Bytes, offset: number): Bytes {
    if (style === "p") return `${spelt(bytes)}\n`;
    if (style === "i") {
      const items = Array.from(bytes, (byte) => (options.has("u") ? "0X" : "0x") + spelt(byte));
      return `${offset > skip ? ",\n" : ""}  ${items.join(", ")}`;
    }
    const groups = piecesOf(bytes, group).map(spelt).join(" ");
    const room = width * (style === "b" ? 8 : 2) + Math.ceil(width / group);
    return `${digits(offset, 16, 8)}: ${groups.padEnd(room)} ${printable(bytes)}\n`;
  }
  const variable = style === "i" && name !== "-" && name.replace(/\W/g, "_").replace(/^\d/, "__$&");
  if (variable) call.print(`unsigned char ${variable}[] = {\n`);
  const length = (await printRows(call, { names: [name], skip, limit, width, squeezes: false, row })) - skip;
  if (style === "i" && length > 0) call.write("\n");
  if (variable) call.print(`};\nunsigned int ${variable}_len = ${length};\n`);
}

export const xxd: Tool = {
  name: "xxd",
  failure: 2,
  options: "p r u i b l= s= c= g=",
  prepare: (args) => args.map((arg) => LONG_NAMES[arg] ?? arg),
  async run(call) {
    const [name = "-", output] = call.operands;
    const reverts = call.options.has("r");
    if (output !== undefined && (!reverts || (await call.stat(output))))
      throw new Refusal("an output file, other than a new one with -r", "use >");
    if (reverts && call.options.has("b", "i", "s")) throw new Refusal("-r with -b, -i or -s");
    if (!reverts) return dump(call, name);
    const text = await call.tryRead(name);
    if (text === undefined) return;
    if (output === undefined) call.write(reverted(call, text));
    else await call.save(output, reverted(call, text));
  },
};

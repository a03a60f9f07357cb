import type { Tool } from "../call.ts";
import { sizeOf } from "../size.ts";
import { misuse, quote } from "../wording.ts";
import { checkSize, look, writeWhole } from "./paths.ts";

const CHANGES: Record<string, (size: number, amount: number) => number> = {
  "": (_, amount) => amount,
  "+": (size, amount) => size + amount,
  "-": (size, amount) => Math.max(0, size - amount),
  "<": Math.min,
  ">": Math.max,
  "/": (size, amount) => Math.floor(size / amount) * amount,
  "%": (size, amount) => Math.ceil(size / amount) * amount,
};

export const truncate: Tool = {
  name: "truncate",
  options: "s|size= c|no-create r|reference= o|io-blocks",
  async run(call) {
    const { options, tree } = call;
    const reference = options.value("r");
    if (!options.has("s", "r")) throw new Error("you must specify either '--size' or '--reference'");
    const [, sign = "", text = ""] = /^\s*([-+<>/%]?)\s*(.*)$/s.exec(options.value("s") ?? "+0") ?? [];
    const amount = sizeOf(text.replace(/[mgt]/, (unit) => unit.toUpperCase())) * (options.has("o") ? 4096 : 1);
    if (amount === 0 && /[/%]/.test(sign)) throw new Error("division by zero");
    if (reference !== undefined && !sign) throw new Error("you must specify a relative '--size' with '--reference'");
    if (call.operands.length === 0) throw misuse(call.name, "missing file operand");
    const base = reference === undefined ? undefined : (await tree.stat(call.path(reference))).size;
    for (const name of call.operands) {
      const stat = await look(call, name);
      if (options.has("c") && !stat) continue;
      await call.attempt(`cannot open ${quote(name)} for writing`, async () => {
        const [path, before] = [call.path(name), stat?.size ?? 0];
        const size = CHANGES[sign]?.(base ?? before, amount) ?? 0;
        checkSize(call, size - before);
        if (!stat || size === 0) await writeWhole(call, name, Buffer.alloc(size));
        else if (size >= before) await tree.appendFile(path, Buffer.alloc(size - before));
        else await tree.writeFile(path, await tree.readRange(path, 0, size));
      });
    }
  },
};

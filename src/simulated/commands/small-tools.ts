import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, textToBytes } from "../workarounds/raw-bytes.ts";
import { joinLines, type Tool } from "./call.ts";
import { mapLines } from "./ranged-input.ts";
import { curly, misuse } from "./wording.ts";

/** just-bash's `basename` and `dirname` mistake `/`, and take options for names. */
export const basename: Tool = {
  name: "basename",
  options: "a|multiple s|suffix= z|zero",
  ordered: true,
  async run(call) {
    const { options, operands } = call;
    const isMany = options.has("a", "s");
    if (operands.length === 0) throw misuse(call.name, "missing operand");
    if (!isMany && operands.length > 2) throw misuse(call.name, `extra operand ${curly(operands[2] ?? "")}`);
    const suffix = (isMany ? options.value("s") : operands[1]) ?? "";
    for (const path of isMany ? operands : operands.slice(0, 1)) {
      const name = path.split("/").findLast(Boolean) ?? path.slice(0, 1);
      const length = name !== suffix && name.endsWith(suffix) ? name.length - suffix.length : name.length;
      call.print(name.slice(0, length) + (options.has("z") ? "\0" : "\n"));
    }
  },
};

export const dirname: Tool = {
  name: "dirname",
  options: "z|zero",
  async run(call) {
    if (call.operands.length === 0) throw misuse(call.name, "missing operand");
    for (const path of call.operands) {
      const names = path.split("/");
      const above = names.slice(0, Math.max(0, names.findLastIndex(Boolean)));
      const folder = above.slice(0, above.findLastIndex(Boolean) + 1).join("/");
      call.print((folder || (path.startsWith("/") ? "/" : ".")) + (call.options.has("z") ? "\0" : "\n"));
    }
  },
};

const VARIABLE = /\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})/g;

export const envsubst: Tool = {
  name: "envsubst",
  options: "v|variables",
  async run(call) {
    const [listing, extra] = call.operands;
    if (extra !== undefined) throw new Error("too many arguments");
    const listed = Array.from(listing?.matchAll(VARIABLE) ?? [], ([, bare, braced]) => bare ?? (braced as string));
    if (call.options.has("v")) return call.print(joinLines(listed));
    const values = new Map(Object.entries(call.context.exportedEnv ?? {}));
    const replace = (whole: Bytes, bare: string | undefined, braced: string): Bytes =>
      listing === undefined || listed.includes(bare ?? braced) ? textToBytes(values.get(bare ?? braced) ?? "") : whole;
    await mapLines(call, (line, end) => line.replace(VARIABLE, replace) + end, ["-"]);
  },
};

export const tsort: Tool = {
  name: "tsort",
  options: "",
  async run(call) {
    const words = (await call.readLines()).flatMap((line) => line.match(/[^ \t]+/g) ?? []);
    if (words.length % 2 === 1) throw new Error(`${call.inputs[0]}: input contains an odd number of tokens`);
    const nodes = new Map(words.toSorted().map((word) => [word, { before: 0, after: [] as Bytes[] }]));
    const nodeOf = (word: Bytes) => nodes.get(word) as { before: number; after: Bytes[] };
    for (let at = 0; at < words.length; at += 2) {
      const [first, second] = words.slice(at, at + 2) as [Bytes, Bytes];
      if (first === second) continue;
      nodeOf(first).after.push(second);
      nodeOf(second).before++;
    }
    const order = [...nodes.keys()].filter((word) => nodeOf(word).before === 0);
    for (const word of order)
      for (const next of nodeOf(word).after.toReversed()) if (--nodeOf(next).before === 0) order.push(next);
    call.write(joinLines(order));
    if (order.length < nodes.size) throw new Refusal("input contains a loop, and going on past one", "break the loop");
  },
};

export const factor: Tool = {
  name: "factor",
  options: "",
  async run(call) {
    const words = call.operands.length > 0 ? call.operands : ((await call.read("-")).match(/\S+/g) ?? []);
    for (const word of words) {
      if (!/^\+?\d+$/.test(word)) {
        call.fail(`${curly(word)} is not a valid positive integer`);
        continue;
      }
      let rest = Number(word);
      if (!Number.isSafeInteger(rest)) throw new Refusal("a number over 2^53");
      let line = `${rest}:`;
      for (let divisor = 2; divisor * divisor <= rest; divisor += divisor === 2 ? 1 : 2) {
        for (; rest % divisor === 0; rest /= divisor) line += ` ${divisor}`;
        if (divisor % 2 ** 20 === 1) await call.drain();
      }
      call.write(`${line}${rest > 1 ? ` ${rest}` : ""}\n`);
    }
  },
};

/** A script's writes are already in the workspace, so there is only the check that the files exist. */
export const sync: Tool = {
  name: "sync",
  options: "d|data f|file-system",
  async run(call) {
    for (const name of call.operands)
      await call.attempt(`error opening '${name}'`, () => call.tree.stat(call.path(name)));
  },
};

import { textToBytes } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";
import { digitsAs } from "./size.ts";

/** One printable character in each encoding of `-e`. */
const CHARACTERS = { s: "[\\t -~]", S: "[\\t -~\\x80-\\xff]", l: "[\\t -~]\\0", b: "\\0[\\t -~]" };
const RADIXES = { d: 10, o: 8, x: 16 };

/** just-bash's `strings` lacks `-f`, `-o` and the encodings of 16 bits. */
export const strings: Tool = {
  name: "strings",
  options: "a|all n|bytes= t|radix= o f|print-file-name e|encoding= s|output-separator=",
  prepare: digitsAs("n"),
  async run(call) {
    const { options } = call;
    const least = options.number("n") ?? 4;
    if (least < 1) throw new Error(`invalid minimum string length ${least}`);
    const radix = options.choice("t", "d", "o", "x") ?? (options.has("o") ? "o" : undefined);
    const run = new RegExp(`(?:${CHARACTERS[options.choice("e", "s", "S", "l", "b") ?? "s"]})+`, "g");
    const end = textToBytes(options.value("s") ?? "\n");
    for (const name of call.inputs) {
      if (!call.channelOf(name) && !(await call.stat(name))) {
        call.fail(`'${name}': No such file`);
        continue;
      }
      const label = options.has("f") ? textToBytes(`${name === "-" ? "{standard input}" : name}: `) : "";
      for (const found of ((await call.tryRead(name)) ?? "").matchAll(run)) {
        const text = found[0].replaceAll("\0", "");
        const offset = radix ? `${found.index.toString(RADIXES[radix]).padStart(7)} ` : "";
        if (text.length >= least) call.write(label + offset + text + end);
      }
      await call.drain();
    }
  },
};

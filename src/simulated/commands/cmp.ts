import type { Tool } from "./call.ts";
import { sizeOf } from "./size.ts";

export const cmp: Tool = {
  name: "cmp",
  failure: 2,
  options: "s|quiet|silent n|bytes=",
  async run(call) {
    const [first, second = "-", extra] = call.operands;
    if (first === undefined || extra !== undefined) throw new Error("needs two operands");
    const limit = call.options.values("n").map(sizeOf).at(-1);
    const [a, b] = [(await call.tryRead(first))?.slice(0, limit), (await call.tryRead(second))?.slice(0, limit)];
    if (a !== undefined && b !== undefined && a !== b) {
      let at = 0;
      while (a[at] === b[at]) at++;
      call.exitCode = 1;
      if (at === a.length || at === b.length)
        call.fail(`EOF on ${at === a.length ? first : second} after byte ${at}`, 1);
      else call.print(`${first} ${second} differ: byte ${at + 1}, line ${a.slice(0, at).split("\n").length}\n`);
    }
    if (call.options.has("s")) call.stdout = call.stderr = "";
  },
};

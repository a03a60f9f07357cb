import type { Tool } from "./call.ts";
import { toRe2 } from "./posix-regex.ts";

/** just-bash's `expr` takes its patterns for RE2's, so `\(` is no group. */
export const expr: Tool = {
  name: "expr",
  failure: 2,
  async run(call) {
    const { args } = call;
    const isPattern = (at: number): boolean => (at > 1 && args[at - 1] === ":") || args[at - 2] === "match";
    call.adopt(
      await call.builtin(args.map((arg, at) => (isPattern(at) ? `\\A(?:${toRe2(arg, { syntax: "basic" })})` : arg))),
    );
  },
};

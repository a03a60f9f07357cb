import type { Tool } from "./call.ts";

/** just-bash's command, with a notice of how it differs from the program whose name it has. */
function approximate(name: string, difference: string): Tool {
  return {
    name,
    async run(call) {
      call.parent.noticeLack(name, `the real ${name}`, difference);
      call.adopt(await call.builtin(call.args));
    },
  };
}

export const APPROXIMATE: Tool[] = [
  approximate("yq", "this one takes jq's filters, may drop comments, and rounds integers over 2^53"),
  approximate("xan", "this one rewrites cells that look like numbers, so 007 becomes 7 and 1.50 becomes 1.5"),
  approximate("history", "this one keeps none"),
  approximate("time", "this one measures only the time that has passed"),
];

import { textToBytes } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";

/** just-bash's `yes` stops at a limit, and exits 0. This one prints all that its pipeline reads, or refuses. */
export const yes: Tool = {
  name: "yes",
  options: "",
  async run(call) {
    const line = textToBytes(`${call.operands.length > 0 ? call.operands.join(" ") : "y"}\n`);
    call.write(call.endless.repeat(line, call.context.limits.maxStringLength));
  },
};

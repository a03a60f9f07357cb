import { Refusal } from "../workarounds/notices.ts";
import { EXIT_HANDLER } from "../workarounds/syntax/exit-trap.ts";
import type { Tool } from "./call.ts";

/** Keeps the handler that exit-trap.ts runs. No signal ever arrives, so a handler for one has nothing to do. */
export const trap: Tool = {
  name: "trap",
  options: "",
  ordered: true,
  async run({ operands, context: { env } }) {
    if (operands.length === 0) throw new Refusal("listing traps");
    const [handler = "", ...conditions] = operands.length === 1 ? ["-", ...operands] : operands;
    for (const condition of conditions.map((name) => name.toUpperCase())) {
      const isCleared = handler === "-" || handler === "";
      if (condition === "EXIT" || condition === "0") {
        if (!env.has(EXIT_HANDLER))
          throw new Refusal("setting a trap under eval or source", "set it in the script itself");
        env.set(EXIT_HANDLER, isCleared ? ":" : handler);
      } else if (/^(?:ERR|DEBUG|RETURN)$/.test(condition) && !isCleared)
        throw new Refusal(`a trap on ${condition}`, "use `|| handler`, or a trap on EXIT");
    }
  },
};

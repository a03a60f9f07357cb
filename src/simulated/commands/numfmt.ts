import { Refusal } from "../workarounds/notices.ts";
import type { Tool } from "./call.ts";
import { humanSize } from "./files/status.ts";

const BASES: Record<string, number> = { si: 1000, iec: 1024, "iec-i": 1024 };

export const numfmt: Tool = {
  name: "numfmt",
  options: "to= from= suffix=",
  failure: 2,
  async run(call) {
    const [to, from, suffix = ""] = ["to", "from", "suffix"].map((name) => call.options.value(name));
    if ([to, from].some((unit) => unit !== undefined && !BASES[unit]))
      throw new Refusal("this unit", "it has si, iec and iec-i");
    for (const line of call.operands.length > 0 ? call.operands : await call.readLines()) {
      const [, digits, unit = "", rest] = /^(\d+(?:\.\d+)?)(?:([KMGTP])i?)?((?:\s.*)?)$/.exec(line) ?? [];
      if (digits === undefined || (unit && !from)) throw new Refusal(`the number '${line}'`);
      const value = Math.ceil(Number(digits) * (BASES[from ?? ""] ?? 1) ** (unit ? "KMGTP".indexOf(unit) + 1 : 0));
      const shown = to ? humanSize(value, BASES[to]).replace(/[A-Z]$/, to === "iec-i" ? "$&i" : "$&") : value;
      call.write(`${shown}${suffix}${rest}\n`);
    }
  },
};

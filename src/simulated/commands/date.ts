import { logCaught } from "../../debug.ts";
import { Refusal } from "../workarounds/notices.ts";
import type { Call, Tool } from "./call.ts";
import { parseDate, strftime, zoneOf } from "./dates.ts";
import { droppedDigits, InvalidDate } from "./parse-date.ts";
import { curly, misuse } from "./wording.ts";

const ISO: Record<string, string> = { d: "%F", h: "%FT%H%:z", m: "%FT%R%:z", s: "%FT%T%:z", n: "%FT%T,%N%:z" };

async function chosenDate(call: Call, zone: string): Promise<Date> {
  const [reference, text] = [call.options.value("r"), call.options.value("d")];
  if (reference !== undefined) return (await call.fs.stat(call.path(reference))).mtime;
  return text === undefined ? new Date() : parseDate(text, zone);
}

/** just-bash's `date` knows few formats, and misreads `-d '2024-03-01 -1 day'`. */
export const date: Tool = {
  name: "date",
  options: "d|date= r|reference= u|utc|universal I|iso-8601? R|rfc-email rfc-3339= f|file=",
  async run(call) {
    const { options } = call;
    const [operand, extra] = call.operands;
    if (extra !== undefined) throw misuse(call.name, `extra operand ${curly(extra)}`);
    if (operand !== undefined && !operand.startsWith("+"))
      throw new Refusal("setting the clock", "a format begins with +");
    const zone = options.has("u") ? "UTC" : zoneOf(call);
    const iso = options.has("I", "rfc-3339")
      ? ISO[(options.value("I") ?? options.value("rfc-3339"))?.[0] ?? "d"]
      : undefined;
    const standard = options.has("rfc-3339") ? iso?.replace("FT", "F ").replace(",", ".") : iso;
    const format = operand?.slice(1) ?? standard ?? (options.has("R") ? "%a, %d %b %Y %T %z" : "%a %b %e %T %Z %Y");
    const print = (moment: Date): void => call.print(`${strftime(format, moment, zone)}\n`);
    const dropped = /%[4-9]?N/.test(format) && droppedDigits(call.name, options.value("d"));
    if (dropped) call.parent.notice(dropped);
    if (!options.has("f")) return print(await chosenDate(call, zone));
    for (const line of await call.readLines("\n", options.values("f"))) {
      try {
        print(parseDate(line, zone));
      } catch (error) {
        if (!(error instanceof InvalidDate)) throw error;
        logCaught(error);
        call.fail(error.message);
      }
    }
  },
};

import { logging } from "../../../debug.ts";
import { hasCode } from "../../../errors.ts";
import { Refusal } from "../../workarounds/notices.ts";
import type { Call, Tool } from "../call.ts";
import { parseDate, strftime, zoneOf } from "../dates.ts";
import { droppedDigits, InvalidDate } from "../parse-date.ts";
import { curly, misuse, quote } from "../wording.ts";
import { look, statusOf, writeWhole } from "./paths.ts";

function stampAsDate(stamp: string): string {
  const [, year = "", month, day, hour, minute, second = "00"] =
    /^(\d{4}|\d\d)?(\d\d)(\d\d)(\d\d)(\d\d)(?:\.(\d\d))?$/.exec(stamp) ?? [];
  if (!month) throw new Error(`invalid date format ${curly(stamp)}`);
  const whole = year.length === 2 ? (Number(year) < 69 ? "20" : "19") + year : year || new Date().getUTCFullYear();
  return `${whole}-${month}-${day} ${hour}:${minute}:${second}`;
}

/** Undefined for the present. */
async function chosenTime(call: Call): Promise<Date | undefined> {
  const { options } = call;
  const [stamp, text, reference, zone] = [options.value("t"), options.value("d"), options.value("r"), zoneOf(call)];
  if (stamp !== undefined && options.has("d", "r")) throw new Error("cannot specify times from more than one source");
  if (stamp !== undefined) return parseDate(stampAsDate(stamp), zone);
  if (reference === undefined) return text === undefined ? undefined : parseDate(text, zone);
  const { mtime } = await statusOf(call, call.path(reference), !options.has("h"));
  if (text === undefined) return mtime;
  const isRelative = /^(?:\s*[-+]?\s*\d*\s*(?:sec|min|hour|day|week|month|year)[a-z]*(?:\s+ago)?)+$/.test(text);
  return parseDate(isRelative ? `${strftime("%F %T.%3N UTC", mtime)} ${text}` : text, zone);
}

/** just-bash's `touch` ignores `-r` and `-t`, and reads `-d` in the host's time zone. */
export const touch: Tool = {
  name: "touch",
  options: "d|date= r|reference= t= c|no-create a m f h|no-dereference time=",
  async run(call) {
    const { options, tree } = call;
    if (call.operands.length === 0) throw misuse(call.name, "missing file operand");
    const chosen = await chosenTime(call).catch((error) => {
      throw error instanceof InvalidDate
        ? new Error(`invalid date format ${curly(options.value("t") ?? options.value("d") ?? "")}`)
        : error;
    });
    const dropped = droppedDigits(call.name, options.value("d"));
    if (dropped) call.parent.notice(dropped);
    const which = options.choice("time", "atime", "access", "use", "mtime", "modify");
    const setsModified = options.has("m") || which?.startsWith("m") || !options.has("a", "time");
    for (const name of call.operands.filter((operand) => operand !== "-")) {
      await call.attempt(`cannot touch ${quote(name)}`, async () => {
        const path = call.path(name);
        if (options.has("h") && (await look(call, name, false))?.type === "symlink")
          throw new Refusal("setting the time of a symlink");
        const exists = await tree.exists(path);
        if (!exists && options.has("c")) {
          // Only a missing file is passed over, and no other fault of the path.
          await tree.stat(path).catch(
            logging((error: Error) => {
              if (!hasCode(error, "ENOENT")) throw error;
            }),
          );
          return;
        }
        if (!exists && !options.has("h")) await writeWhole(call, name, Buffer.of());
        const time = chosen ?? new Date();
        if (setsModified && (exists || chosen || options.has("h"))) await tree.utimes(path, time, time);
      });
    }
  },
};

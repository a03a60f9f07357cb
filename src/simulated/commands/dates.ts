import { DAY_MS, DAYS, MONTHS, offsetMs, zoneAbbreviation } from "./time-zones.ts";

export { parseDate } from "./parse-date.ts";
export { zoneOf } from "./time-zones.ts";

const SHORTHANDS: Record<string, string> = {
  F: "%Y-%m-%d",
  T: "%H:%M:%S",
  X: "%H:%M:%S",
  R: "%H:%M",
  D: "%m/%d/%y",
  x: "%m/%d/%y",
  r: "%I:%M:%S %p",
  c: "%a %b %e %H:%M:%S %Y",
  h: "%b",
};

/** GNU's formats. The `strftime` package lacks widths, `%N` and ISO weeks, and its UTC shifts with the host's summer time. */
export function strftime(format: string, date: Date, zone = "UTC"): string {
  const offset = offsetMs(date, zone);
  const local = new Date(date.getTime() + offset);
  const [year, hour, weekday] = [local.getUTCFullYear(), local.getUTCHours(), local.getUTCDay()];
  const dayOf = (day: Date): number => Math.floor((day.getTime() - Date.UTC(day.getUTCFullYear(), 0)) / DAY_MS);
  const thursday = new Date(local.getTime() + (4 - (weekday || 7)) * DAY_MS);
  const numbers: Record<string, [value: number, width: number, pad?: string]> = {
    Y: [year, 4],
    y: [year % 100, 2],
    C: [Math.floor(year / 100), 2],
    m: [local.getUTCMonth() + 1, 2],
    q: [Math.floor(local.getUTCMonth() / 3) + 1, 1],
    d: [local.getUTCDate(), 2],
    e: [local.getUTCDate(), 2, " "],
    j: [dayOf(local) + 1, 3],
    u: [weekday || 7, 1],
    w: [weekday, 1],
    H: [hour, 2],
    k: [hour, 2, " "],
    I: [hour % 12 || 12, 2],
    l: [hour % 12 || 12, 2, " "],
    M: [local.getUTCMinutes(), 2],
    S: [local.getUTCSeconds(), 2],
    s: [Math.floor(date.getTime() / 1000), 1],
    G: [thursday.getUTCFullYear(), 1],
    g: [thursday.getUTCFullYear() % 100, 2],
    V: [Math.floor(dayOf(thursday) / 7) + 1, 2],
    U: [Math.floor((dayOf(local) + 7 - weekday) / 7), 2],
    W: [Math.floor((dayOf(local) + 7 - ((weekday + 6) % 7)) / 7), 2],
  };
  const [month = "", day = ""] = [MONTHS[local.getUTCMonth()], DAYS[weekday]];
  const shift = (offset < 0 ? "-" : "+") + new Date(Math.abs(offset)).toISOString().slice(11, 16);
  const words: Record<string, string> = {
    B: month,
    b: month.slice(0, 3),
    A: day,
    a: day.slice(0, 3),
    p: hour < 12 ? "AM" : "PM",
    P: hour < 12 ? "am" : "pm",
    z: shift.replace(":", ""),
    ":z": shift,
    "::z": `${shift}:00`,
    n: "\n",
    t: "\t",
    "%": "%",
  };
  return format.replace(
    /%([-_0^#]?)(\d{0,2})(?:E(?=[cCxXyY])|O(?=[deHImMSuUVwWy]))?(:{1,2}z|.)/g,
    (whole, flag: string, width: string, letter: string) => {
      const [value, usual = 0, pad = "0"] = numbers[letter] ?? [];
      if (value !== undefined)
        return String(value).padStart(
          flag === "-" ? 0 : Number(width || usual),
          flag === "_" ? " " : flag === "0" ? "0" : pad,
        );
      if (letter === "N")
        return `${String(local.getUTCMilliseconds()).padStart(3, "0")}000000`.slice(0, Number(width || 9));
      if (letter === "Z") words.Z = zoneAbbreviation(date, zone);
      const text = SHORTHANDS[letter] ? strftime(SHORTHANDS[letter], date, zone) : (words[letter] ?? whole);
      return inCase(text, flag, letter).padStart(flag === "-" ? 0 : Number(width), flag === "0" ? "0" : " ");
    },
  );
}

/** `^` asks for capitals, and `#` for the opposite of the usual case. */
function inCase(text: string, flag: string, letter: string): string {
  if (flag === "#" && "pZ".includes(letter)) return text.toLowerCase();
  return (flag === "^" && letter !== "P") || (flag === "#" && "aAbBh".includes(letter)) ? text.toUpperCase() : text;
}

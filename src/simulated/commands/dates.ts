import { Refusal } from "../workarounds/notices.ts";
import type { Call } from "./call.ts";

const MONTHS = "January February March April May June July August September October November December".split(" ");
const DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const DAY_MS = 86_400_000;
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
const UNITS_MS: Record<string, number> = {
  sec: 1000,
  second: 1000,
  min: 60_000,
  minute: 60_000,
  hour: 3_600_000,
  day: DAY_MS,
  week: 7 * DAY_MS,
  fortnight: 14 * DAY_MS,
};
const RELATIVE =
  /(?:([+-]?\s*\d+)|\b(next|last))\s*(year|month|fortnight|week|day|hour|minute|min|second|sec)s?\b(\s+ago)?|\b(yesterday|tomorrow|today|now)\b/g;

export function zoneOf({ context }: Call): string {
  const zone = context.exportedEnv?.TZ ?? "";
  return /^(?:(?:Etc\/)?UTC0?)?$/.test(zone) ? "UTC" : zone;
}

function zoneName(date: Date, timeZone: string, timeZoneName: "short" | "longOffset"): string {
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName }).formatToParts(date).at(-1)?.value ?? "";
  } catch {
    throw new Refusal(`the time zone ${timeZone}`, "use a name such as Europe/Paris");
  }
}

function offsetMs(date: Date, zone: string): number {
  const [, sign, hours = 0, minutes = 0] =
    (zone !== "UTC" && /([+-])(\d+):(\d+)/.exec(zoneName(date, zone, "longOffset"))) || [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

/** GNU's formats. The `strftime` package lacks widths, `%N` and ISO weeks, and its UTC shifts with the host's summer time. */
export function strftime(format: string, date: Date, zone = "UTC"): string {
  const offset = offsetMs(date, zone);
  const local = new Date(date.getTime() + offset);
  const [year, hour, weekday] = [local.getUTCFullYear(), local.getUTCHours(), local.getUTCDay()];
  const dayOf = (day: Date): number => Math.floor((day.getTime() - Date.UTC(day.getUTCFullYear(), 0)) / DAY_MS);
  const thursday = new Date(local.getTime() + (4 - (weekday || 7)) * DAY_MS);
  const numbers: Record<string, [value: number, width: number, pad?: string]> = {
    Y: [year, 1],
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
      if (letter === "Z") words.Z = zone === "UTC" ? zone : zoneName(date, zone, "short");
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

function absolute(text: string, zone: string): Date {
  const iso =
    /^(\d{4})[-/]?(\d\d?)[-/]?(\d\d?)(?:[t ]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?)?\s*(z|utc|gmt|[+-]\d\d:?\d\d)?$/.exec(
      text,
    );
  const isSpelt =
    /\b\d{4}\b/.test(text) &&
    /\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b|^\d\d?\/\d\d?\/\d{4}/.test(text);
  if (!iso && !isSpelt)
    throw /\d|day|noon/.test(text)
      ? new Refusal(`the date '${text}'`, "write it as 2024-01-31 12:00")
      : new Error(`invalid date '${text}'`);
  const [, year, month = "", day = "", hour = "0", minute = "00", second = "00", given] = iso ?? [];
  const hasZone = iso ? given !== undefined : /\b(?:utc|gmt|[ecmp][sd]t)\b|\s[+-]\d{4}/.test(text);
  const stamp = `${year}-${month.padStart(2, "0")}-${day.padStart(2, "0")}`;
  const date = new Date(
    iso
      ? `${stamp}T${hour.padStart(2, "0")}:${minute}:${second}${/\d/.test(given ?? "") ? given : "Z"}`
      : hasZone
        ? text
        : `${text} UTC`,
  );
  if (Number.isNaN(date.getTime()) || (iso && !new Date(stamp).toISOString().startsWith(stamp)))
    throw new Error(`invalid date '${text}'`);
  return hasZone ? date : new Date(date.getTime() - offsetMs(new Date(date.getTime() - offsetMs(date, zone)), zone));
}

/** The dates of `date -d`: `@seconds`, a calendar date, and steps such as `2 days ago`. */
export function parseDate(given: string, zone: string): Date {
  const text = given.trim().toLowerCase();
  if (/^@-?\d+(?:\.\d+)?$/.test(text)) return new Date(Number(text.slice(1)) * 1000);
  const base = text.replace(RELATIVE, "").trim();
  const date = base ? absolute(base, zone) : new Date();
  for (const [, count, direction, unit = "day", ago, word] of text.matchAll(RELATIVE)) {
    const size = count
      ? Number(count.replace(/\s/g, ""))
      : ({ next: 1, tomorrow: 1, last: -1, yesterday: -1 }[direction ?? word ?? ""] ?? 0);
    const steps = ago ? -size : size;
    if (unit === "year" || unit === "month") date.setUTCMonth(date.getUTCMonth() + steps * (unit === "year" ? 12 : 1));
    else date.setTime(date.getTime() + steps * (UNITS_MS[unit] ?? 0));
  }
  return date;
}

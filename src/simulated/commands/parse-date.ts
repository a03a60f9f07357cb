import { Refusal } from "../workarounds/notices.ts";
import { DAY_MS, DAYS, HOUR_MS, MONTHS, offsetMs } from "./time-zones.ts";
import { curly } from "./wording.ts";

/** What the items of a text have said so far. */
interface Reading {
  date?: [year: number | undefined, month: number, day: number];
  year?: number;
  /** Milliseconds since midnight. */
  time?: number;
  offset?: number;
  weekday?: [day: number, ordinal: number];
  steps?: Steps;
}

type Steps = Record<"months" | "days" | "ms", number>;

const UNITS: Record<string, [keyof Steps, number]> = {
  year: ["months", 12],
  month: ["months", 1],
  fortnight: ["days", 14],
  week: ["days", 7],
  day: ["days", 1],
  hour: ["ms", HOUR_MS],
  minute: ["ms", 60_000],
  min: ["ms", 60_000],
  second: ["ms", 1000],
  sec: ["ms", 1000],
};
const ORDINALS: Record<string, number> = { last: -1, this: 0, next: 1, first: 1, third: 3, fourth: 4, fifth: 5 };
const NEAR_DAYS: Record<string, number> = { yesterday: -1, today: 0, now: 0, tomorrow: 1 };
/** In hours east of Greenwich. */
const ZONES: Record<string, number> = {
  z: 0,
  ut: 0,
  utc: 0,
  gmt: 0,
  wet: 0,
  west: 1,
  bst: 1,
  cet: 1,
  cest: 2,
  eet: 2,
  eest: 3,
  msk: 3,
  ist: 5.5,
  sgt: 8,
  jst: 9,
  kst: 9,
  nzst: 12,
  nzdt: 13,
  est: -5,
  edt: -4,
  cst: -6,
  cdt: -5,
  mst: -7,
  mdt: -6,
  pst: -8,
  pdt: -7,
  akst: -9,
  akdt: -8,
  hst: -10,
};

const anyOf = (words: string[]): string => `(${words.join("|")})(?![a-z])`;
const spellings = (names: string[]): string[] =>
  names.flatMap((name) => [name.toLowerCase(), name.toLowerCase().slice(0, 3)]);
const indexIn = (names: string[], word: string): number =>
  names.findIndex((name) => name.toLowerCase().startsWith(word));

const MONTH = `${anyOf([...spellings(MONTHS), "sept"])}\\.?`;
const UNIT = `(${Object.keys(UNITS).join("|")})s?\\b`;
const COUNT = `(?:([+-]?\\s*\\d+|${Object.keys(ORDINALS).join("|")})\\s*)?`;
const OFFSET = "([+-])\\s*(\\d{1,4})(?::(\\d\\d))?(?!\\d)";
const YEAR = `(\\d{2,4})(?![\\d:]|\\s*(?:[ap]m|${UNIT}))`;

export class InvalidDate extends Error {}

function set<Key extends keyof Reading>(reading: Reading, key: Key, value: Reading[Key]): void {
  if (reading[key] !== undefined) throw new InvalidDate();
  reading[key] = value;
}

function setDate(reading: Reading, year: string | undefined, month: string, day: string): void {
  const century = year?.length === 2 ? (Number(year) < 69 ? 2000 : 1900) : 0;
  const number = /\d/.test(month) ? Number(month) : indexIn(MONTHS, month) + 1;
  set(reading, "date", [year ? century + Number(year) : undefined, number, Number(day)]);
}

function setTime(reading: Reading, hour: string, minute = "0", second = "0", half = ""): void {
  const [hours, minutes, seconds] = [Number(hour), Number(minute), Number(second.replace(",", "."))];
  if ((half ? hours < 1 || hours > 12 : hours > 23) || minutes > 59 || seconds >= 60) throw new InvalidDate();
  const ofDay = half ? (hours % 12) + (half === "p" ? 12 : 0) : hours;
  set(reading, "time", ofDay * HOUR_MS + minutes * 60_000 + Math.floor(seconds * 1000 + 1e-6));
}

function offsetOf(sign = "+", digits = "0", minutes = ""): number {
  const [hours, rest] = digits.length > 2 ? [digits.slice(0, -2), digits.slice(-2)] : [digits, minutes];
  if (Number(hours) > 24) throw new InvalidDate();
  return (sign === "-" ? -1 : 1) * (Number(hours) * HOUR_MS + Number(rest) * 60_000);
}

function step(reading: Reading, unit: string, count: number): void {
  const [kind, size] = UNITS[unit] as [keyof Steps, number];
  reading.steps ??= { months: 0, days: 0, ms: 0 };
  reading.steps[kind] += count * size;
}

const countOf = (text: string): number => ORDINALS[text] ?? Number(text.replace(/\s/g, ""));

/** The first pattern that matches takes the item. As in GNU's, a signed number after a time is its zone. */
const ITEMS: [pattern: string, take: (reading: Reading, ...groups: string[]) => void][] = [
  ["(\\d+)-(\\d\\d?)-(\\d\\d?)(?!\\d)(?:t(?=\\d))?", setDate],
  ["(\\d{4})/(\\d\\d?)/(\\d\\d?)", setDate],
  ["(\\d\\d?)/(\\d\\d?)(?:/(\\d+))?", (reading, month, day, year) => setDate(reading, year, month, day)],
  ["(\\d\\d?)(?::(\\d\\d?)(?::(\\d\\d?))?)?\\s*([ap])\\.?m\\b\\.?", setTime],
  [
    `(\\d\\d?):(\\d\\d?)(?::(\\d\\d?(?:[.,]\\d+)?))?(?:\\s*${OFFSET})?`,
    (reading, hour, minute, second, ...offset) => {
      setTime(reading, hour, minute, second);
      if (offset[0]) set(reading, "offset", offsetOf(...offset));
    },
  ],
  [`(\\d\\d?)[\\s-]*${MONTH}(?:[\\s-]*${YEAR})?`, (reading, day, month, year) => setDate(reading, year, month, day)],
  [
    `${MONTH}[\\s-]*(\\d\\d?)(?!\\d)(?:\\s*[,-]\\s*${YEAR})?`,
    (reading, month, day, year) => setDate(reading, year, month, day),
  ],
  [
    `${COUNT}${UNIT}(\\s+ago)?`,
    (reading, count = "1", unit, ago) => step(reading, unit, countOf(count) * (ago ? -1 : 1)),
  ],
  [anyOf(Object.keys(NEAR_DAYS)), (reading, word) => step(reading, "day", NEAR_DAYS[word] as number)],
  [
    `${COUNT}${anyOf([...spellings(DAYS), "tues", "thur", "thurs"])}\\.?,?`,
    (reading, count = "0", day) => set(reading, "weekday", [indexIn(DAYS, day), countOf(count)]),
  ],
  [
    `${anyOf(Object.keys(ZONES))}(?:\\s*${OFFSET}(?!\\s*${UNIT}))?`,
    (reading, zone, ...offset) => set(reading, "offset", (ZONES[zone] as number) * HOUR_MS + offsetOf(...offset)),
  ],
  ["(\\d{2}|\\d{4})(\\d\\d)(\\d\\d)(?!\\d)", setDate],
  [
    "(\\d{1,4})(?!\\d)",
    (reading, digits) => {
      if (reading.date && !reading.date[0] && (digits.length > 2 || reading.time !== undefined))
        set(reading, "year", Number(digits));
      else if (digits.length > 2) setTime(reading, digits.slice(0, -2), digits.slice(-2));
      else setTime(reading, digits);
    },
  ],
];

function read(text: string): Reading {
  const reading: Reading = {};
  for (let rest = text; rest !== ""; rest = rest.trimStart()) {
    const item = ITEMS.find(([pattern]) => new RegExp(`^${pattern}`).test(rest));
    if (!item && /^(?:[a-z]|[a-z]{1,3}t)\b/.test(rest)) throw new Refusal(`the date '${text}'`, "give a zone as +0100");
    if (!item) throw new InvalidDate();
    const [whole, ...groups] = new RegExp(`^${item[0]}`).exec(rest) as RegExpExecArray;
    item[1](reading, ...groups);
    rest = rest.slice(whole.length);
  }
  return reading;
}

function momentOf({ date, year: lateYear, time, offset, weekday, steps }: Reading, zone: string): Date {
  const now = new Date();
  // The wall clock, held as if it were in UTC.
  const wall = new Date(now.getTime() + offsetMs(now, zone));
  const keepsTime = time === undefined && steps && !date && !weekday;
  if (!keepsTime) wall.setTime(Math.floor(wall.getTime() / DAY_MS) * DAY_MS + (time ?? 0));
  if (date) {
    const [year = lateYear ?? wall.getUTCFullYear(), month, day] = date;
    wall.setUTCFullYear(year, month - 1, day);
    if (wall.getUTCMonth() !== month - 1 || wall.getUTCDate() !== day) throw new InvalidDate();
  } else if (weekday) {
    const [day, ordinal] = weekday;
    const ahead = (day - wall.getUTCDay() + 7) % 7;
    wall.setUTCDate(wall.getUTCDate() + ahead + 7 * (ordinal - Number(ordinal > 0 && ahead > 0)));
  }
  const localOffset = (): number => offsetMs(new Date(wall.getTime() - offsetMs(wall, zone)), zone);
  const startOffset = localOffset();
  // The start of summer time skips an hour.
  if (
    time !== undefined &&
    offset === undefined &&
    offsetMs(new Date(wall.getTime() - startOffset), zone) !== startOffset
  )
    throw new InvalidDate();
  wall.setUTCMonth(wall.getUTCMonth() + (steps?.months ?? 0), wall.getUTCDate() + (steps?.days ?? 0));
  if (Number.isNaN(wall.getTime())) throw new InvalidDate();
  // Steps from now do not follow a change to or from summer time.
  return new Date(wall.getTime() - (offset ?? (keepsTime ? startOffset : localOffset())) + (steps?.ms ?? 0));
}

/** The dates of `date -d`: `@seconds`, or in any order a day, a time, a zone, a weekday and steps such as `2 days ago`. */
export function parseDate(given: string, zone: string): Date {
  const [, ownZone = zone, rest = ""] = /^\s*(?:TZ="([^"]*)")?(.*)$/s.exec(given) ?? [];
  const text = rest
    .replace(/\(.*?\)/g, " ")
    .trim()
    .toLowerCase();
  try {
    const date = /^@\s*-?\d+(?:\.\d+)?$/.test(text)
      ? new Date(Number(text.slice(1)) * 1000)
      : momentOf(read(text), ownZone);
    if (Number.isNaN(date.getTime())) throw new InvalidDate();
    return date;
  } catch (error) {
    throw error instanceof InvalidDate ? new InvalidDate(`invalid date ${curly(given)}`) : error;
  }
}

/** The notice for a date with digits that `parseDate` drops. */
export function droppedDigits(command: string, text = ""): string | undefined {
  return /(?::\d\d|@\d+)[.,]\d{3}0*[1-9]/.test(text)
    ? `${command}: a time finer than a millisecond is not supported in this simulated shell: the later digits were dropped`
    : undefined;
}

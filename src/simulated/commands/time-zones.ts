import { Refusal } from "../workarounds/notices.ts";
import type { Call } from "./call.ts";

export const MONTHS: string[] =
  "January February March April May June July August September October November December".split(" ");
export const DAYS: string[] = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
export const HOUR_MS = 3_600_000;
export const DAY_MS: number = 24 * HOUR_MS;

/** A zone in POSIX's form without summer time, such as `JST-9`. Its hours count westwards. */
const FIXED = /^([A-Z]{3,5})([+-]?)(\d\d?)(?::(\d\d))?$/;

/** Each locale has abbreviations only for the zones near it. These are the ones that are also the tz database's. */
const LOCALES = ["en-US", "en-GB", "en-IN", "en-AU", "en-NZ", "en-ZA", "en-HK", "en-CA", "ja-JP"];
const SHARED = /^(?:[ECMPAN][SD]T|AK[SD]T|HST|GMT|UTC|BST|[WCE]ES?T|IST|A[ECW][SD]T|NZ[SD]T|SAST|[WCE]AT|HKT|JST)$/;
const OTHERS = new Map(
  Object.entries({
    GMT: "GMT",
    "Asia/Shanghai": "CST",
    "Asia/Taipei": "CST",
    "Asia/Seoul": "KST",
    "Asia/Singapore": "+08",
    "Asia/Dubai": "+04",
    "Europe/Moscow": "MSK",
    "America/Sao_Paulo": "-03",
  }),
);

export function zoneOf({ context }: Call): string {
  const zone = context.exportedEnv?.TZ?.replace(/^:/, "") ?? "";
  return /^(?:(?:Etc\/)?UTC0?)?$/.test(zone) ? "UTC" : zone;
}

function zoneName(date: Date, timeZone: string, timeZoneName: "short" | "longOffset", locale = "en-US"): string {
  try {
    const parts = new Intl.DateTimeFormat(locale, { timeZone, timeZoneName }).formatToParts(date);
    return parts.find(({ type }) => type === "timeZoneName")?.value ?? "";
  } catch {
    throw new Refusal(`the time zone ${timeZone}`, "use a name such as Europe/Paris");
  }
}

export function offsetMs(date: Date, zone: string): number {
  if (zone === "UTC") return 0;
  const fixed = FIXED.exec(zone);
  const [sign, hours = 0, minutes = 0] =
    fixed?.slice(2) ?? /([+-])(\d+):(\d+)/.exec(zoneName(date, zone, "longOffset"))?.slice(1) ?? [];
  return (sign === "-" ? -1 : 1) * (fixed ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

export function zoneAbbreviation(date: Date, zone: string): string {
  const known = zone === "UTC" ? zone : (FIXED.exec(zone)?.[1] ?? OTHERS.get(zone));
  if (known) return known;
  for (const locale of LOCALES) {
    const name = zoneName(date, zone, "short", locale);
    if (SHARED.test(name)) return name;
  }
  throw new Refusal(`the abbreviation of ${zone}`, "use a format with %z");
}

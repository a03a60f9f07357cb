import prettyBytes from "pretty-bytes";

export const ROOT = "/workspace";

export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${amount.toLocaleString("en-US")} ${amount === 1 ? noun : plural}`;
}

export function size(bytes: number): string {
  return prettyBytes(bytes, { binary: true });
}

/** From /workspace, if it lies there. */
export function shortPath(path: string): string {
  return path.startsWith(`${ROOT}/`) ? path.slice(ROOT.length + 1) : path;
}

export function sentence(message: string): string {
  return `${message.charAt(0).toUpperCase()}${message.slice(1)}.`;
}

export function revisionName(revision: string | number): string {
  return /^\d+$/.test(String(revision)) ? `revision ${revision}` : `snapshot ${revision}`;
}

const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;
const RELATIVE = new Intl.RelativeTimeFormat("en");
const MONTH_MS = 30 * 86_400_000;

export function ago(time: string, now: number): string {
  const past = now - Date.parse(time);
  // Another machine's clock may be a little ahead, and a file's time may be anything.
  if (past > MONTH_MS || past < -60_000) return new Date(time).toLocaleDateString("en", { dateStyle: "medium" });
  const [unit, ms] = UNITS.find(([, length]) => past >= length) ?? [];
  return unit && ms ? RELATIVE.format(-Math.floor(past / ms), unit) : "just now";
}

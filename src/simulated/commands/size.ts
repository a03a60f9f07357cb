const POWERS = "KMGT";

/** A count such as `10`, `4K` or `1MB`. */
export function sizeOf(text: string): number {
  const [, digits, unit, rest] = /^(\d+)(?:([kKMGTbc])(i?B)?)?$/.exec(text) ?? [];
  if (digits === undefined) throw new Error(`invalid number: '${text}'`);
  if (unit === "b") return Number(digits) * 512;
  return Number(digits) * (rest === "B" ? 1000 : 1024) ** (POWERS.indexOf(unit?.toUpperCase() ?? "-") + 1);
}

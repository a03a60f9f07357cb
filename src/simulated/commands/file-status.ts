import type { FsStat } from "just-bash";

/** The size that a folder reports on the usual Linux filesystems. */
const FOLDER_BYTES = 4096;

export function typeLetter({ isDirectory, isSymbolicLink }: Pick<FsStat, "isDirectory" | "isSymbolicLink">): string {
  return isSymbolicLink ? "l" : isDirectory ? "d" : "f";
}

export function modeText(stat: FsStat): string {
  const bits = Array.from("rwxrwxrwx", (letter, at) => (stat.mode & (0o400 >> at) ? letter : "-"));
  for (const [at, letter] of ["s", "s", "t"].entries()) {
    if (stat.mode & (0o4000 >> at)) bits[at * 3 + 2] = bits[at * 3 + 2] === "x" ? letter : letter.toUpperCase();
  }
  return typeLetter(stat).replace("f", "-") + bits.join("");
}

export function shownSize(stat: FsStat): number {
  return stat.isDirectory ? FOLDER_BYTES : stat.size;
}

/** The space that the file would take on a disk with blocks of 4 KiB. */
export function diskBytes(stat: FsStat): number {
  return stat.isSymbolicLink ? 0 : Math.ceil(shownSize(stat) / 4096) * 4096;
}

export function inodeOf({ identity }: FsStat): string {
  return /\d+$/.exec(identity ?? "")?.[0] ?? "0";
}

/** As `ls -h` prints it: rounded up. */
export function humanSize(size: number, base = 1024): string {
  if (size < base) return String(size);
  for (let power = 1; ; power++) {
    const tenths = Math.ceil((size / base ** power) * 10);
    const whole = Math.ceil(size / base ** power);
    if (whole < base) return (tenths < 100 ? (tenths / 10).toFixed(1) : whole) + ("KMGTPE"[power - 1] ?? "");
  }
}

/** The mode that `chmod`'s notation, octal or symbolic, makes of `from`. */
export function modeAfter(notation: string, from: number, isFolder = false): number {
  if (/^[0-7]{1,4}$/.test(notation)) return Number.parseInt(notation, 8);
  let mode = from & 0o7777;
  for (const clause of notation.split(",")) {
    const [, who, changes] = /^([ugoa]*)((?:[-+=](?:[ugo]|[rwxXst]*))+)$/.exec(clause) ?? [];
    if (!changes) throw new Error(`invalid mode: '${notation}'`);
    const sum = (letters: string, bits: Record<string, number>): number =>
      [...letters].reduce((all, letter) => all | (bits[letter] ?? 0), 0);
    const mask = who ? sum(who, { u: 0o4700, g: 0o2070, o: 0o1007, a: 0o7777 }) : 0o7755;
    for (const [, sign, letters = ""] of changes.matchAll(/([-+=])(\w*)/g)) {
      const copies = { u: ((mode >> 6) & 7) * 0o111, g: ((mode >> 3) & 7) * 0o111, o: (mode & 7) * 0o111 };
      const bits =
        mask &
        sum(letters, {
          ...copies,
          r: 0o444,
          w: 0o222,
          x: 0o111,
          X: isFolder || mode & 0o111 ? 0o111 : 0,
          s: 0o6000,
          t: 0o1000,
        });
      mode = sign === "-" ? mode & ~bits : (sign === "=" ? mode & ~(who ? mask : 0o7777) : mode) | bits;
    }
  }
  return mode;
}

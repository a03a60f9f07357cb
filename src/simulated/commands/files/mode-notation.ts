const CLASSES: Record<string, number> = { u: 0o4700, g: 0o2070, o: 0o1007, a: 0o7777 };

function sum(letters: string, bits: Record<string, number>): number {
  return [...letters].reduce((all, letter) => all | (bits[letter] ?? 0), 0);
}

/** The mode that `chmod`'s notation, octal or symbolic, makes of `from`. A folder keeps the `s` bits that it does not name. */
export function modeAfter(notation: string, from: number, isFolder: boolean, umask: number): number {
  let mode = from & 0o7777;
  const kept = isFolder ? 0o6000 : 0;
  if (/^0*[0-7]{1,4}$/.test(notation)) return Number.parseInt(notation, 8) | (notation.length < 5 ? mode & kept : 0);
  for (const clause of notation.split(",")) {
    const [, who, changes] = /^([ugoa]*)((?:[-+=](?:[ugo]|[rwxXst]*))+|(?<=^)[-+=]0*[0-7]{1,4})$/.exec(clause) ?? [];
    if (!changes) throw new Error(`invalid mode ‘${notation}’`);
    const affected = who ? sum(who, CLASSES) : 0o7777;
    for (const [, sign, letters = ""] of changes.matchAll(/([-+=])(\w*)/g)) {
      const copies = { u: ((mode >> 6) & 7) * 0o111, g: ((mode >> 3) & 7) * 0o111, o: (mode & 7) * 0o111 };
      const X = isFolder || mode & 0o111 ? 0o111 : 0;
      const named = sum(letters, { ...copies, r: 0o444, w: 0o222, x: 0o111, X, s: 0o6000, t: 0o1000 });
      const isOctal = /^\d/.test(letters);
      const bits = isOctal ? Number.parseInt(letters, 8) : named & (who ? affected : ~umask);
      const cleared = sign !== "=" ? 0 : isOctal ? affected : affected & ~kept;
      mode = sign === "-" ? mode & ~bits : (mode & ~cleared) | bits;
    }
  }
  return mode;
}

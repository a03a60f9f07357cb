import { CLASSES } from "./posix-regex.ts";

function characterSource(token: string): string {
  const [, negation, body] = /^\[([!^]?)(.+)\]$/su.exec(token) ?? [];
  const code = (char: string): string => `\\u{${char.codePointAt(0)?.toString(16)}}`;
  const members = body?.replace(/\[:(\w+):\]|\\?(.)/gsu, (item, name: string | undefined, char: string) =>
    name ? (CLASSES[name] ?? "") : item === "-" ? item : code(char),
  );
  return members !== undefined
    ? `[${negation ? "^" : ""}${members}]`
    : token === "?"
      ? "."
      : code([...token].at(-1) ?? "");
}

/** `fnmatch`, in which a star also matches `/` and a leading dot. It never backtracks further than the last star. */
export function namePattern(pattern: string, ignoreCase = false): (name: string) => boolean {
  const tokens = pattern.match(/\[[!^]?\]?(?:\[:\w+:\]|[^\]])*\]|\\?./gsu) ?? [];
  const runs: string[][] = [[]];
  for (const token of tokens) {
    if (token === "*") runs.push([]);
    else runs.at(-1)?.push(characterSource(token));
  }
  const flags = ignoreCase ? "isu" : "su";
  const tests = runs.map(
    (run, at) => new RegExp(run.join("") + (at === runs.length - 1 ? "$" : ""), flags + (at === 0 ? "y" : "g")),
  );
  return (name) => {
    let at = 0;
    for (const test of tests) {
      test.lastIndex = at;
      if (!test.test(name)) return false;
      at = test.lastIndex;
    }
    return true;
  };
}

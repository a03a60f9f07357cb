import { spelt } from "../posix-regex.ts";

/** Private-use characters that stand for `\U`, `\L`, `\E`, `\u` and `\l` until the output is known. */
const CASE_MARKS: Record<string, string> = {
  U: "\u{10e700}",
  L: "\u{10e701}",
  E: "\u{10e702}",
  u: "\u{10e703}",
  l: "\u{10e704}",
};
const [CASE_START, CASE_END] = ["\u{10e705}", "\u{10e706}"];
const CONTROLS: Record<string, string> = { n: "\n", t: "\t", r: "\r", a: "\x07", f: "\f", v: "\v" };

export const DELIMITER = "\uf8f0";

/** `text` as a replacement that just-bash takes literally. It unescapes a backslash twice. */
export function literalReplacement(text: string): string {
  return text.replace(/[\\&\n]/g, (char) => (char === "\\" ? "\\\\\\\\" : char === "&" ? "\\&" : "\\n"));
}

export function changesCase(replacement: string): boolean {
  return (replacement.match(/\\./gs) ?? []).some((pair) => /[ULul]/.test(pair));
}

export function replacementOf(given: string, groups: number, map: (char: string) => string): string {
  const translated = given.replace(/(?:\\(?:x[\da-fA-F]{1,2}|o[0-7]{1,3}|d\d{1,3}))+|\\?./gsu, (token) => {
    if (/^\\\d/.test(token) && Number(token[1]) > groups)
      throw new Error(`invalid reference ${token} on \`s' command's RHS`);
    if (token === "&" || /^\\\d/.test(token)) return token;
    if (/^\\[xod]./.test(token)) return literalReplacement(Array.from(spelt(token), map).join(""));
    if (!token.startsWith("\\")) return literalReplacement(map(token));
    const char = token.slice(1);
    if (char === "E" && !changesCase(given)) return "";
    return CASE_MARKS[char] ?? literalReplacement(map(CONTROLS[char] ?? char));
  });
  return changesCase(given) ? CASE_START + translated + CASE_END : translated;
}

/** Carries out the marks that `replacementOf` left. */
export function withCaseChanged(output: string): string {
  return output.replace(/\u{10e705}([^\u{10e706}]*)\u{10e706}/gu, (_, span: string) => {
    let [lasting, once, text] = ["", "", ""];
    for (const char of span) {
      const mark = Object.keys(CASE_MARKS).find((letter) => CASE_MARKS[letter] === char);
      if (mark === "u" || mark === "l") once = mark.toUpperCase();
      else if (mark) lasting = mark;
      else {
        const mode = once || lasting;
        const changed = mode === "U" ? char.toUpperCase() : mode === "L" ? char.toLowerCase() : char;
        text += changed.length === char.length ? changed : char;
        once = "";
      }
    }
    return text;
  });
}

/* Text that just-bash's parser would misread passes through it as the name of a variable, in hexadecimal. */

/** A part of a word, text that stands for itself, or the script of a command substitution. */
type Kind = "word" | "text" | "script";

const HIDDEN = /^__(word|text|script)_([\da-f]*)_(\w*)$/;

const decoded = (digits: string): string => Buffer.from(digits, "hex").toString();

export function hide(text: string, kind: Kind = "word"): string {
  return `__${kind}_${Buffer.from(text).toString("hex")}_`;
}

/** `rest` is what followed in the script, and so ran into the name. */
export function hiddenIn(name: string): { text: string; kind: Kind; rest: string } | undefined {
  const [, kind, digits = "", rest = ""] = (name.startsWith("__") && HIDDEN.exec(name)) || [];
  return kind ? { text: decoded(digits), kind: kind as Kind, rest } : undefined;
}

/** Makes just-bash's lexer take what follows for an ordinary word. It expands to nothing. */
export const PLAIN_WORD = "$''";

/** Follows each `@(...)` outside `[[ ]]`, which is a syntax error unless `extglob` was set on an earlier line. */
export const EXTENDED_GLOB: string = `$${hide("", "text")}`;

/** The pattern with which `${x^^}` stands for `${x~~}`, which the parser lacks. */
export const TOGGLE_CASE = "__toggle";

/** The name under which `local a=(...)` carries its list, which the parser keeps whole only in an assignment. */
export const LIST_CARRIER = "__list";

/** Respelt text, as nearly as it was written. */
export function asWritten(text: string): string {
  const shown = (_: string, kind: Kind, digits: string): string =>
    kind === "script" ? `$(${decoded(digits)})` : asWritten(decoded(digits));
  return text
    .replaceAll(PLAIN_WORD, "")
    .replace(new RegExp(`\\$\\(${LIST_CARRIER}=(\\(.*?\\)) \\)`, "gs"), "$1")
    .replace(/\$?__(word|text|script)_([\da-f]*)_(?:\\\n)*/g, shown);
}

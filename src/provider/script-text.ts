const QUOTED_OR_LINE_END = /'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\[^\r]|(?<=^|\s)#[^\r\n]*|\r\n/g;

/**
 * A script as saved on Windows runs as its author meant it. A carriage return is data, and stays, inside quotes and in
 * a script that also has plain line ends.
 */
export function scriptText(command: string): string {
  const script = command.replace(/^\uFEFF/, "");
  if (!script.includes("\r\n") || /(?<!\r)\n/.test(script)) return script;
  return script.replace(QUOTED_OR_LINE_END, (match) => (match === "\r\n" ? "\n" : match));
}

/** `text` as one word of a script. */
export function quoted(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** A command of exactly these words, with quotes only where they are needed. */
export function scriptOf(words: string[]): string {
  return words.map((word) => (/^[\w./:,+@%-]+$/.test(word) ? word : quoted(word))).join(" ");
}

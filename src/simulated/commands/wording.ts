// The forms that GNU's error messages share. A script that runs with `2>&1` has them in its output.

export const ESCAPES: Record<string, string> = {
  "\x07": "a",
  "\b": "b",
  "\t": "t",
  "\n": "n",
  "\v": "v",
  "\f": "f",
  "\r": "r",
};

/** With C's escapes for control characters. */
export function escapeControls(name: string): string {
  return name.replace(/\p{Cc}/gu, (char) => `\\${ESCAPES[char] ?? char.charCodeAt(0).toString(8).padStart(3, "0")}`);
}

/** As GNU's tools quote a name in what they print. */
export function quote(name: string): string {
  if (name.includes("'") && !/["$`\\!\p{Cc}]/u.test(name)) return `"${name}"`;
  const inner = name.replaceAll("'", "'\\''").replace(/\p{Cc}+/gu, (run) => `'$'${escapeControls(run)}''`);
  return /\p{Cc}$/u.test(name) ? `'${inner.slice(0, -1)}` : `'${inner}'`;
}

/** An error in the arguments of `command`, with the line that points to its help. */
export function misuse(command: string, message: string): Error {
  return new Error(`${message}\nTry '${command} --help' for more information.`);
}

/** As an argument is quoted in a UTF-8 locale. */
export function curly(text: string): string {
  return `‘${escapeControls(text.replaceAll("\\", "\\\\"))}’`;
}

/** A file's name at the start of a message, in quotes only if a shell would need them or it holds a colon. */
export function quoteIfOdd(name: string): string {
  return /^$|^[#~]|[ !"$&'()*:;<=>?[\\^`|\p{Cc}]/u.test(name) ? quote(name) : name;
}

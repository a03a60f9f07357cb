// The forms that GNU's error messages share. A script that runs with `2>&1` has them in its output.
import { escapeControls, quote } from "./files/paths.ts";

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

import { SHOWN } from "../shown.ts";

/** Kept free for the note that says what was left out. */
const NOTE_BYTES = 200;
const COMMAND_CHARS = 160;

/** The first lines of `text` that a model is shown, and how many those are. A first line that is too long is cut. */
export function head(text: string, maxLines = Infinity): { shown: string; lines: number; cutsLine: boolean } {
  // One code unit more than can fit, so that half a surrogate pair is always cut off.
  const bytes = Buffer.from(text.slice(0, SHOWN.maxBytes + 1));
  const room = SHOWN.maxBytes - NOTE_BYTES;
  let [end, lines] = [0, 0];
  for (; end < bytes.length && lines < Math.min(maxLines, SHOWN.maxLines - 1); lines++) {
    const next = bytes.indexOf("\n", end) + 1 || bytes.length;
    if (next > room) break;
    end = next;
  }
  if (lines > 0 || text === "")
    return { shown: text.slice(0, bytes.toString("utf8", 0, end).length), lines, cutsLine: false };
  for (end = room; ((bytes[end] ?? 0) & 0xc0) === 0x80; ) end--;
  return { shown: bytes.toString("utf8", 0, end), lines: 1, cutsLine: true };
}

/** The start of a command, for a row of a list. */
export function oneLine(command: string): string {
  const start = command.length > COMMAND_CHARS ? `${command.slice(0, COMMAND_CHARS).toWellFormed()}...` : command;
  return start.replace(/\r?\n/g, "\\n");
}

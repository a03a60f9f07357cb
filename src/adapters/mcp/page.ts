import { FsError } from "../../errors.ts";
import { countLines, joinLines } from "../../shell/cut-output.ts";
import { head } from "./head.ts";

interface PageRequest {
  /** What the text is, for an error. */
  name: string;
  /** The first line, counted from 1. */
  offset: number;
  limit?: number;
  /** How to get the rest of a line that is too long. */
  forLongLine: string;
}

/** As many lines from `offset` on as a model is shown, and then a note on how to go on. */
export function page(text: string, { name, offset, limit, forLongLine }: PageRequest): string {
  const total = countLines(text);
  if (offset > Math.max(total, 1)) throw new FsError("EINVAL", `offset is ${offset}, and ${name} has ${total} lines`);
  let start = 0;
  for (let line = 1; line < offset; line++) start = text.indexOf("\n", start) + 1;
  const { shown, lines, cutsLine } = head(text.slice(start), limit);
  const last = offset + lines - 1;
  const notes = [
    cutsLine && `Line ${last} is too long to show whole: ${forLongLine}.`,
    last < total && `Lines ${offset} to ${last} of ${total}. Go on with offset ${last + 1}.`,
  ].filter(Boolean);
  return notes.length > 0 ? joinLines(shown, `[${notes.join(" ")}]`) : shown;
}

import type { CommandLine } from "../../../command-line.ts";
import { type Bytes, bytesToText, textToBytes } from "../../workarounds/raw-bytes.ts";
import { displayWidth, nextTabStop } from "../display-width.ts";
import { sizeOf } from "../size.ts";
import type { Comparison } from "./formats.ts";

function blanks(from: number, to: number): string {
  const tabs = Math.floor(to / 8) - Math.floor(from / 8);
  return tabs > 0 ? "\t".repeat(tabs) + " ".repeat(to % 8) : " ".repeat(Math.max(0, to - from));
}

/** As much of a line as fits, and the column where that ends. */
function fitted(line: Bytes, indent: number, room: number): [text: Bytes, column: number] {
  let [text, wanted, column] = ["", 0, 0];
  for (const character of bytesToText(line).replace(/\n$/, "")) {
    const isInStep = wanted === column;
    wanted = character === "\t" ? nextTabStop(wanted) : character === "\r" ? 0 : wanted + displayWidth(character);
    if (character === "\t" ? !isInStep || wanted >= room : wanted > room) continue;
    text += character === "\r" ? `\r${blanks(0, indent)}` : character;
    column = wanted;
  }
  return [textToBytes(text), column];
}

export function sideBySide({ before, after, edits, isIgnored }: Comparison, options: CommandLine): Bytes {
  const width = sizeOf(options.value("W") ?? "130");
  const offset = Math.floor((width + 11) / 16) * 8;
  const half = Math.max(0, Math.min(offset - 3, width - offset));
  const second = half > 0 ? offset : width;
  function row(left: Bytes | undefined, given: string, right: Bytes | undefined): Bytes {
    const [leftEnds, rightEnds] = [left?.endsWith("\n"), right?.endsWith("\n")];
    const mark = given === "|" && leftEnds !== rightEnds ? (leftEnds ? "/" : "\\") : given;
    let [text, column] = fitted(left ?? "", 0, half);
    if (mark) {
      const gutter = (half + second - 1) >> 1;
      [text, column] = [text + blanks(column, gutter) + mark, gutter + 1];
    }
    if (right && right !== "\n") text += blanks(column, second) + fitted(right, second, half)[0];
    return leftEnds || rightEnds ? `${text}\n` : text;
  }
  let [text, x, y] = ["", 0, 0];
  function common(fromEnd: number, toEnd: number): void {
    while (x < fromEnd || y < toEnd) {
      const [left, right] = [x < fromEnd ? before[x++] : undefined, y < toEnd ? after[y++] : undefined];
      if (options.has("suppress-common-lines")) continue;
      if (options.has("left-column") || !right) text += left ? row(left, "(", undefined) : "";
      else text += row(left, left ? "" : ")", right);
    }
  }
  for (const { from, fromEnd, to, toEnd } of edits.filter((edit) => !isIgnored(edit))) {
    common(from, to);
    while (x < fromEnd && y < toEnd) text += row(before[x++], "|", after[y++]);
    while (y < toEnd) text += row(undefined, ">", after[y++]);
    while (x < fromEnd) text += row(before[x++], "<", undefined);
  }
  common(before.length, after.length);
  return text;
}

import type { Bytes } from "../workarounds/raw-bytes.ts";
import { linesOf, type Tool } from "./call.ts";
import { nextTabStop } from "./display-width.ts";
import { digitsAs, sizeOf } from "./size.ts";
import { curly, quote } from "./wording.ts";

interface Word {
  text: Bytes;
  /** The columns between it and the next word. */
  gap: number;
  hasStop: boolean;
  endsSentence: boolean;
}

interface Layout {
  width: number;
  goal: number;
  indent: number;
}

/** The best way to set the words from one on: what it costs, and its first line. */
interface Setting {
  cost: number;
  next: number;
  length: number;
}

function columnAfter(text: Bytes, start: number): number {
  return [...text].reduce((column, byte) => (byte === "\t" ? nextTabStop(column) : column + 1), start);
}

function wordsOf(line: Bytes, indent: number, isUniform: boolean): Word[] {
  let column = indent;
  return Array.from(line.matchAll(/([^ \t][^ \t\v\f\r]*)([ \t]*)/g), ({ 0: whole, 1: text = "", index }) => {
    const gap = columnAfter(whole, column) - column - text.length;
    column += text.length + gap;
    const isLast = index + whole.length === line.length;
    const hasStop = /[.?!][)\]'"]*$/.test(text);
    const endsSentence = hasStop && (isLast || gap > 1);
    return { text, hasStop, endsSentence, gap: isLast || isUniform ? (endsSentence ? 2 : 1) : gap };
  });
}

/** What it costs to begin a line with this word. The weights are those that give GNU's breaks. */
function breakCost(words: Word[], at: number): number {
  const [word, before] = [words[at] as Word, words[at - 1]];
  let cost = 70 ** 2;
  if (before?.hasStop) cost += before.endsSentence ? -(50 ** 2) : 600 ** 2;
  else if (before && /[!-/:-@[-`{-~]$/.test(before.text)) cost -= 40 ** 2;
  else if (before && words[at - 2]?.endsSentence) cost += Math.floor(200 ** 2 / (before.text.length + 2));
  if (/^[(['`"]/.test(word.text)) return cost - 40 ** 2;
  return word.endsSentence ? cost + Math.floor(150 ** 2 / (word.text.length + 2)) : cost;
}

/** Breaks a paragraph into lines that are near the goal, and near each other, in length. */
function brokenLines(words: Word[], { width, goal, indent }: Layout): Word[][] {
  const settings = Array<Setting>(words.length);
  for (let start = words.length - 1; start >= 0; start--) {
    let best: Setting = { cost: Infinity, next: 0, length: 0 };
    let length = indent;
    for (let next = start + 1; next <= words.length; next++) {
      length += (next > start + 1 ? (words[next - 2] as Word).gap : 0) + (words[next - 1] as Word).text.length;
      if (length >= width && next > start + 1) break;
      const rest = settings[next];
      const ragged = rest && rest.next < words.length ? 50 * (length - rest.length) ** 2 : 0;
      const cost = rest ? rest.cost + 100 * (goal - length) ** 2 + ragged : 0;
      if (cost < best.cost) best = { cost, next, length };
    }
    settings[start] = { ...best, cost: best.cost + breakCost(words, start) };
  }
  const lines: Word[][] = [];
  for (let at = 0; at < words.length; at = (settings[at] as Setting).next)
    lines.push(words.slice(at, settings[at]?.next));
  return lines;
}

function blanks(from: number, count: number, usesTabs: boolean): Bytes {
  const lastStop = Math.floor((from + count) / 8) * 8;
  if (!usesTabs || from + 1 >= lastStop) return " ".repeat(count);
  return "\t".repeat(lastStop / 8 - Math.floor(from / 8)) + " ".repeat(from + count - lastStop);
}

function printed(words: Word[], indent: number, usesTabs: boolean): Bytes {
  let [line, column, gap] = ["", 0, indent];
  for (const word of words) {
    line += blanks(column, gap, usesTabs) + word.text;
    [column, gap] = [column + gap + word.text.length, word.gap];
  }
  return `${line}\n`;
}

export const fmt: Tool = {
  name: "fmt",
  options: "w|width= g|goal= s|split-only u|uniform-spacing",
  prepare: digitsAs("w"),
  async run(call) {
    const { options } = call;
    const [wanted] = options.values("g").map(sizeOf).slice(-1);
    const width = sizeOf(options.value("w") ?? String(wanted === undefined ? 75 : wanted + 10));
    if (width > 2500) throw new Error(`invalid width: ${curly(String(width))}`);
    const goal = wanted ?? Math.floor((width * 187) / 200);
    const indentOf = (line: Bytes): number => columnAfter(/^[ \t]*/.exec(line)?.[0] ?? "", 0);
    const hasText = (line = ""): boolean => /[^ \t]/.test(line);
    for (const name of call.inputs) {
      const bytes = await call.attempt(`cannot open ${quote(name)} for reading`, () => call.read(name));
      if (bytes === undefined) continue;
      const lines = linesOf(bytes);
      let usesTabs = false;
      for (let start = 0, end = 1; start < lines.length; start = end++) {
        const indent = indentOf(lines[start] as Bytes);
        const goesOn = (line = ""): boolean => !options.has("s") && hasText(line) && indentOf(line) === indent;
        while (hasText(lines[start]) && goesOn(lines[end])) end++;
        const paragraph = lines.slice(start, end);
        usesTabs ||= paragraph.some((line) => line.includes("\t")) || /^ *\t/.test(lines[end] ?? "");
        const words = paragraph.flatMap((line) => wordsOf(line, indent, options.has("u")));
        const last = words.at(-1);
        if (last) Object.assign(last, { hasStop: true, endsSentence: true });
        else call.write("\n");
        for (const line of brokenLines(words, { width, goal, indent })) call.write(printed(line, indent, usesTabs));
        if (call.pauseIsDue) await call.drain();
      }
    }
  },
};

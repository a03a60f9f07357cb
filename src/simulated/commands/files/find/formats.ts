import { Refusal } from "../../../workarounds/notices.ts";
import { bytesToText, textToBytes } from "../../../workarounds/raw-bytes.ts";
import { conversionOf, formatInteger, formatText } from "../../c-format.ts";
import type { Call } from "../../call.ts";
import { strftime, zoneOf } from "../../dates.ts";
import { unescaped } from "../../escapes.ts";
import { escapeControls } from "../../wording.ts";
import { dateIn } from "../ls-format.ts";
import { look, withoutEndSlashes } from "../paths.ts";
import { diskBytes, inodeOf, modeText, OWNER, shownSize, TYPE_LETTERS, warnOfOtherTimes } from "../status.ts";
import type { Entry, Test } from "./entry.ts";

export type Output = (text: string) => void;

const DIRECTIVE = /%([-+ #0]*)(\d*)(?:\.(\d+))?([TACB].|.)/g;
const TIMES: Record<string, string> = {
  "": "%a %b %e %T.%N0 %Y",
  "@": "%s.%N0",
  "+": "%F+%T.%N0",
  T: "%T.%N0",
  X: "%T.%N0",
  S: "%S.%N0",
};

/** The directives that need no status. */
const NAMES: Record<string, (entry: Entry) => string> = {
  "%": () => "%",
  p: ({ shown }) => shown,
  f: ({ shown, name }) => (shown.endsWith("/") && name !== "/" ? `${name}/` : name),
  // GNU's takes the last slash of a name of one letter, such as `a/`, for the one before a name.
  h: ({ shown }) => (/^(.*)\//s.exec(withoutEndSlashes(shown)) ?? /^([^/]?\/*)\/$/s.exec(shown))?.[1] ?? ".",
  P: ({ shown, root }) => shown.slice(root.length).replace(/^\//, ""),
  H: ({ root }) => root,
  y: ({ type }) => type,
};

async function valueFor(call: Call, entry: Entry, letter: string): Promise<string | number> {
  if (letter === "d") return entry.depth;
  if (letter === "l") return entry.type === "l" ? call.tree.readlink(entry.path) : "";
  if (letter === "Y") {
    const target = await look(call, entry.path);
    return target ? TYPE_LETTERS[target.type] : "N";
  }
  const stat = await entry.stat();
  if (letter === "m") return stat.mode;
  const values: Record<string, string | number> = {
    ...{ s: shownSize(stat), k: diskBytes(stat) / 1024, b: diskBytes(stat) / 512, M: modeText(stat), n: stat.nlink },
    ...{ i: inodeOf(stat), u: OWNER.name, g: OWNER.name, U: OWNER.id, G: OWNER.id, D: 1 },
  };
  return String(values[letter] ?? strftime(TIMES[letter.slice(1)] ?? `%${letter[1]}`, stat.mtime, zoneOf(call)));
}

export function printing(call: Call, given: string, output: Output): Test {
  // Texts and directives in turn. `\c` ends the format.
  const pieces = given.replace(/(?<=(?:^|[^\\])(?:\\\\)*)\\c.*/s, "").split(/(%[-+ #0]*\d*(?:\.\d+)?(?:[TACB].|.))/s);
  const parts = pieces.map((piece, at) => {
    if (at % 2 === 0) return bytesToText(unescaped(textToBytes(piece)));
    const conversion = conversionOf([...piece.matchAll(DIRECTIVE)][0]?.slice(1) ?? [], () => 0);
    if (!/^(?:[%pfhPHdyYlsmMnkbiugUGDtac]|[TACB].)$/.test(conversion.letter)) throw new Refusal(`the format ${piece}`);
    if (/^[acACB]/.test(conversion.letter)) warnOfOtherTimes(call);
    return conversion;
  });
  return async (entry) => {
    let text = "";
    for (const part of parts) {
      if (typeof part === "string") text += part;
      else {
        const value = NAMES[part.letter]?.(entry) ?? (await valueFor(call, entry, part.letter));
        const letter = part.letter === "m" ? "o" : "d";
        text += typeof value === "string" ? formatText(value, part) : formatInteger(BigInt(value), { ...part, letter });
      }
    }
    output(text);
    return true;
  };
}

/** `-ls`. */
export function listing(call: Call, output: Output): Test {
  const escaped = (name: string): string =>
    escapeControls(name.replace(/[ "\\]/g, "\\$&")).replace(/[^\0-\x7f]+/g, (run) =>
      Array.from(Buffer.from(run), (byte) => `\\${byte.toString(8)}`).join(""),
    );
  const right = (value: string | number, width: number): string => String(value).padStart(width);
  return async (entry) => {
    const stat = await entry.stat();
    const target = entry.type === "l" ? ` -> ${escaped(await call.tree.readlink(entry.path))}` : "";
    const [owner, time] = [OWNER.name.padEnd(8), dateIn("locale", stat.mtime, zoneOf(call))];
    const start = [right(inodeOf(stat), 9), right(diskBytes(stat) / 1024, 6), modeText(stat), right(stat.nlink, 3)];
    output(`${[...start, owner, owner, right(shownSize(stat), 8), time, escaped(entry.shown)].join(" ")}${target}\n`);
    return true;
  };
}

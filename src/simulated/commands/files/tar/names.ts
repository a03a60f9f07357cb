// Which names tar is given, which it leaves out, and how it changes and prints them.
import { globMatcher } from "../../../../regex/glob.ts";
import { Refusal } from "../../../workarounds/notices.ts";
import { bytesToText, textToBytes } from "../../../workarounds/raw-bytes.ts";
import { type Call, inside, linesOf } from "../../call.ts";
import { strftime, zoneOf } from "../../dates.ts";
import { ByteRegex } from "../../posix-regex.ts";
import { escapeControls } from "../../wording.ts";
import { readWhole, withoutEndSlashes } from "../paths.ts";
import { modeText } from "../status.ts";
import type { Member } from "./format.ts";

const VERSION_CONTROL =
  "CVS RCS SCCS .svn .git .gitignore .gitattributes .gitmodules .cvsignore .hg .hgignore .hgtags .bzr";

/** A name, with what the options before it say. */
export interface Operand {
  name: string;
  /** Where `-C` has led. */
  folder: string;
  excluded: string[];
}

/** The operands in order, and what holds after the last. */
export async function operandsOf(call: Call): Promise<{ operands: Operand[]; last: Operand }> {
  const operands: Operand[] = [];
  let last: Operand = { name: "", folder: ".", excluded: [] };
  const linesIn = async (name: string, end: string): Promise<string[]> =>
    linesOf((await readWhole(call, name)).toString("latin1"), end)
      .filter(Boolean)
      .map(bytesToText);
  for (const { name, value } of call.options.given) {
    const exclude = (globs: string[]): Operand => ({ ...last, excluded: [...last.excluded, ...globs] });
    if (name === "C") last = { ...last, folder: value.startsWith("/") ? value : inside(last.folder, value) };
    else if (name === "exclude") last = exclude([value]);
    else if (name === "exclude-vcs") last = exclude(VERSION_CONTROL.split(" "));
    else if (name === "X") last = exclude(await linesIn(value, "\n"));
    else if (name === "add-file") operands.push({ ...last, name: value });
    else if (name === "T")
      for (const line of await linesIn(value, call.options.has("null") ? "\0" : "\n"))
        operands.push({ ...last, name: line });
  }
  return { operands, last };
}

/** A glob may match any run of whole names in a path. */
export function exclusion(globs: string[]): (name: string) => boolean {
  const spellings = globs.flatMap((glob) => [glob, `*/${glob}`, `${glob}/*`, `*/${glob}/*`]);
  const matches = globs.length > 0 ? globMatcher(spellings, "name") : undefined;
  return (name) => matches?.(withoutEndSlashes(name)) ?? false;
}

/** `name` without what would lead out of the folder. */
export function relativeName({ options }: Call, name: string): string {
  return options.has("P") ? name : name.replace(/^(?:.*\/)?\.\.(?:\/+|$)|^\/+/s, "") || ".";
}

function substitution(expression: string): (name: string) => string {
  const [start, pattern, replacement, flags] = expression.split(expression.charAt(1));
  if (start !== "s" || pattern === undefined || replacement === undefined || !/^[gix]*$/.test(flags ?? "-"))
    throw new Refusal(`the expression ${expression}`, "write s/OLD/NEW/ with a separator that is in neither");
  const regex = new ByteRegex(textToBytes(pattern), {
    syntax: flags?.includes("x") ? "extended" : "basic",
    fold: flags?.includes("i"),
  });
  return (name) => {
    const text = textToBytes(name);
    let [result, at] = ["", 0];
    for (
      let found = regex.exec(text);
      found;
      found = flags?.includes("g") && at > (found[0] ?? 0) ? regex.exec(text, at) : undefined
    ) {
      const spans = found;
      const group = (index: number): string => text.slice(spans[2 * index] ?? 0, spans[2 * index + 1] ?? 0);
      const filled = textToBytes(replacement).replace(/\\(.)|&/gs, (_, char = "0") =>
        /\d/.test(char) ? group(Number(char)) : char,
      );
      result += text.slice(at, found[0]) + filled;
      at = found[1] ?? 0;
    }
    return bytesToText(result + text.slice(at));
  };
}

/** What `--transform` makes of a name. */
export function transformer({ options }: Call): (name: string) => string {
  const steps = options
    .values("transform")
    .flatMap((text) => text.split(/;(?=s\W)/))
    .map(substitution);
  return (name) => steps.reduce((changed, step) => step(changed), name);
}

/** Prints each member as `-t` and `-v` do. */
export function lister(call: Call, level: number, print: (line: string) => void): (member: Member) => void {
  const shown = (name: string): string => escapeControls(name.replaceAll("\\", "\\\\"));
  // The column only ever grows.
  let width = 19;
  return ({ name, type, mode, mtime, target, owner, group, data }) => {
    if (level < 2) return level === 1 ? print(`${shown(name)}\n`) : undefined;
    const accounts = [owner, group].map((one) => (!call.options.has("numeric-owner") && one.name) || one.id).join("/");
    const size = String(data.length);
    width = Math.max(width, accounts.length + 1 + size.length);
    const letter = { file: "-", directory: "d", symlink: "l", hardlink: "h", other: "?" }[type];
    const time = strftime(call.options.has("full-time") ? "%F %T" : "%F %R", new Date(mtime * 1000), zoneOf(call));
    const link = type === "symlink" ? ` -> ${shown(target)}` : type === "hardlink" ? ` link to ${shown(target)}` : "";
    const bits = modeText({ type: "file", mode }).slice(1);
    print(`${letter}${bits} ${accounts}${size.padStart(width - accounts.length)} ${time} ${shown(name)}${link}\n`);
  };
}

import type { FileStatus } from "../../../vfs/vfs.ts";
import { bytesToText, textToBytes } from "../../workarounds/raw-bytes.ts";
import { conversionOf, formatInteger, formatText } from "../c-format.ts";
import type { Call, Tool } from "../call.ts";
import { strftime, zoneOf } from "../dates.ts";
import { unescaped } from "../escapes.ts";
import { misuse, quote } from "../wording.ts";
import { statusOf } from "./paths.ts";
import { deviceMinor, diskBytes, inodeOf, modeText, OWNER, shownSize, TYPE_BITS, warnOfOtherTimes } from "./status.ts";

const DEFAULT = `  File: %n%L
  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F
Device: %Hd,%Ld\tInode: %-11i Links: %h
Access: (%04a/%A)  Uid: (%5u/%8U)   Gid: (%5g/%8G)
Access: %x
Modify: %y
Change: %z
 Birth: -
`;
const TERSE = "%n %s %b %f %u %g %D %i %h %t %T %X %Y %Z %W %o\n";
const DIRECTIVE = /%([-+ #0']*)(\d*)(?:\.(\d*))?([HL][dr]|.)/gs;

export function kindName({ type, size, identity }: FileStatus): string {
  if (deviceMinor(identity)) return "character special file";
  if (type === "file") return size > 0 ? "regular file" : "regular empty file";
  return type === "symlink" ? "symbolic link" : type;
}

async function describe(call: Call, format: string, name: string, stat: FileStatus): Promise<string> {
  const target = stat.type === "symlink" ? await call.tree.readlink(call.path(name)) : undefined;
  const minor = deviceMinor(stat.identity) ?? 0;
  const numbers: Record<string, [value: number, letter?: string]> = {
    ...{ s: [shownSize(stat)], b: [diskBytes(stat) / 512], B: [512], o: [4096], a: [stat.mode, "o"] },
    ...{ f: [(minor ? 0o20000 : TYPE_BITS[stat.type]) | stat.mode, "x"], h: [stat.nlink], i: [Number(inodeOf(stat))] },
    ...{ u: [OWNER.id], g: [OWNER.id], d: [1], D: [1], Hd: [0], Ld: [1] },
    ...{
      t: [minor && 1],
      T: [minor],
      Hr: [minor && 1],
      Lr: [minor],
      r: [minor && 256 + minor],
      R: [minor && 256 + minor, "x"],
    },
  };
  const texts: Record<string, string> = {
    ...{ "%": "%", n: name, F: kindName(stat), A: modeText(stat), U: OWNER.name, G: OWNER.name, m: "/" },
    N: quote(name) + (target === undefined ? "" : ` -> ${quote(target)}`),
  };
  if (format === DEFAULT) texts.L = target === undefined ? "" : ` -> ${target}`;
  return format.replace(DIRECTIVE, (_, ...groups: string[]) => {
    const conversion = conversionOf(groups, () => 0);
    const { letter } = conversion;
    const [number, style = "d"] = numbers[letter] ?? [];
    if (number !== undefined) return formatInteger(BigInt(number), { ...conversion, letter: style });
    if (/[wxyz]/.test(letter)) return formatText(strftime("%F %T.%N %z", stat.mtime, zoneOf(call)), conversion);
    if (!/[WXYZ]/.test(letter)) return formatText(texts[letter] ?? "?", conversion);
    const digits = groups[2] === undefined ? 0 : Number(groups[2] || 9);
    const fraction = digits > 0 ? `.${strftime("%N", stat.mtime).padEnd(digits, "0").slice(0, digits)}` : "";
    return formatText(strftime("%s", stat.mtime) + fraction, { ...conversion, precision: undefined });
  });
}

/** just-bash's `stat` prints a format that it does not know as it stands, and follows links. */
export const stat: Tool = {
  name: "stat",
  options: "c|format= printf= t|terse L|dereference",
  async run(call) {
    const { options } = call;
    if (call.operands.length === 0) throw misuse(call.name, "missing operand");
    const given = options.all("c", "printf").at(-1);
    const own = given && (given.name === "c" ? `${given.value}\n` : bytesToText(unescaped(textToBytes(given.value))));
    const format = own ?? (options.has("t") ? TERSE : DEFAULT);
    const showsOtherTimes = Array.from(format.matchAll(DIRECTIVE)).some((found) => /[wxz]/i.test(found[4] ?? ""));
    for (const name of call.operands) {
      const status = await call.attempt(`cannot statx ${quote(name)}`, () =>
        statusOf(call, call.path(name), options.has("L")),
      );
      if (status && showsOtherTimes) warnOfOtherTimes(call);
      if (status) call.print(await describe(call, format, name, status));
    }
  },
};

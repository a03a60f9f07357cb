import type { FsStat } from "just-bash";
import { globMatcher } from "../../regex/glob.ts";
import { Refusal } from "../workarounds/notices.ts";
import { bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { conversionOf, formatText } from "./c-format.ts";
import type { Call, Tool } from "./call.ts";
import { strftime, zoneOf } from "./dates.ts";
import { unescaped } from "./escapes.ts";
import { diskBytes, humanSize, inodeOf, modeText, shownSize } from "./file-status.ts";
import { walk } from "./walk.ts";

const DEFAULT =
  "  File: %n\n  Size: %-10s\tBlocks: %-10b IO Block: 4096   %F\nAccess: (%04a/%A)  Uid: ( 1000/    user)   Gid: ( 1000/    user)\nModify: %y\n";

async function describe(call: Call, format: string, name: string, stat: FsStat): Promise<string> {
  const kind = stat.isDirectory
    ? "directory"
    : stat.isSymbolicLink
      ? "symbolic link"
      : stat.size > 0
        ? "regular file"
        : "regular empty file";
  const values: Record<string, string | number> = {
    "%": "%",
    n: name,
    N: `'${name}'${stat.isSymbolicLink ? ` -> '${await call.fs.readlink(call.path(name))}'` : ""}`,
    s: shownSize(stat),
    b: diskBytes(stat) / 512,
    B: 512,
    F: kind,
    a: (stat.mode & 0o7777).toString(8),
    A: modeText(stat),
    i: inodeOf(stat),
    u: 1000,
    g: 1000,
    U: "user",
    G: "user",
    Y: strftime("%s", stat.mtime),
    y: strftime("%F %T.%N %z", stat.mtime, zoneOf(call)),
  };
  return format.replace(/%([-0]*)(\d*)(?:\.(\d+))?(.)/g, (whole, ...groups: string[]) => {
    const conversion = conversionOf(groups, () => 0);
    const value = values[conversion.letter];
    if (value === undefined) throw new Refusal(`the format ${whole}`);
    return conversion.flags === "0"
      ? String(value).padStart(conversion.width, "0")
      : formatText(String(value), conversion);
  });
}

/** just-bash's `stat` prints a format that it does not know as it stands, and follows links. */
export const stat: Tool = {
  name: "stat",
  options: "c|format= printf= L|dereference",
  async run(call) {
    const { options, fs } = call;
    if (call.operands.length === 0) throw new Error("missing operand");
    const format = options.has("c")
      ? `${options.value("c")}\n`
      : bytesToText(unescaped(textToBytes(options.value("printf") ?? DEFAULT)));
    for (const name of call.operands) {
      const status = await call.attempt(`cannot statx '${name}'`, () =>
        fs[options.has("L") ? "stat" : "lstat"](call.path(name)),
      );
      if (status) call.print(await describe(call, format, name, status));
    }
  },
};

/** just-bash's `du` lacks `-b` and `-d`, and prints folders before what they hold. */
export const du: Tool = {
  name: "du",
  options: "a|all s|summarize c|total h|human-readable b|bytes k m d|max-depth= apparent-size exclude=",
  async run(call) {
    const { options } = call;
    const deepest = options.has("s") ? 0 : Number(options.value("d") ?? Infinity);
    const unit = { b: 1, k: 1024, m: 2 ** 20 }[options.last("b", "k", "m") ?? "k"];
    const print = (size: number, name: string): void =>
      call.print(`${options.has("h") ? humanSize(size) : Math.ceil(size / unit)}\t${name}\n`);
    const patterns = options
      .values("exclude")
      .flatMap((pattern) => [globMatcher([pattern], "name"), globMatcher([`*/${pattern}`], "name")]);
    const isCounted = (name: string): boolean => !patterns.some((matches) => matches(name));
    let total = 0;
    for (const operand of call.operands.length > 0 ? call.operands : ["."]) {
      const open: { name: string; size: number; isShown: boolean }[] = [];
      const closeTo = (depth: number): void => {
        for (const { name, size, isShown } of open.splice(depth).reverse()) if (isShown) print(size, name);
      };
      for await (const { name, stat: status, depth } of walk(call, operand, isCounted)) {
        if (!isCounted(name)) continue;
        closeTo(depth);
        open.push({
          name,
          size: 0,
          isShown: depth <= deepest && (depth === 0 || status.isDirectory || options.has("a")),
        });
        const size = options.has("b", "apparent-size") ? shownSize(status) : diskBytes(status);
        for (const folder of open) folder.size += size;
        total += size;
      }
      closeTo(0);
    }
    if (options.has("c")) print(total, "total");
  },
};

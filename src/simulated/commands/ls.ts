import { posix } from "node:path";
import type { FsStat } from "just-bash";
import { globMatcher } from "../../regex/glob.ts";
import { Refusal } from "../workarounds/notices.ts";
import { textToBytes } from "../workarounds/raw-bytes.ts";
import { type Call, inside, type Tool } from "./call.ts";
import { strftime, zoneOf } from "./dates.ts";
import { diskBytes, humanSize, inodeOf, modeText, shownSize } from "./file-status.ts";
import { compare, type Value, valueUnder } from "./sort-order.ts";

interface Entry {
  name: string;
  path: string;
  stat: FsStat;
}

const HALF_YEAR_MS = 15_778_476_000;
const TIME_STYLES: Record<string, string> = { "long-iso": "%F %R", "full-iso": "%F %T.%N %z" };
const ORDERS: Record<string, (entry: Entry) => Value> = {
  t: ({ stat }) => -stat.mtime.getTime(),
  S: ({ stat }) => -shownSize(stat),
  X: ({ name }) => posix.extname(name),
  v: ({ name }) => valueUnder("V")(name),
};
const NEEDS_STATUS = ["l", "g", "o", "full-time", "t", "S", "sort", "F", "i", "L"];

function isLong({ options }: Call): boolean {
  return options.has("l", "g", "o", "full-time");
}

function sorted({ options }: Call, entries: Entry[]): Entry[] {
  const letter = options.has("sort")
    ? { time: "t", size: "S", extension: "X", version: "v" }[options.value("sort") ?? ""]
    : options.last("t", "S", "X", "v");
  if (options.has("sort") && !letter) throw new Refusal(`--sort=${options.value("sort")}`);
  const [sign, foldersFirst] = [options.has("r") ? -1 : 1, options.has("group-directories-first")];
  const keyed = entries.map((entry) => ({
    entry,
    key: ORDERS[letter ?? ""]?.(entry) ?? 0,
    name: textToBytes(entry.name),
    rank: Number(foldersFirst && !entry.stat.isDirectory),
  }));
  return keyed
    .sort((a, b) => a.rank - b.rank || sign * (compare(a.key, b.key) || compare(a.name, b.name)))
    .map(({ entry }) => entry);
}

function timeOf(call: Call, time: Date): string {
  const style = call.options.has("full-time") ? "full-iso" : call.options.value("time-style");
  const age = Date.now() - time.getTime();
  const format =
    style === undefined
      ? age > -60_000 && age < HALF_YEAR_MS
        ? "%b %e %R"
        : "%b %e  %Y"
      : style.startsWith("+")
        ? style.slice(1)
        : TIME_STYLES[style];
  if (format === undefined) throw new Refusal(`--time-style=${style}`);
  return strftime(format, time, zoneOf(call));
}

async function print(call: Call, entries: Entry[]): Promise<void> {
  const { options } = call;
  const [long, classifies, slashes, numbers] = [
    isLong(call),
    options.has("F"),
    options.has("F", "p"),
    options.has("i"),
  ];
  const sizes = long
    ? entries.map(({ stat }) => (options.has("h") ? humanSize(shownSize(stat)) : String(shownSize(stat))))
    : [];
  const width = sizes.reduce((most, size) => Math.max(most, size.length), 0);
  const owners = "user ".repeat(2 - Number(options.has("g")) - Number(options.has("o", "G")));
  const lines: string[] = [];
  for (const [at, { name, path, stat }] of entries.entries()) {
    const mark = stat.isDirectory
      ? slashes
        ? "/"
        : ""
      : !classifies
        ? ""
        : stat.isSymbolicLink
          ? "@"
          : stat.mode & 0o111
            ? "*"
            : "";
    const shown = long && stat.isSymbolicLink ? `${name} -> ${await call.fs.readlink(path)}` : name + mark;
    const details = long
      ? `${modeText(stat)} ${stat.isDirectory ? 2 : 1} ${owners}${sizes[at]?.padStart(width)} ${timeOf(call, stat.mtime)} `
      : "";
    lines.push((numbers ? `${inodeOf(stat)} ` : "") + details + shown);
  }
  if (lines.length > 0) call.print(`${lines.join(options.has("m") ? ", " : "\n")}\n`);
}

async function listFolder(call: Call, { name: folder, path }: Entry, isHeaded: boolean): Promise<void> {
  const { options, fs } = call;
  const ignored = options.values("I").map((pattern) => globMatcher([pattern], "name"));
  const dots =
    options.last("a", "A") === "a"
      ? [".", ".."].map((name) => ({ name, isFile: false, isDirectory: true, isSymbolicLink: false }))
      : [];
  const [showsHidden, needsStatus] = [options.has("a", "A"), options.has(...NEEDS_STATUS)];
  const entries: Entry[] = [];
  for (const child of [...dots, ...(await fs.readdirWithFileTypes(path))]) {
    const { name } = child;
    if ((name.startsWith(".") && !showsHidden) || ignored.some((matches) => matches(name))) continue;
    const at = posix.join(path, name);
    const stat = needsStatus
      ? (options.has("L") && (await call.stat(at))) || (await fs.lstat(at))
      : { ...child, mode: 0, size: 0, mtime: new Date(0) };
    entries.push({ name, path: at, stat });
  }
  if (isHeaded) call.print(`${call.stdout ? "\n" : ""}${folder}:\n`);
  const total = entries.reduce((sum, { stat }) => sum + diskBytes(stat), 0);
  if (isLong(call)) call.print(`total ${options.has("h") ? humanSize(total) : total / 1024}\n`);
  const ordered = sorted(call, entries);
  await print(call, ordered);
  for (const entry of options.has("R") ? ordered : []) {
    if (entry.stat.isDirectory && !/^\.\.?$/.test(entry.name))
      await listFolder(call, { ...entry, name: inside(folder, entry.name) }, true);
  }
}

/** just-bash's `ls -l` shows every file as `-rw-r--r--`, and no link as a link. */
export const ls: Tool = {
  name: "ls",
  failure: 2,
  options: `1 a|all A|almost-all d|directory F|classify p h|human-readable l g o G|no-group r|reverse R|recursive S t X v U m i|inode L|dereference I|ignore= sort= group-directories-first full-time time-style= color?`,
  async run(call) {
    const { options, fs } = call;
    if (options.has("R") && options.has("L")) throw new Refusal("-R together with -L", "use find -L");
    const follows = options.has("L") || !(isLong(call) || options.has("d", "F"));
    const entries: Entry[] = [];
    for (const name of call.operands.length > 0 ? call.operands : ["."]) {
      const stat =
        (follows && (await call.stat(name))) ||
        (await call.attempt(`cannot access '${name}'`, () => fs.lstat(call.path(name))));
      if (stat) entries.push({ name, path: call.path(name), stat });
    }
    const isListed = ({ stat }: Entry): boolean => stat.isDirectory && !options.has("d");
    await print(
      call,
      sorted(
        call,
        entries.filter((entry) => !isListed(entry)),
      ),
    );
    for (const folder of sorted(call, entries.filter(isListed)))
      await listFolder(call, folder, call.operands.length > 1 || options.has("R"));
  },
};

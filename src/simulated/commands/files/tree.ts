import { globMatcher } from "../../../regex/glob.ts";
import { unlessPathError } from "../../../vfs/errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import { textToBytes } from "../../workarounds/raw-bytes.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { compare, type Value, valueUnder } from "../sort-order.ts";
import { look, withoutEndSlashes } from "./paths.ts";
import { modeText, shownSize } from "./status.ts";

interface Node {
  name: string;
  path: string;
  stat: FileStatus;
  /** Of what a symlink leads to, or else `stat`. */
  reached: FileStatus | undefined;
  /** Absent if it was not opened. */
  children?: Node[] | undefined;
  isUnreadable?: boolean;
}

const ORDERS: Record<string, (node: Node) => Value> = {
  name: () => 0,
  version: ({ name }) => valueUnder("V")(name),
  size: ({ stat }) => -shownSize(stat),
  mtime: ({ stat }) => Math.floor(stat.mtime.getTime() / 1000),
};
const LINES = { utf8: ["├── ", "└── ", "│\u00a0\u00a0 "], ascii: ["|-- ", "`-- ", "|   "], none: ["", "", ""] };

const isFolder = ({ reached }: Node): boolean => reached?.type === "directory";

function matcher({ options }: Call, option: string): ((name: string) => boolean) | undefined {
  const globs = options.values(option).flatMap((patterns) => patterns.split("|").map((one) => one.replace(/\/$/, "")));
  return globs.length > 0 ? globMatcher(globs, "name", options.has("ignore-case")) : undefined;
}

async function grow(call: Call, root: Node): Promise<void> {
  const { options, tree } = call;
  const [isIgnored, isWanted] = [matcher(call, "I"), matcher(call, "P")];
  const order =
    options.choice("sort", ...Object.keys(ORDERS)) ??
    (options.has("t") ? "mtime" : options.has("v") ? "version" : "name");
  const keyOf = ORDERS[order] as (node: Node) => Value;
  const [sign, rank] = [options.has("r") ? -1 : 1, options.has("dirsfirst") ? -1 : options.has("filesfirst") ? 1 : 0];
  const byOrder = (a: Node, b: Node): number =>
    rank * (Number(isFolder(a)) - Number(isFolder(b))) ||
    sign * (compare(keyOf(a), keyOf(b)) || compare(textToBytes(a.name), textToBytes(b.name)));

  async function open(folder: Node, levels: number): Promise<void> {
    const entries = await unlessPathError(tree.readdir(call.path(folder.path)));
    folder.isUnreadable = !entries;
    const children: Node[] = [];
    for (const { name } of entries ?? []) {
      if ((name.startsWith(".") && !options.has("a")) || isIgnored?.(name)) continue;
      const path = inside(withoutEndSlashes(folder.path), name);
      const stat = await look(call, path, false);
      if (!stat) continue;
      const node: Node = { name, path, stat, reached: stat.type === "symlink" ? await look(call, path) : stat };
      if (!isFolder(node) && (options.has("d") || isWanted?.(name) === false)) continue;
      if (stat.type === "directory" && levels > 1) await open(node, levels - 1);
      if (!options.has("prune") || options.has("d") || !isFolder(node) || node.children?.length) children.push(node);
    }
    folder.children = children.sort(byOrder);
  }
  await open(root, options.number("L") ?? Infinity);
}

function sizeText(size: number, isHuman: boolean): string {
  if (!isHuman || size < 1024) return String(size).padStart(isHuman ? 4 : 11);
  const power = Math.floor(Math.log2(size) / 10);
  const scaled = size / 1024 ** power;
  return scaled.toFixed(scaled < 10 ? 1 : 0).padStart(3) + "KMGT".charAt(power - 1);
}

async function label(call: Call, node: Node, isRoot: boolean): Promise<string> {
  const { options } = call;
  const { stat, reached } = node;
  const details = [
    ...(options.has("p") ? [modeText(stat)] : []),
    ...(options.has("s", "h") ? [sizeText(shownSize(stat), options.has("h"))] : []),
  ];
  const isLink = stat.type === "symlink" && !isRoot;
  const target = isLink ? ` -> ${await call.tree.readlink(call.path(node.path))}` : "";
  const mark = isFolder(node) ? (options.has("d") ? "" : "/") : reached && reached.mode & 0o111 ? "*" : "";
  const name = (options.has("f") ? node.path : node.name) + target + (options.has("F") ? mark : "");
  return (
    (details.length > 0 ? `[${details.join(" ")}]  ` : "") + name + (node.isUnreadable ? "  [error opening dir]" : "")
  );
}

/** just-bash's `tree` lacks `-I`, and draws and counts otherwise. */
export const tree: Tool = {
  name: "tree",
  options: "a d f F i p s h r t v n L= I= P= ignore-case prune dirsfirst filesfirst sort= charset= noreport",
  async run(call) {
    const { options } = call;
    if (options.number("L") === 0) throw new Error("Invalid level, must be greater than 0.");
    const charset = options.has("i") ? "none" : /^utf-?8$/i.test(options.value("charset") ?? "utf8") ? "utf8" : "ascii";
    const [middle, last, through] = LINES[charset];
    let [folders, files] = [0, 0];
    async function draw({ children = [], isUnreadable }: Node, indent: string): Promise<void> {
      if (isUnreadable) call.exitCode = 2;
      for (const [at, node] of children.entries()) {
        const isLast = at === children.length - 1;
        call.print(`${indent}${isLast ? last : middle}${await label(call, node, false)}\n`);
        if (isFolder(node)) folders++;
        else files++;
        await draw(node, indent + (isLast && through ? "    " : through));
      }
    }
    for (const given of call.operands.length > 0 ? call.operands : ["."]) {
      const name = options.has("f") ? withoutEndSlashes(given) : given;
      const stat = await look(call, name, false);
      if (!stat) {
        call.print(`${name}  [error opening dir]\n`);
        call.exitCode = 2;
        continue;
      }
      const root: Node = { name, path: name, stat, reached: await look(call, name) };
      await grow(call, root);
      call.print(`${await label(call, root, true)}\n`);
      if (root.isUnreadable) files++;
      else if (root.children?.length) folders++;
      await draw({ ...root, isUnreadable: false }, "");
    }
    const report = [`${folders} director${folders === 1 ? "y" : "ies"}`, `${files} file${files === 1 ? "" : "s"}`];
    if (!options.has("noreport")) call.print(`\n${report.slice(0, options.has("d") ? 1 : 2).join(", ")}\n`);
  },
};

import { globMatcher } from "../../../regex/glob.ts";
import type { FolderEntry } from "../../../vfs/vfs.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { textToBytes } from "../../workarounds/raw-bytes.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { compare, type Value, valueUnder } from "../sort-order.ts";
import { quote } from "../wording.ts";
import { type Listed, ListFormat } from "./ls-format.ts";
import { look, statusOf, withoutEndSlashes } from "./paths.ts";
import { presentAt } from "./placing.ts";
import { shownSize, warnOfOtherTimes } from "./status.ts";

const ORDERS: Record<string, (entry: Listed) => Value> = {
  t: ({ stat }) => -(stat?.mtime.getTime() ?? 0),
  S: ({ stat }) => (stat ? -shownSize(stat) : 0),
  X: ({ name }) => textToBytes(/\.[^.]*$/.exec(name)?.[0] ?? ""),
  v: ({ name }) => valueUnder("V")(name),
};
const ORDER_NAMES: Record<string, string> = { time: "t", size: "S", extension: "X", version: "v", none: "U", f: "U" };
const DOTS: FolderEntry[] = [".", ".."].map((name) => ({ name, type: "directory" }));

/** One run of `ls`. */
class Listing {
  readonly #call: Call;
  readonly #format: ListFormat;
  readonly #order: string;
  readonly #isShown: (name: string) => boolean;
  #hasPrinted = false;

  constructor(call: Call) {
    const { options } = call;
    this.#call = call;
    this.#format = new ListFormat(call);
    const asksOtherTime = options.has("u", "c") || options.values("time").some((time) => !time.startsWith("m"));
    if (asksOtherTime) warnOfOtherTimes(call);
    const { name, value } = options.all("t", "S", "X", "v", "U", "f", "sort").at(-1) ?? {};
    const order = value || name || (asksOtherTime && this.#format.layout !== "l" ? "t" : "");
    if (value && !ORDER_NAMES[value]) throw new Refusal(`--sort=${value}`);
    this.#order = ORDER_NAMES[order] ?? order;
    const showsHidden = options.has("a", "A", "f");
    const globs = [...options.values("I"), ...(showsHidden ? [] : options.values("hide"))];
    if (options.has("B")) globs.push("*~", ".*~");
    // A wildcard does not match the dot that starts a name.
    const [plain, dotted] = [globs, globs.filter((glob) => glob.startsWith("."))].map((some) =>
      some.length > 0 ? globMatcher(some, "name") : undefined,
    );
    this.#isShown = (entry) => (entry.startsWith(".") ? showsHidden && !dotted?.(entry) : !plain?.(entry));
  }

  async run(): Promise<void> {
    const call = this.#call;
    const { options, operands } = call;
    const follows = options.has("L", "H");
    const entersLinks = !(this.#format.layout === "l" || this.#format.marks === "F" || options.has("d"));
    const entries: Listed[] = [];
    for (const name of operands.length > 0 ? operands : ["."]) {
      const path = call.path(name);
      let stat = await call.attempt(`cannot access ${quote(name)}`, () => statusOf(call, path, follows));
      const target = entersLinks && stat?.type === "symlink" ? await presentAt(call, name, true) : undefined;
      if (target === false) continue;
      if (target?.type === "directory") stat = target;
      if (stat) entries.push({ name, path, type: stat.type, stat });
    }
    const sorted = await this.#sorted(entries);
    const isOpened = ({ type }: Listed): boolean => type === "directory" && !options.has("d");
    const [files, folders] = [sorted.filter((entry) => !isOpened(entry)), sorted.filter(isOpened)];
    await this.#format.print(files, folders);
    if (files.length > 0 && folders.length > 0) call.print("\n");
    for (const folder of folders) await this.#list(folder, operands.length > 1 || options.has("R"), []);
  }

  /** Trouble with a name that was not on the command line gives exit code 1. */
  async #minor<T>(subject: string, work: () => Promise<T>): Promise<T | undefined> {
    const before = this.#call.exitCode;
    const result = await this.#call.attempt(subject, work);
    if (result === undefined) this.#call.exitCode = before || 1;
    return result;
  }

  async #list({ name: folder, path, stat }: Listed, isHeaded: boolean, above: string[]): Promise<void> {
    const call = this.#call;
    const { options, tree } = call;
    const [subject, read] = [`cannot open directory ${quote(folder)}`, () => tree.readdir(path)];
    const children = await (above.length > 0 ? this.#minor(subject, read) : call.attempt(subject, read));
    if (!children) return;
    if (stat && above.includes(stat.identity)) return call.fail(`${folder}: not listing already-listed directory`);
    const follows = options.has("L");
    const needsTypes = options.has("R", "group-directories-first") || this.#format.marks !== "none";
    const needsStatus = this.#format.needsStatus || /[tS]/.test(this.#order) || (follows && needsTypes);
    const dots = /[af]/.test(options.last("a", "A", "f") ?? "") ? DOTS : [];
    const entries: Listed[] = [];
    for (const { name, type } of [...dots, ...children]) {
      if (!this.#isShown(name)) continue;
      const entry: Listed = { name, path: inside(path, name), type };
      if (needsStatus) {
        const shown = quote(inside(folder, name));
        entry.stat = await this.#minor(`cannot access ${shown}`, () => statusOf(call, entry.path, follows));
        entry.type = entry.stat?.type ?? type;
      }
      entries.push(entry);
    }
    if (isHeaded) call.print(`${this.#hasPrinted ? "\n" : ""}${this.#format.quoted(folder).replaceAll("\\ ", " ")}:\n`);
    this.#hasPrinted = true;
    this.#format.printTotal(entries);
    const sorted = await this.#sorted(entries);
    await this.#format.print(sorted);
    if (!options.has("R")) return;
    await call.drain();
    for (const entry of sorted) {
      if (entry.type !== "directory" || /^\.\.?$/.test(entry.name)) continue;
      const name = inside(withoutEndSlashes(folder), entry.name);
      await this.#list({ ...entry, name }, true, [...above, stat?.identity ?? ""]);
    }
  }

  async #sorted(entries: Listed[]): Promise<Listed[]> {
    const call = this.#call;
    if (this.#order === "U") return entries;
    const [sign, keyOf] = [call.options.has("r") ? -1 : 1, ORDERS[this.#order]];
    const keyed = entries.map((entry) => ({ entry, key: keyOf?.(entry) ?? 0, name: textToBytes(entry.name), rank: 0 }));
    for (const one of call.options.has("group-directories-first") ? keyed : []) {
      const { type, path } = one.entry;
      one.rank = Number((type === "symlink" ? (await look(call, path))?.type : type) !== "directory");
    }
    return keyed
      .sort((a, b) => a.rank - b.rank || sign * (compare(a.key, b.key) || compare(a.name, b.name)))
      .map(({ entry }) => entry);
  }
}

/** just-bash's `ls -l` shows every file as `-rw-r--r--`, and no link as a link. */
export const ls: Tool = {
  name: "ls",
  failure: 2,
  options: `1 l g o n|numeric-uid-gid m x C format= w|width= a|all A|almost-all f d|directory R|recursive I|ignore= hide=
    B|ignore-backups F|classify p file-type indicator-style= h|human-readable si block-size= k|kibibytes G|no-group
    i|inode s|size r|reverse S t X v U sort= group-directories-first L|dereference H|dereference-command-line
    u c time= full-time time-style= N|literal Q|quote-name b|escape q|hide-control-chars quoting-style= zero color?`,
  async run(call) {
    if (/^(?:|always|yes|force)$/.test(call.options.value("color") ?? "never") && call.context.exportedEnv?.LS_COLORS)
      throw new Refusal("colored output", "use --color=never");
    await new Listing(call).run();
  },
};

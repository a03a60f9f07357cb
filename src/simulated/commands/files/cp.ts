import { childPath, isWithin } from "../../../paths.ts";
import { unlessPathError } from "../../../vfs/errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { quote } from "../wording.ts";
import { folderName, isSameFile, isStream, look, readWhole, statusOf, stepsOf, succeeds, writeWhole } from "./paths.ts";
import { backUp, backupStyle, destinations, isSameName, mayReplace, PLACING, presentAt, typeClash } from "./placing.ts";

const ATTRIBUTES = ["mode", "timestamps", "ownership", "links", "context", "xattr"];

/** The attributes that a copy keeps. */
function preserved({ options }: Call): Set<string> {
  const kept = new Set<string>();
  for (const { name, value } of options.all("a", "d", "p", "preserve", "no-preserve")) {
    const list = name === "a" ? "all" : name === "d" ? "links" : value || "mode,timestamps";
    for (const attribute of list.replace(/\ball\b/, ATTRIBUTES.join()).split(",")) {
      const whole = ATTRIBUTES.find((each) => each.startsWith(attribute));
      if (!whole) throw new Error(`invalid argument '${attribute}' for '--${name}'`);
      kept[name === "no-preserve" ? "delete" : "add"](whole);
    }
  }
  return kept;
}

/** Gives `target` the bytes of `source`. A file that is there keeps its mode and its other names. */
export async function copyBytes(call: Call, source: string, target: string, present?: FileStatus): Promise<void> {
  if (isStream(call, source) || isStream(call, target) || (present && present.nlink > 1))
    return writeWhole(call, target, await readWhole(call, source));
  await call.tree.cp(call.path(source), call.path(target));
  if (present) await setMode(call, target, present.mode);
}

async function setMode(call: Call, name: string, mode: number): Promise<void> {
  if ((await call.tree.stat(call.path(name))).mode !== mode) await call.tree.chmod(call.path(name), mode);
}

/** One run of `cp`. */
class Copying {
  readonly #call: Call;
  readonly #kept: Set<string>;
  readonly #links: string;
  /** The copy of each file that has several names. */
  readonly #copies = new Map<string, string>();
  /** The source of each operand's copy. */
  readonly #made = new Map<string, FileStatus>();
  /** The folder that the operand at hand is copied to. */
  #top: FileStatus | undefined;
  /** The operand at hand and its target. */
  #operands: string[] = [];

  constructor(call: Call) {
    const { options } = call;
    this.#call = call;
    this.#kept = preserved(call);
    this.#links = options.last("L", "P", "d", "a", "H") ?? (options.has("r") && !options.has("l") ? "P" : "L");
  }

  async operand(source: string, target: string): Promise<void> {
    const call = this.#call;
    const parents: [string, FileStatus][] = [];
    for (const step of call.options.has("parents") ? stepsOf(source).slice(0, -1) : []) {
      const stat = await call.attempt(`failed to get attributes of ${quote(step)}`, () =>
        call.tree.stat(call.path(step)),
      );
      if (stat?.type !== "directory") return stat && call.fail(`${quote(step)} is not a directory`);
      const folder = target.slice(0, target.length - (source.length - step.length));
      if (await look(call, folder)) continue;
      const make = (): Promise<void> => call.tree.mkdir(call.path(folder));
      if (!(await succeeds(call, `cannot make directory ${quote(folder)}`, make))) return;
      if (call.options.has("v")) call.print(`${step} -> ${folder}\n`);
      parents.unshift([folder, stat]);
    }
    this.#top = undefined;
    this.#operands = [source, target];
    await this.#copy(source, target, []);
    for (const [folder, stat] of parents) await this.#setAttributes(folder, stat, true);
  }

  /** `above` has the folders that are being copied. */
  async #copy(source: string, target: string, above: FileStatus[]): Promise<void> {
    const call = this.#call;
    const { options } = call;
    if (isStream(call, target) || (isStream(call, source) && !options.has("r", "a", "s", "l")))
      return void (await call.attempt(`cannot copy ${quote(source)}`, () => this.#stream(source, target)));
    const follows = this.#links === "L" || (this.#links === "H" && above.length === 0);
    const stat = await call.attempt(`cannot stat ${quote(source)}`, () => statusOf(call, call.path(source), follows));
    if (!stat) return;
    const isFolder = stat.type === "directory";
    if (isFolder && !options.has("r", "a")) return call.fail(`-r not specified; omitting directory ${quote(source)}`);
    const replaces = options.has("remove-destination", "s", "l") || backupStyle(call) !== "none";
    const present = await presentAt(call, target, stat.type === "file" && !replaces);
    if (present === false) return;
    const earlier = above.length === 0 ? this.#made.get(target) : undefined;
    if (isSameFile(earlier, stat) && backupStyle(call) === "none")
      return call.warn(`cp: warning: source ${quote(source)} specified more than once\n`);
    if (present && !isFolder && options.last("n", "i") === "n") return;
    if (present && (await this.#isSame(source, stat, target, present, replaces))) {
      if (!options.has("l") || isFolder) call.fail(`${quote(source)} and ${quote(target)} are the same file`);
      return;
    }
    if (present && !isFolder && !(await mayReplace(call, options.last("n", "i"), stat, target, present))) return;
    const clash = present && typeClash(source, stat, target, present);
    if (clash) return call.fail(clash);
    if (earlier && !isFolder && backupStyle(call) !== "numbered")
      return call.fail(`will not overwrite just-created ${quote(target)} with ${quote(source)}`);
    const kind = isFolder ? "directory" : options.has("s") ? "symbolic link" : "regular file";
    const isDone = await succeeds(call, `cannot create ${kind} ${quote(target)}`, () =>
      isFolder ? this.#folder(source, stat, target, present, above) : this.#file(source, stat, target, present),
    );
    if (isDone && above.length === 0) this.#made.set(target, stat);
  }

  async #stream(source: string, target: string): Promise<void> {
    const call = this.#call;
    const isNew = !isStream(call, target) && !(await look(call, target));
    await copyBytes(call, source, target);
    // The copy gets the mode of a pipe.
    if (isNew && /^\/dev\/(?:stdin|fd)/.test(call.path(source))) await setMode(call, target, 0o600);
    if (call.options.has("v")) call.print(`${quote(source)} -> ${quote(target)}\n`);
  }

  /** Whether the copy would destroy its source. */
  async #isSame(source: string, stat: FileStatus, target: string, present: FileStatus, replaces: boolean) {
    const call = this.#call;
    if (isSameFile(stat, present)) return !replaces || call.options.has("l", "s") || isSameName(call, source, target);
    if (backupStyle(call) !== "none" || (stat.type === "symlink") === (present.type === "symlink")) return false;
    if (present.type === "symlink" && call.options.has("remove-destination", "s", "l")) return false;
    return isSameFile(await look(call, source), await look(call, target));
  }

  async #file(source: string, stat: FileStatus, target: string, found: FileStatus | undefined): Promise<void> {
    const call = this.#call;
    const { options, tree } = call;
    const [from, to] = [call.path(source), call.path(target)];
    const backup = found ? await backUp(call, target, source) : "";
    const mayBeShared = this.#kept.has("links") && (stat.nlink > 1 || /[LH]/.test(this.#links));
    const twin = mayBeShared ? this.#copies.get(stat.identity) : undefined;
    const isLink = options.has("s", "l");
    const isForced = options.has("f") && (isLink || !(await tree.access(to, "w")));
    const isInTheWay = options.has("remove-destination") || twin || (stat.type === "symlink" && !isLink) || isForced;
    if (found && !backup && isInTheWay) await tree.rm(to);
    const present = backup || isInTheWay ? undefined : found;
    const isAnnounced = isLink || stat.type === "symlink" || options.has("remove-destination");
    const removal = found && !backup && isInTheWay ? `removed ${quote(target)}\n` : "";
    const line = `${quote(source)} -> ${quote(target)}${backup}\n`;
    if (options.has("v")) call.print(isAnnounced && !isLink ? removal + line : line + removal);
    if (options.has("s")) {
      if (source.startsWith("/") || isSameFile(await look(call, "."), await look(call, folderName(target))))
        return tree.symlink(source, to);
      return call.fail(`${target}: can make relative symbolic links only in current directory`);
    }
    if (options.has("l")) return tree.link(stat.type === "symlink" ? from : await tree.realpath(from), to);
    if (twin) return tree.link(twin, to);
    if (stat.type === "symlink") await tree.symlink(await tree.readlink(from), to);
    else if (!(await tree.access(from, "r")))
      return call.fail(`cannot open ${quote(source)} for reading: Permission denied`);
    else if (!present && (await tree.lookup(to)))
      return call.fail(`not writing through dangling symlink ${quote(target)}`);
    else {
      if (options.has("attributes-only")) await tree.appendFile(to, Buffer.of());
      else await copyBytes(call, source, target, present);
      await this.#setAttributes(target, stat, !present);
    }
    if (mayBeShared) this.#copies.set(stat.identity, to);
  }

  async #folder(source: string, stat: FileStatus, target: string, found: FileStatus | undefined, above: FileStatus[]) {
    const call = this.#call;
    const { tree } = call;
    if (isSameFile(stat, this.#top)) {
      call.parent.noticeLack("cp", "stopping where GNU's does", "a partial copy is left, which you should remove");
      return call.fail(`cannot copy a directory, ${this.#operands.map(quote).join(", into itself, ")}`);
    }
    if (above.some((folder) => isSameFile(folder, stat)))
      return call.fail(`cannot copy cyclic symbolic link ${quote(source)}`);
    if (!found && above.length === 0 && (await this.#copiesWhole(source, stat, target))) return;
    if (!found) await tree.mkdir(call.path(target));
    if (!found && call.options.has("v")) call.print(`${quote(source)} -> ${quote(target)}\n`);
    this.#top ??= await tree.stat(call.path(target));
    const entries = await call.attempt(`cannot access ${quote(source)}`, () => tree.readdir(call.path(source)));
    for (const { name } of entries ?? [])
      await this.#copy(inside(source, name), inside(target, name), [...above, stat]);
    await this.#setAttributes(target, stat, !found);
  }

  /** A new tree in which nothing needs care is one edit of the workspace, which shares the data. */
  async #copiesWhole(source: string, stat: FileStatus, target: string): Promise<boolean> {
    const call = this.#call;
    const { tree } = call;
    if (this.#links === "L" || call.options.has("v", "l", "s", "attributes-only", "no-preserve")) return false;
    const [from, to] = [await tree.realpath(call.path(source)), call.path(target)];
    const parent = await unlessPathError(tree.realpath(call.path(folderName(target))));
    if (parent === undefined || isWithin(parent, from)) return false;
    const times: [string, Date][] = [];
    const needsStatus = this.#kept.has("timestamps") || this.#kept.has("links");
    const isPlain = async (path: string): Promise<boolean> => {
      const kind: (Partial<FileStatus> & { mode: number }) | undefined =
        await tree[needsStatus ? "lstat" : "lookup"](path);
      if (!kind || (kind.type !== "directory" && this.#kept.has("links") && kind.nlink !== 1)) return false;
      if (kind.type === "symlink") return true;
      const needed = kind.type === "directory" ? 0o500 : 0o400;
      if ((kind.mode & needed) !== needed || this.#newMode({ ...stat, ...kind }) !== kind.mode) return false;
      if (kind.mtime && this.#kept.has("timestamps")) times.push([to + path.slice(from.length), kind.mtime]);
      for (const { name } of kind.type === "directory" ? await tree.readdir(path) : [])
        if (!(await isPlain(childPath(path, name)))) return false;
      return true;
    };
    if (!(await isPlain(from))) return false;
    await tree.cp(from, to, { recursive: true });
    for (const [path, time] of times) await tree.utimes(path, time, time);
    return true;
  }

  #newMode({ type, mode }: FileStatus): number {
    if (this.#kept.has("mode")) return mode;
    const isFolder = type === "directory";
    const isDropped = this.#call.options.values("no-preserve").some((list) => /mode|all/.test(list));
    return (isDropped ? (isFolder ? 0o777 : 0o666) : mode & (isFolder ? 0o1777 : 0o777)) & ~this.#call.umask;
  }

  async #setAttributes(target: string, source: FileStatus, isNew: boolean): Promise<void> {
    const call = this.#call;
    if (this.#kept.has("timestamps")) await call.tree.utimes(call.path(target), source.mtime, source.mtime);
    if (isNew || this.#kept.has("mode")) await setMode(call, target, this.#newMode(source));
  }
}

/** just-bash's `cp` lacks `-a`, `-f` and `-t`, ignores `-p`, and under `-n` skips a whole folder. */
export const cp: Tool = {
  name: "cp",
  options: `r|R|recursive a|archive p preserve? no-preserve= f|force i|interactive n|no-clobber u|update L|dereference
    P|no-dereference d H l|link s|symbolic-link parents remove-destination attributes-only strip-trailing-slashes
    x|one-file-system reflink? sparse= ${PLACING}`,
  async run(call) {
    const { options } = call;
    if (options.has("l") && options.has("s")) throw new Error("cannot make both hard and symbolic links");
    if (options.last("n", "i") === "n" && options.has("b", "backup", "S"))
      throw new Error("options --backup and --no-clobber are mutually exclusive");
    const copying = new Copying(call);
    for (const [source, target] of await destinations(call)) await copying.operand(source, target);
  },
};

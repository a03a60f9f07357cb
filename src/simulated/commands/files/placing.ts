// What cp, mv, ln and install have in common: where each source goes, and what becomes of a file that is in the way.

import { hasCode } from "../../../errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import { type Call, inside } from "../call.ts";
import { misuse, quote } from "../wording.ts";
import { folderName, isSameFile, lastName, look, withoutEndSlashes } from "./paths.ts";

export const PLACING = "t|target-directory= T|no-target-directory v|verbose b backup? S|suffix=";

const BACKUP_STYLES = { none: /^(?:none|off)$/, simple: /^(?:simple|never)$/, numbered: /^(?:numbered|t)$/ };

/** Each source with the name that it is to get. `entersLink`: a link to a folder counts as that folder. */
export async function destinations(call: Call, entersLink = true): Promise<[string, string][]> {
  const { options } = call;
  const given = [...call.operands];
  const target = options.value("t") ?? given.pop();
  if (target === undefined || (given.length === 0 && options.has("t"))) throw misuse(call.name, "missing file operand");
  if (given.length === 0) throw misuse(call.name, `missing destination file operand after ${quote(target)}`);
  if (options.has("T") && (options.has("t") || given.length > 1)) throw new Error("extra operand with -T");
  backupStyle(call);
  const sources = options.has("strip-trailing-slashes") ? given.map(withoutEndSlashes) : given;
  const keepsPath = options.has("parents");
  if (!options.has("T") && (await look(call, target, entersLink))?.type === "directory") {
    const nameOf = (source: string): string => (keepsPath ? source : lastName(source).replace(/^\.\.$/, "."));
    return sources.map((source) => [source, inside(withoutEndSlashes(target), nameOf(source).replace(/^\/+/, ""))]);
  }
  if (keepsPath) throw misuse(call.name, "with --parents, the destination must be a directory");
  if (sources.length > 1 || options.has("t")) {
    const reason = (await look(call, target, entersLink)) ? "Not a directory" : "No such file or directory";
    throw new Error(`target ${options.has("t") ? "directory " : ""}${quote(target)}: ${reason}`);
  }
  return [[sources[0] ?? "", target]];
}

export function backupStyle({ options, context }: Call): keyof typeof BACKUP_STYLES | "existing" {
  if (!options.has("b", "backup", "S")) return "none";
  const given = options.value("backup") || context.exportedEnv?.VERSION_CONTROL || "existing";
  if (/^(?:existing|nil)$/.test(given)) return "existing";
  const [style] = Object.entries(BACKUP_STYLES).find(([, spellings]) => spellings.test(given)) ?? [];
  if (!style) throw new Error(`invalid argument '${given}' for 'backup type'`);
  return style as keyof typeof BACKUP_STYLES;
}

/** The name under which `target` is to be kept, if a backup was asked for. */
export async function backupName(call: Call, given: string): Promise<string | undefined> {
  const [style, target] = [backupStyle(call), withoutEndSlashes(given)];
  if (style === "none") return undefined;
  const start = `${lastName(target)}.~`;
  const siblings = style === "simple" ? [] : await call.tree.readdir(call.path(folderName(target)));
  const highest = siblings
    .map(({ name }) => (name.startsWith(start) ? Number(/^([1-9]\d*)~$/.exec(name.slice(start.length))?.[1] ?? 0) : 0))
    .reduce((most, number) => Math.max(most, number), 0);
  if (style === "numbered" || highest > 0) return `${target}.~${highest + 1}~`;
  return target + (call.options.value("S") || call.context.exportedEnv?.SIMPLE_BACKUP_SUFFIX || "~");
}

/** Moves `target` to its backup, if one was asked for, and gives what `-v` says of that. */
export async function backUp(call: Call, target: string, source?: string): Promise<string> {
  const backup = await backupName(call, target);
  if (backup === undefined) return "";
  if (source !== undefined && (await isSameName(call, source, backup)))
    throw new Error(`backing up ${quote(target)} might destroy source; ${quote(source)} left as it is`);
  await call.tree.rename(call.path(target), call.path(backup));
  return ` (backup: ${quote(backup)})`;
}

/** Whether both spell one entry of one folder, and not merely one file. */
export async function isSameName(call: Call, a: string, b: string): Promise<boolean> {
  return lastName(a) === lastName(b) && isSameFile(await look(call, folderName(a)), await look(call, folderName(b)));
}

/** Whether `-n`, `-u` and `-i` let `target` be replaced. */
export async function mayReplace(
  call: Call,
  policy: string | undefined,
  source: FileStatus,
  target: string,
  present: FileStatus,
): Promise<boolean> {
  if (policy === "n" || (call.options.has("u") && source.type !== "directory" && source.mtime <= present.mtime))
    return false;
  return policy !== "i" || call.confirm(`overwrite ${quote(target)}?`);
}

/** What is at `target`: undefined if nothing is, and false, once reported, if it cannot be looked at. */
export async function presentAt(call: Call, target: string, follows: boolean): Promise<FileStatus | undefined | false> {
  const path = call.path(target);
  const ifMissing = (error: unknown): undefined => {
    if (!hasCode(error, "ENOENT")) throw error;
  };
  const found = await call.attempt(`cannot stat ${quote(target)}`, async () => [
    await (follows ? call.tree.stat(path) : call.tree.lstat(path)).catch(ifMissing),
  ]);
  return found ? found[0] : false;
}

/** GNU's words for a folder and a file that cannot replace each other. */
export function typeClash(source: string, stat: FileStatus, target: string, present: FileStatus): string | undefined {
  if ((stat.type === "directory") === (present.type === "directory")) return undefined;
  return stat.type === "directory"
    ? `cannot overwrite non-directory ${quote(target)} with directory ${quote(source)}`
    : `cannot overwrite directory ${quote(target)} with non-directory`;
}

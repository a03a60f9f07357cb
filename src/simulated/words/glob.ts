import { unlessPathError } from "../../vfs/errors.ts";
import type { FolderEntry } from "../../vfs/vfs.ts";
import type { Shell } from "../steps/shell.ts";
import { Pattern } from "./pattern.ts";

/** As in the locale C.UTF-8: by code point. */
export function compareText(a: string, b: string): number {
  if (/[\ud800-\udfff]/.test(a + b)) return Buffer.compare(Buffer.from(a), Buffer.from(b));
  return a < b ? -1 : a > b ? 1 : 0;
}

/** The paths that `glob` matches, sorted. Undefined if it has no wildcard. */
export async function expandGlob(shell: Shell, glob: string): Promise<string[] | undefined> {
  const { extglob = false, nocaseglob = false, globstar, dotglob } = shell.state.shoptOptions;
  const segments = glob.split("/");
  const options = { extended: extglob, fold: nocaseglob, singleBytes: shell.hasSingleBytes };
  const patterns = segments.map((segment) => new Pattern(segment, options));
  const firstWild = patterns.findIndex(({ plain }) => plain === undefined);
  if (firstWild < 0) return undefined;
  const ignored = (shell.variables.get("GLOBIGNORE") ?? "").split(":").filter(Boolean);
  const showsHidden = dotglob || ignored.length > 0;
  const { tree } = shell.files;
  const found = new Set<string>();

  async function list(folder: string): Promise<FolderEntry[]> {
    const entries = (await unlessPathError(tree.readdir(shell.path(folder || ".")))) ?? [];
    shell.run.scope.consumeLimited(
      "glob_operations",
      entries.length + 1,
      shell.run.limits.maxGlobOperations,
      "glob expansion",
    );
    return entries;
  }

  /** `folder` is empty or ends in a slash. `**` enters no symlink. */
  async function descend(folder: string, index: number): Promise<void> {
    const isLast = index === segments.length - 1;
    if (!isLast) await match(folder, index + 1);
    for (const { name, type } of await list(folder)) {
      if (name.startsWith(".") && !showsHidden) continue;
      if (isLast) found.add(folder + name);
      if (type === "directory") await descend(`${folder}${name}/`, index);
      else if (type === "symlink" && !isLast && (folder || segments[index + 1] === "" || index > 0))
        await match(`${folder}${name}/`, index + 1);
    }
  }

  async function match(folder: string, index: number): Promise<void> {
    const pattern = patterns[index] as Pattern;
    const isLast = index === segments.length - 1;
    if (pattern.plain !== undefined) {
      const path = folder + pattern.plain;
      if (!isLast) await match(`${path}/`, index + 1);
      else if (path && (await unlessPathError(tree.lstat(shell.path(path))))) found.add(path);
    } else if (globstar && segments[index] === "**") {
      const isFolder = folder && isLast && (await unlessPathError(tree.stat(shell.path(folder))));
      if (isFolder) found.add(index > firstWild ? folder.slice(0, -1) : folder);
      await descend(folder, index);
    } else {
      const takesHidden = showsHidden || /^(?:[@*+?]\((?:.*\|)?)?\\?\./.test(segments[index] as string);
      for (const { name, type } of await list(folder)) {
        if ((name.startsWith(".") && !takesHidden) || !pattern.matches(name)) continue;
        if (isLast) found.add(folder + name);
        else if (type !== "file") await match(`${folder}${name}/`, index + 1);
      }
    }
  }

  await match("", 0);
  const unwanted = ignored.map((source) => new Pattern(source, options));
  return [...found].filter((path) => !unwanted.some((pattern) => pattern.matches(path))).sort(compareText);
}

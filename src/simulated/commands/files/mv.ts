import { unlessPathError } from "../../../vfs/errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import type { Call, Tool } from "../call.ts";
import { quote } from "../wording.ts";
import { ENDS_IN_DOTS, folderName, isSameFile, look, succeeds } from "./paths.ts";
import { backUp, backupStyle, destinations, isSameName, mayReplace, PLACING, presentAt, typeClash } from "./placing.ts";

/** Whether the move would destroy its source. */
async function isSame(call: Call, source: string, stat: FileStatus, target: string, present: FileStatus) {
  const backsUp = backupStyle(call) !== "none";
  if (isSameFile(stat, present)) return !backsUp || isSameName(call, source, target);
  if (backsUp || stat.type !== "symlink" || present.type === "symlink") return false;
  if (!isSameFile(present, await look(call, source))) return false;
  return isSameName(call, await call.tree.realpath(call.path(source)), target);
}

async function isInside(call: Call, name: string, folder: string): Promise<boolean> {
  const real = (path: string) => unlessPathError(call.tree.realpath(call.path(path)));
  const [inner, outer] = [await real(folderName(name)), await real(folder)];
  return inner !== undefined && `${inner}/`.startsWith(`${outer}/`);
}

/** Whether it moved. `isOurs`: this command has put `target` there. */
async function move(call: Call, source: string, target: string, isOurs: boolean): Promise<boolean | undefined> {
  const { options, tree } = call;
  const stat = await call.attempt(`cannot stat ${quote(source)}`, () => tree.lstat(call.path(source)));
  const present = stat && (await presentAt(call, target, false));
  if (!stat || present === false) return;
  const subject = `cannot move ${quote(source)} to ${quote(target)}`;
  const policy = options.last("n", "i", "f");
  if (present && policy === "n") return;
  if (present && (await isSame(call, source, stat, target, present)))
    return void call.fail(`${quote(source)} and ${quote(target)} are the same file`);
  if (ENDS_IN_DOTS.test(source)) return void call.fail(`${subject}: Device or resource busy`);
  if (present && !(await mayReplace(call, policy, stat, target, present))) return;
  const clash = present && backupStyle(call) === "none" && typeClash(source, stat, target, present);
  if (clash) return void call.fail(clash);
  if (isOurs && present?.type !== "directory" && backupStyle(call) !== "numbered")
    return void call.fail(`will not overwrite just-created ${quote(target)} with ${quote(source)}`);
  if (stat.type === "directory" && (await isInside(call, target, source)))
    return void call.fail(`cannot move ${quote(source)} to a subdirectory of itself, ${quote(target)}`);
  return succeeds(call, subject, async () => {
    const backup = present ? await backUp(call, target, source) : "";
    await tree.rename(call.path(source), call.path(target));
    if (options.has("v")) call.print(`renamed ${quote(source)} -> ${quote(target)}${backup}\n`);
  });
}

/** just-bash's `mv` lacks `-t`, follows a link that it should move, and mistakes `dir/`. */
export const mv: Tool = {
  name: "mv",
  options: `f|force i|interactive n|no-clobber u|update strip-trailing-slashes ${PLACING}`,
  async run(call) {
    if (call.options.last("n", "i", "f") === "n" && call.options.has("b", "backup", "S"))
      throw new Error("options --backup and --no-clobber are mutually exclusive");
    const made = new Set<string>();
    for (const [source, target] of await destinations(call))
      if (await move(call, source, target, made.has(target))) made.add(target);
  },
};

import { logCaught } from "../../../debug.ts";
import { hasCode, PermissionDenied, pathError } from "../../../errors.ts";
import { unlessPathError } from "../../../vfs/errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { curly, misuse, quote } from "../wording.ts";
import { ENDS_IN_DOTS, folderName, look, succeeds, withoutEndSlashes } from "./paths.ts";
import { kindName } from "./stat.ts";

interface Manner {
  isForced: boolean;
  asks: "never" | "once" | "always";
}

function mannerOf({ options }: Call): Manner {
  const manner: Manner = { isForced: false, asks: "never" };
  for (const { name, value } of options.all("f", "i", "I", "interactive")) {
    const isNever = name === "f" || /^(?:never|no|none)$/.test(value);
    manner.asks = isNever ? "never" : name === "I" || value === "once" ? "once" : "always";
    manner.isForced = name === "f" || (isNever && manner.isForced);
  }
  return manner;
}

/** Whether a whole tree went in one edit. If something in it is forbidden, nothing has changed. */
async function removesWhole(call: Call, path: string): Promise<boolean> {
  try {
    await call.tree.rm(path, { recursive: true });
    return true;
  } catch (error) {
    if (!(error instanceof PermissionDenied || hasCode(error, "ENOTDIR"))) throw error;
    logCaught(error);
    return false;
  }
}

/** Whether the folder that holds `name` may still be removed. */
async function remove(call: Call, name: string, stat: FileStatus, manner: Manner): Promise<boolean> {
  const { options, tree } = call;
  const [path, subject, asks] = [call.path(name), `cannot remove ${quote(name)}`, manner.asks === "always"];
  const isFolder = stat.type === "directory";
  if (isFolder && options.has("r")) {
    if (!asks && !options.has("v") && (await removesWhole(call, path))) return true;
    const entries = await unlessPathError(tree.readdir(path));
    if (asks && entries?.length && !(await call.confirm(`descend into directory ${quote(name)}?`))) return false;
    let isEmptied = true;
    for (const entry of entries ?? []) {
      const child = inside(withoutEndSlashes(name), entry.name);
      const status = await call.attempt(`cannot remove ${quote(child)}`, () => tree.lstat(call.path(child)));
      if (!status || !(await remove(call, child, status, manner))) isEmptied = false;
    }
    if (!isEmptied) return false;
  }
  if (asks && !(await call.confirm(`remove ${kindName(stat)} ${quote(name)}?`))) return true;
  // The slash of `link/` leads into the folder, and then nothing of that name can be removed.
  if (
    manner.isForced &&
    options.has("r") &&
    name.endsWith("/") &&
    (await look(call, withoutEndSlashes(name), false))?.type === "symlink"
  )
    return true;
  const isGone = await succeeds(call, subject, () => tree.rm(path));
  if (isGone && options.has("v")) call.print(`removed ${isFolder ? "directory " : ""}${quote(name)}\n`);
  return isGone;
}

/** just-bash's `rm` follows links to see what they are, hides every error under `-f`, and removes `.` and `/`. */
export const rm: Tool = {
  name: "rm",
  options: "r|R|recursive f|force v|verbose d|dir i I interactive? preserve-root? one-file-system",
  async run(call) {
    const { options, operands, tree } = call;
    const manner = mannerOf(call);
    if (operands.length === 0 && !manner.isForced) throw misuse(call.name, "missing operand");
    const isMuch = options.has("r") || operands.length > 3;
    if (manner.asks === "once" && isMuch && !(await call.confirm(`remove ${operands.length} arguments?`))) return;
    for (const name of operands) {
      const [path, subject] = [call.path(name), `cannot remove ${quote(name)}`];
      await call.attempt(subject, async () => {
        const stat = await tree.lstat(path).catch((error) => {
          logCaught(error);
          if (!manner.isForced || !hasCode(error, "ENOENT", "ENOTDIR")) throw error;
        });
        if (!stat) return;
        if (stat.type !== "directory") await remove(call, name, stat, manner);
        else if (!options.has("r", "d")) call.fail(`${subject}: Is a directory`);
        else if (ENDS_IN_DOTS.test(name))
          call.fail(`refusing to remove '.' or '..' directory: skipping ${quote(name)}`);
        else if ((await tree.realpath(path)) === "/") call.fail("it is dangerous to operate recursively on '/'");
        else await remove(call, name, stat, manner);
      });
    }
  },
};

/** Whether it went. */
async function removeFolder(call: Call, name: string): Promise<boolean | undefined> {
  const path = call.path(name);
  if (call.options.has("v")) call.print(`rmdir: removing directory, ${quote(name)}\n`);
  return call.attempt(`failed to remove ${quote(name)}`, async () => {
    if ((await call.tree.lstat(withoutEndSlashes(path))).type !== "directory")
      throw pathError("ENOTDIR", "rmdir", path);
    if (/(?:^|\/)\.\/*$/.test(name)) throw pathError("EINVAL", "rmdir", path);
    if (call.options.has("ignore-fail-on-non-empty") && (await unlessPathError(call.tree.readdir(path)))?.length)
      return false;
    await call.tree.rm(path);
    return true;
  });
}

/** just-bash's `rmdir` lacks `--ignore-fail-on-non-empty`. */
export const rmdir: Tool = {
  name: "rmdir",
  options: "p|parents v|verbose ignore-fail-on-non-empty",
  async run(call) {
    if (call.operands.length === 0) throw misuse(call.name, "missing operand");
    for (let name of call.operands)
      while ((await removeFolder(call, name)) && call.options.has("p") && /\/[^/]/.test(name)) name = folderName(name);
  },
};

export const unlink: Tool = {
  name: "unlink",
  options: "",
  async run(call) {
    const [name, extra] = call.operands;
    if (name === undefined) throw misuse(call.name, "missing operand");
    if (extra !== undefined) throw misuse(call.name, `extra operand ${curly(extra)}`);
    await call.attempt(`cannot unlink ${quote(name)}`, async () => {
      const path = call.path(name);
      if ((await call.tree.lstat(path)).type === "directory") throw pathError("EISDIR", "unlink", path);
      await call.tree.rm(path);
    });
  },
};

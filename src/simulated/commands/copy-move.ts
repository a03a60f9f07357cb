import { posix } from "node:path";
import type { FsStat } from "just-bash";
import { Refusal } from "../workarounds/notices.ts";
import { type Call, inside, type Tool } from "./call.ts";
import { walk } from "./walk.ts";

const PLACING = "t|target-directory= T|no-target-directory f|force i|interactive v|verbose b backup? S|suffix=";

/** Each source with the name that it is to get. `entersLink`: a link to a folder counts as that folder. */
export async function destinations(call: Call, entersLink = true): Promise<[string, string][]> {
  const sources = [...call.operands];
  const target = call.options.value("t") ?? sources.pop();
  if (target === undefined || sources.length === 0)
    throw new Error(
      target === undefined ? "missing file operand" : `missing destination file operand after '${target}'`,
    );
  const isFolder = !call.options.has("T") && (await call.stat(target, entersLink))?.isDirectory;
  const keepsPath = call.options.has("parents");
  if (isFolder)
    return sources.map((source) => [
      source,
      inside(target, keepsPath ? source : posix.basename(source).replace(/^\.\.$/, ".")),
    ]);
  if (sources.length > 1 || call.options.has("t") || keepsPath)
    throw new Error(`target '${target}' is not a directory`);
  return [[sources[0] ?? "", target]];
}

/** Whether `target`, which exists, may be replaced. It makes the backup that was asked for. */
export async function mayReplace(
  call: Call,
  source: FsStat | undefined,
  target: string,
  present: FsStat,
): Promise<boolean> {
  const { options } = call;
  const policy = options.last("n", "i", "f");
  if (policy === "n" || (call.name === "cp" && options.has("n"))) return false;
  if (options.has("u") && source && source.mtime <= present.mtime) return false;
  if (policy === "i" && !(await call.confirm(`overwrite '${target}'?`))) return false;
  if (!options.has("b", "backup", "S")) return true;
  const style = options.value("backup") ?? "";
  if (!/^(?:|simple|never|numbered|t)$/.test(style)) throw new Refusal(`--backup=${style}`);
  let backup = target + (options.value("S") ?? "~");
  for (let number = 1; /^(?:numbered|t)$/.test(style) && (number === 1 || (await call.stat(backup, false))); number++)
    backup = `${target}.~${number}~`;
  await call.fs.mv(call.path(target), call.path(backup));
  return true;
}

function isSame(a: FsStat, b: FsStat | undefined): boolean {
  return a.identity !== undefined && a.identity === b?.identity;
}

async function isInside(call: Call, target: string, folder: FsStat): Promise<boolean> {
  for (let path = call.path(target); path !== "/"; path = posix.dirname(path))
    if (isSame(folder, await call.stat(path))) return true;
  return false;
}

async function copy(call: Call, source: string, target: string, isOperand: boolean): Promise<void> {
  const { options, fs } = call;
  const isRecursive = options.has("r", "a");
  const links = options.last("L", "P", "d", "a", "H") ?? (isRecursive ? "P" : "L");
  const stat = await call.attempt(`cannot stat '${source}'`, () =>
    fs[links === "L" || (links === "H" && isOperand) ? "stat" : "lstat"](call.path(source)),
  );
  if (!stat) return;
  const present = await call.stat(target, !stat.isSymbolicLink);
  if (stat.isDirectory && !isRecursive) return call.fail(`-r not specified; omitting directory '${source}'`);
  if (isSame(stat, present)) return call.fail(`'${source}' and '${target}' are the same file`);
  if (stat.isDirectory && (await isInside(call, target, stat)))
    return call.fail(`cannot copy a directory, '${source}', into itself, '${target}'`);
  if (present && present.isDirectory !== stat.isDirectory) {
    return call.fail(
      `cannot overwrite ${present.isDirectory ? `directory '${target}' with non-directory` : `non-directory '${target}' with directory '${source}'`}`,
    );
  }
  if (present && !stat.isDirectory && !(await mayReplace(call, stat, target, present))) return;
  const preserves = options.has("p", "a", "preserve");
  await call.attempt(`cannot create ${stat.isDirectory ? "directory" : "regular file"} '${target}'`, async () => {
    const from = stat.isSymbolicLink ? call.path(source) : await fs.realpath(call.path(source));
    // A new tree is one edit of the workspace, which shares the data.
    const isWhole = stat.isDirectory && !present && links !== "L" && !options.has("v", "l");
    if (stat.isDirectory && !isWhole) await fs.mkdir(call.path(target), { recursive: true });
    else if (options.has("l")) await fs.link(from, call.path(target));
    else await fs.cp(from, call.path(target), { recursive: isWhole || stat.isSymbolicLink });
    if (options.has("v") && !(present && stat.isDirectory)) call.print(`'${source}' -> '${target}'\n`);
    if (stat.isDirectory && !isWhole)
      for (const name of await fs.readdir(from)) await copy(call, inside(source, name), inside(target, name), false);
    const mode = (preserves || !present ? stat : present).mode & 0o7777;
    if (!stat.isSymbolicLink && ((await fs.stat(call.path(target))).mode & 0o7777) !== mode)
      await fs.chmod(call.path(target), mode);
    if (!preserves) return;
    for await (const entry of walk(call, from, () => isWhole)) {
      if (!entry.stat.isSymbolicLink)
        await fs.utimes(call.path(target) + entry.name.slice(from.length), entry.stat.mtime, entry.stat.mtime);
    }
  });
}

/** just-bash's `cp` lacks `-a`, `-f` and `-t`, ignores `-p`, and under `-n` skips a whole folder. */
export const cp: Tool = {
  name: "cp",
  options: `r|R|recursive a|archive p preserve? n|no-clobber u|update L|dereference P|no-dereference d H l|link parents reflink? ${PLACING}`,
  async run(call) {
    for (const [source, target] of await destinations(call)) {
      if (call.options.has("parents")) await call.fs.mkdir(call.path(posix.dirname(target)), { recursive: true });
      await copy(call, source, target, true);
    }
  },
};

/** just-bash's `mv` lacks `-t`, follows a link that it should move, and mistakes `dir/`. */
export const mv: Tool = {
  name: "mv",
  options: `n|no-clobber u|update ${PLACING}`,
  async run(call) {
    for (const [source, target] of await destinations(call)) {
      const stat = await call.attempt(`cannot stat '${source}'`, () => call.fs.lstat(call.path(source)));
      const present = await call.stat(target, false);
      if (!stat) continue;
      if (/(?:^|\/)\.\.?\/*$/.test(source))
        call.fail(`cannot move '${source}' to '${target}': Device or resource busy`);
      else if (
        isSame(stat, present) ||
        (stat.isSymbolicLink && present?.isFile && isSame(present, await call.stat(source)))
      ) {
        call.fail(`'${source}' and '${target}' are the same file`);
      } else if (stat.isDirectory && (await isInside(call, target, stat)))
        call.fail(`cannot move '${source}' to a subdirectory of itself, '${target}'`);
      else if (!present || (await mayReplace(call, stat, target, present))) {
        await call.attempt(`cannot move '${source}' to '${target}'`, async () => {
          await call.fs.mv(call.path(source), call.path(target));
          if (call.options.has("v")) call.print(`renamed '${source}' -> '${target}'\n`);
        });
      }
    }
  },
};

/**
 * just-bash's `ln` replaces a folder that it should link into, and under `-f` removes a file before it finds no source.
 */
export const ln: Tool = {
  name: "ln",
  options: `s|symbolic no-dereference|n r|relative ${PLACING}`,
  async run(call) {
    const { options, fs } = call;
    if (call.operands.length === 1 && !options.has("t")) call.operands.push(".");
    for (const [source, target] of await destinations(call, !options.has("no-dereference"))) {
      await call.attempt(`failed to create ${options.has("s") ? "symbolic" : "hard"} link '${target}'`, async () => {
        const stat = options.has("s") ? undefined : await fs.lstat(call.path(source));
        const present = await call.stat(target, false);
        if (present && !present.isDirectory && options.has("f", "i", "b", "backup")) {
          if (call.path(source) === call.path(target) && !present.isSymbolicLink)
            return call.fail(`'${source}' and '${target}' are the same file`);
          if (stat?.isDirectory) return call.fail(`${source}: hard link not allowed for directory`);
          if (!(await mayReplace(call, stat, target, present))) return;
          await fs.rm(call.path(target), { force: true });
        }
        const text = options.has("r") ? posix.relative(posix.dirname(call.path(target)), call.path(source)) : source;
        await (stat ? fs.link(call.path(source), call.path(target)) : fs.symlink(text, call.path(target)));
        if (options.has("v")) call.print(`'${target}' ${stat ? "=>" : "->"} '${text}'\n`);
      });
    }
  },
};

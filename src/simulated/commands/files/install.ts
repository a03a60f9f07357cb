import { Refusal } from "../../workarounds/notices.ts";
import type { Call, Tool } from "../call.ts";
import { misuse, quote } from "../wording.ts";
import { copyBytes } from "./cp.ts";
import { modeAfter } from "./mode-notation.ts";
import { isOwner } from "./modes.ts";
import { isSameFile, isStream, look, readWhole, stepsOf, succeeds } from "./paths.ts";
import { backUp, destinations, isSameName, PLACING, presentAt } from "./placing.ts";
import { OWNER } from "./status.ts";

/** The umask counts for nothing in `install`. */
function makeFolders(call: Call, folders: string[]): Promise<boolean> {
  return succeeds(call, `cannot create directory ${quote(folders.at(-1) ?? "")}`, async () => {
    for (const folder of folders) {
      if (await call.tree.exists(`${call.path(folder)}/`)) continue;
      await call.tree.mkdir(call.path(folder), { mode: 0o755 });
      if (call.options.has("v")) call.print(`install: creating directory ${quote(folder)}\n`);
    }
  });
}

async function installFile(call: Call, source: string, target: string, mode: number): Promise<void> {
  const { options, tree } = call;
  const stat = isStream(call, source)
    ? undefined
    : ((await call.attempt(`cannot stat ${quote(source)}`, () => tree.stat(call.path(source)))) ?? false);
  if (stat === false) return;
  if (stat?.type === "directory") return call.fail(`omitting directory ${quote(source)}`);
  const present = await presentAt(call, target, false);
  if (present === false) return;
  if (present?.type === "directory") return call.fail(`cannot overwrite directory ${quote(target)} with non-directory`);
  await call.attempt(`cannot install ${quote(source)} as ${quote(target)}`, async () => {
    const mayStay = options.has("C") && stat && present?.type === "file" && present.mode === mode;
    if (mayStay && (await readWhole(call, source)).equals(await readWhole(call, target))) return;
    if (isSameFile(stat, present) && (await isSameName(call, await tree.realpath(call.path(source)), target)))
      return call.fail(`${quote(source)} and ${quote(target)} are the same file`);
    const backup = present ? await backUp(call, target, source) : "";
    if (present && !backup) await tree.rm(call.path(target));
    if (options.has("v") && present && !backup) call.print(`removed ${quote(target)}\n`);
    if (options.has("v")) call.print(`${quote(source)} -> ${quote(target)}${backup}\n`);
    await copyBytes(call, source, target);
    if (stat && options.has("p")) await tree.utimes(call.path(target), stat.mtime, stat.mtime);
    await tree.chmod(call.path(target), mode);
  });
}

export const install: Tool = {
  name: "install",
  options: `m|mode= d|directory D p|preserve-timestamps C|compare c o|owner= g|group= ${PLACING}`,
  async run(call) {
    const { options, operands } = call;
    const other = options.all("o", "g").find(({ value }) => !isOwner(value));
    if (other) throw new Refusal(`the owner '${other.value}'`, `every file belongs to ${OWNER.name} (${OWNER.id})`);
    if (options.has("C") && options.has("p")) throw new Error("options -C and -p are mutually exclusive");
    const mode = modeAfter(options.value("m") ?? "755", 0, options.has("d"), 0);
    if (operands.length === 0) throw misuse(call.name, "missing file operand");
    if (options.has("d")) {
      for (const name of operands) {
        if (await makeFolders(call, stepsOf(name)))
          await call.attempt(`cannot change permissions of ${quote(name)}`, () =>
            call.tree.chmod(call.path(name), mode),
          );
      }
      return;
    }
    const [folder, [first = "", last]] = [options.value("t"), operands];
    const isOneFile = operands.length === 2 && (isStream(call, first) || (await look(call, first)));
    const parents = folder === undefined ? stepsOf((isOneFile && last) || "").slice(0, -1) : stepsOf(folder);
    if (options.has("D") && !(await makeFolders(call, parents))) return;
    const made = new Set<string>();
    for (const [source, target] of await destinations(call)) {
      if (made.has(target)) call.fail(`will not overwrite just-created ${quote(target)} with ${quote(source)}`);
      else await installFile(call, source, target, mode);
      if (await look(call, source)) made.add(target);
    }
  },
};

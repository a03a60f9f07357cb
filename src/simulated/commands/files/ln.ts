import { posix } from "node:path";
import type { Call, Tool } from "../call.ts";
import { curly, misuse, quote } from "../wording.ts";
import { folderName, isSameFile, look, statusOf, succeeds } from "./paths.ts";
import { backupName, backupStyle, destinations, isSameName, PLACING } from "./placing.ts";
import { canonical } from "./realpath.ts";

/** Whether it made the link. `isOurs`: this command has put `target` there. */
async function makeLink(call: Call, source: string, target: string, isOurs: boolean): Promise<boolean | undefined> {
  const { options, tree } = call;
  const [isSymbolic, follows] = [options.has("s"), options.last("L", "P") === "L"];
  const stat = isSymbolic
    ? await look(call, source)
    : await call.attempt(`failed to access ${quote(source)}`, () => statusOf(call, call.path(source), follows));
  if (!isSymbolic && !stat) return;
  if (!isSymbolic && stat?.type === "directory")
    return void call.fail(`${source}: hard link not allowed for directory`);
  const policy = options.last("f", "i");
  const present = policy || backupStyle(call) !== "none" ? await look(call, target, false) : undefined;
  if (present?.type === "directory") return void call.fail(`${target}: cannot overwrite directory`);
  if (present && isOurs && !isSymbolic && backupStyle(call) !== "numbered")
    return void call.fail(`will not overwrite just-created ${quote(target)} with ${quote(source)}`);
  const isGuarded = backupStyle(call) === "none" ? policy === "f" : !isSymbolic;
  if (isGuarded && isSameFile(stat, present) && (stat?.nlink === 1 || (await isSameName(call, source, target))))
    return void call.fail(`${quote(source)} and ${quote(target)} are the same file`);
  if (present && policy === "i" && !(await call.confirm(`replace ${quote(target)}?`))) return;
  return succeeds(call, `failed to create ${isSymbolic ? "symbolic" : "hard"} link ${quote(target)}`, async () => {
    const path = call.path(target);
    const text = options.has("r")
      ? posix.relative(await canonical(call, folderName(target), "m"), await canonical(call, source, "m")) || "."
      : source;
    const existing = follows && !isSymbolic ? await tree.realpath(call.path(source)) : call.path(source);
    const backup = present && (await backupName(call, target));
    if (backup) await tree.rename(path, call.path(backup));
    else if (present && text !== "") await tree.rm(path);
    await (isSymbolic ? tree.symlink(text, path) : tree.link(existing, path));
    if (options.has("v"))
      call.print(`${backup ? `${quote(backup)} ~ ` : ""}${quote(target)} ${isSymbolic ? "->" : "=>"} ${quote(text)}\n`);
  });
}

/**
 * just-bash's `ln` replaces a folder that it should link into, and under `-f` removes a file before it finds no source.
 */
export const ln: Tool = {
  name: "ln",
  options: `s|symbolic f|force i|interactive n|no-dereference r|relative L|logical P|physical ${PLACING}`,
  async run(call) {
    const { options } = call;
    if (options.has("r") && !options.has("s")) throw new Error("cannot do --relative without --symbolic");
    if (call.operands.length === 1 && !options.has("t", "T")) call.operands.push(".");
    const made = new Set<string>();
    for (const [source, target] of await destinations(call, !options.has("n")))
      if (await makeLink(call, source, target, made.has(target))) made.add(target);
  },
};

export const link: Tool = {
  name: "link",
  options: "",
  async run(call) {
    const [source, target, extra] = call.operands;
    if (source === undefined || target === undefined) throw misuse(call.name, "missing operand");
    if (extra !== undefined) throw misuse(call.name, `extra operand ${curly(extra)}`);
    await call.attempt(`cannot create link ${quote(target)} to ${quote(source)}`, () =>
      call.tree.link(call.path(source), call.path(target)),
    );
  },
};

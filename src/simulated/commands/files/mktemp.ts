import { randomInt } from "node:crypto";
import { type Call, inside, type Tool } from "../call.ts";
import { reasonOf } from "../reasons.ts";
import { curly, misuse } from "../wording.ts";

const LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/** The path to make: what precedes the random letters, how many they are, and what follows. */
function patternOf({ options, operands, context }: Call): [start: string, count: number, end: string] {
  if (operands.length > 1) throw misuse("mktemp", "too many templates");
  const [template = "tmp.XXXXXXXXXX"] = operands;
  const suffix = options.value("suffix");
  if (suffix !== undefined && !template.endsWith("X"))
    throw new Error(`with --suffix, template ${curly(template)} must end in X`);
  const [, start = "", marks = "", rest = ""] = /^(.*?)(X+)([^X]*)$/s.exec(template) ?? [];
  const end = suffix ?? rest;
  if (end.includes("/")) throw new Error(`invalid suffix ${curly(end)}, contains directory separator`);
  if (marks.length < 3) throw new Error(`too few X's in template ${curly(template)}`);
  if (operands.length > 0 && !options.has("p", "tmpdir", "t")) return [start, marks.length, end];
  if (options.has("t") && start.includes("/"))
    throw new Error(`invalid template, ${curly(template)}, contains directory separator`);
  if (start.startsWith("/"))
    throw new Error(`invalid template, ${curly(template)}; with --tmpdir, it may not be absolute`);
  const [given, usual] = [options.all("p", "tmpdir").at(-1)?.value, context.exportedEnv.TMPDIR];
  return [inside((options.has("t") ? usual || given : given || usual) || "/tmp", start), marks.length, end];
}

/** just-bash's `mktemp` words its errors otherwise, and does not know the umask. */
export const mktemp: Tool = {
  name: "mktemp",
  options: "d|directory u|dry-run q|quiet suffix= p= tmpdir? t",
  async run(call) {
    const { options, tree } = call;
    const [start, count, end] = patternOf(call);
    const isFolder = options.has("d");
    try {
      for (let tries = 0; tries < 1000; tries++) {
        const name = start + Array.from({ length: count }, () => LETTERS[randomInt(LETTERS.length)]).join("") + end;
        const path = call.path(name);
        if (await tree.lookup(path)) continue;
        if (options.has("u")) return call.print(`${name}\n`);
        await (isFolder ? tree.mkdir(path) : tree.writeFile(path, Buffer.of()));
        await tree.chmod(path, (isFolder ? 0o700 : 0o600) & ~call.umask);
        return call.print(`${name}\n`);
      }
      call.fail("no unused name was found");
    } catch (error) {
      const reason = reasonOf(error);
      if (!reason) throw error;
      const template = curly(start + "X".repeat(count) + end);
      if (options.has("q")) call.exitCode = 1;
      else call.fail(`failed to create ${isFolder ? "directory" : "file"} via template ${template}: ${reason}`);
    }
  },
};

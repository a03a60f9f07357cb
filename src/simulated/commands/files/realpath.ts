import { posix } from "node:path";
import { logCaught } from "../../../debug.ts";
import { hasCode, pathError } from "../../../errors.ts";
import { LIMITS } from "../../../limits.ts";
import { isWithin } from "../../../paths.ts";
import { unlessPathError } from "../../../vfs/errors.ts";
import { followLinks } from "../../../vfs/follow-links.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { misuse, quoteIfOdd } from "../wording.ts";
import { folderName, lastName, withoutEndSlashes } from "./paths.ts";

/** What must exist of a name. `e`: all of it; `f`: all but its last part; `m`: none. */
type Needs = "e" | "f" | "m";

/** `name` with every link followed. */
export async function canonical(call: Call, name: string, needs: Needs): Promise<string> {
  const { tree } = call;
  const targetOf = async (step: string): Promise<string | undefined> =>
    (await tree.lookup(step))?.type === "symlink" ? tree.readlink(step) : undefined;
  let path = call.path(name);
  if (needs === "m" && name !== "") {
    const followed = await unlessPathError(followLinks(withoutEndSlashes(path), true, targetOf));
    return followed ?? posix.resolve(path);
  }
  for (let hops = 0; hops <= LIMITS.symlinkHops; hops++) {
    const real = await tree.realpath(path).catch((error) => {
      logCaught(error);
      if (needs === "e" || name === "" || !hasCode(error, "ENOENT")) throw error;
    });
    if (real) return real;
    const folder = await tree.realpath(`${folderName(path)}/`);
    const target = await targetOf(inside(folder, lastName(path)));
    if (target === undefined) return inside(folder, lastName(path));
    path = target.startsWith("/") ? target : inside(folder, target);
  }
  throw pathError("ELOOP", "realpath", name);
}

/** `name` made tidy by its text alone. */
async function tidied(call: Call, name: string, needs: Needs): Promise<string> {
  const path = name && posix.resolve(call.context.cwd, name);
  if (needs === "m" && path) return path;
  for (const { index } of name.matchAll(/\/\.\.(?=\/|$)/g))
    await call.tree.stat(`${posix.resolve(call.context.cwd, name.slice(0, index))}/`);
  await call.tree.stat(path && /\/\.?$/.test(name) ? `${path}/` : path).catch((error) => {
    logCaught(error);
    if (needs === "e" || !path || !hasCode(error, "ENOENT")) throw error;
  });
  return path;
}

export const realpath: Tool = {
  name: "realpath",
  options: `e|canonicalize-existing m|canonicalize-missing s|strip|no-symlinks L|logical P|physical q|quiet z|zero
    relative-to= relative-base=`,
  async run(call) {
    const { options } = call;
    if (call.operands.length === 0) throw misuse(call.name, "missing operand");
    const [needs, links] = [options.last("e", "m") ?? "f", options.last("s", "L", "P") ?? "P"] as const;
    async function resolve(name: string): Promise<string> {
      const path = links === "P" ? name : await tidied(call, name, needs);
      return links === "s" ? path : canonical(call, path, needs);
    }
    const folderOf = async (name: string | undefined): Promise<string | undefined> =>
      name === undefined ? undefined : resolve(needs === "e" && name ? `${name}/` : name);
    const base = await folderOf(options.value("relative-base"));
    const from = (await folderOf(options.value("relative-to"))) ?? base;
    for (const name of call.operands) {
      const path = await (options.has("q")
        ? unlessPathError(resolve(name))
        : call.attempt(quoteIfOdd(name), () => resolve(name)));
      if (path === undefined) call.exitCode = 1;
      else {
        const isRelative = from !== undefined && [path, from].every((each) => isWithin(each, base ?? "/"));
        call.print((isRelative ? posix.relative(from, path) || "." : path) + (options.has("z") ? "\0" : "\n"));
      }
    }
  },
};

/** just-bash's `readlink -f` follows only the last part of a path. */
export const readlink: Tool = {
  name: "readlink",
  options:
    "f|canonicalize e|canonicalize-existing m|canonicalize-missing n|no-newline z|zero q|s|quiet|silent v|verbose",
  async run(call) {
    const { options, operands } = call;
    const needs = options.last("f", "e", "m");
    if (operands.length === 0) throw misuse(call.name, "missing operand");
    const end = options.has("n") && operands.length === 1 ? "" : options.has("z") ? "\0" : "\n";
    for (const name of operands) {
      const read = (): Promise<string> => (needs ? canonical(call, name, needs) : call.tree.readlink(call.path(name)));
      const path = await (options.isOn("v", "q") ? call.attempt(quoteIfOdd(name), read) : unlessPathError(read()));
      if (path === undefined) call.exitCode = 1;
      else call.print(path + end);
    }
  },
};

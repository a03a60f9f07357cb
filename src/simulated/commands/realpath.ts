import { posix } from "node:path";
import { pathError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import type { Call, Tool } from "./call.ts";

/** `name` with every link followed. `e`: all of it must exist; `f`: all but its last part; `m`: none. */
async function canonical(call: Call, name: string, needs: string): Promise<string> {
  const pending = (name.startsWith("/") ? name : `${call.context.cwd}/${name}`).split("/").filter(Boolean);
  let path = "/";
  if (name === "") throw pathError("ENOENT", "realpath", name);
  for (let hops = 0; pending.length > 0; ) {
    const next = posix.join(path, pending.shift() ?? "");
    const stat = await call.stat(next, false);
    if (!stat && (needs === "e" || (needs === "f" && pending.length > 0))) throw pathError("ENOENT", "realpath", name);
    if (stat?.isFile && needs !== "m" && (pending.length > 0 || name.endsWith("/")))
      throw pathError("ENOTDIR", "realpath", name);
    if (!stat?.isSymbolicLink) {
      path = next;
      continue;
    }
    if (++hops > LIMITS.symlinkHops) throw pathError("ELOOP", "realpath", name);
    const target = await call.fs.readlink(next);
    if (target.startsWith("/")) path = "/";
    pending.unshift(...target.split("/").filter(Boolean));
  }
  return path;
}

export const realpath: Tool = {
  name: "realpath",
  options: "e|canonicalize-existing m|canonicalize-missing s|strip|no-symlinks relative-to= z|zero P|physical",
  async run(call) {
    const { options } = call;
    if (call.operands.length === 0) throw new Error("missing operand");
    const resolve = async (name: string): Promise<string> =>
      options.has("s") ? call.path(name) : canonical(call, name, options.last("e", "m") ?? "f");
    for (const name of call.operands) {
      await call.attempt(name, async () => {
        const [path, base] = [await resolve(name), options.value("relative-to")];
        call.print(
          (base === undefined ? path : posix.relative(await resolve(base), path) || ".") +
            (options.has("z") ? "\0" : "\n"),
        );
      });
    }
  },
};

/** just-bash's `readlink -f` follows only the last part of a path. */
export const readlink: Tool = {
  name: "readlink",
  options: "f|canonicalize e|canonicalize-existing m|canonicalize-missing n|no-newline",
  async run(call) {
    const needs = call.options.last("f", "e", "m");
    if (call.operands.length === 0) throw new Error("missing operand");
    for (const name of call.operands) {
      const path = await call.attempt(name, () =>
        needs ? canonical(call, name, needs) : call.fs.readlink(call.path(name)),
      );
      if (path !== undefined) call.print(call.options.has("n") ? path : `${path}\n`);
    }
    call.stderr = "";
  },
};

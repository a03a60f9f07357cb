import { Refusal } from "../workarounds/notices.ts";
import { type Call, inside, type Tool } from "./call.ts";

async function remove(call: Call, name: string, isFolder: boolean): Promise<void> {
  const { options, fs } = call;
  const path = call.path(name);
  if (options.last("f", "i") === "i" && !(await call.confirm(`remove '${name}'?`))) return;
  if (isFolder && options.has("r") && options.has("v")) {
    for (const entry of await fs.readdirWithFileTypes(path))
      await remove(call, inside(name, entry.name), entry.isDirectory);
  }
  await fs.rm(call.path(name), { recursive: options.has("r"), force: options.has("f") });
  if (options.has("v")) call.print(`removed ${isFolder ? "directory " : ""}'${name}'\n`);
}

/** just-bash's `rm` follows links to see what they are, hides every error under `-f`, and removes `.` and `/`. */
export const rm: Tool = {
  name: "rm",
  options: "r|R|recursive f|force v|verbose d|dir i preserve-root",
  async run(call) {
    const { options } = call;
    if (call.operands.length === 0 && !options.has("f")) throw new Error("missing operand");
    if (options.last("f", "i") === "i" && options.has("r")) throw new Refusal("-i together with -r", "leave out -i");
    for (const name of call.operands) {
      const subject = `cannot remove '${name}'`;
      const stat = options.has("f")
        ? await call.stat(name, false)
        : await call.attempt(subject, () => call.fs.lstat(call.path(name)));
      if (!stat) continue;
      if (stat.isDirectory && !options.has("r", "d")) call.fail(`${subject}: Is a directory`);
      else if (/(?:^|\/)\.\.?\/*$/.test(name))
        call.fail(`refusing to remove '.' or '..' directory: skipping '${name}'`);
      else if (call.path(name) === "/") call.fail("it is dangerous to operate recursively on '/'");
      else if (name.endsWith("/") && (await call.stat(name.replace(/\/+$/, ""), false))?.isSymbolicLink)
        call.fail(`${subject}: Not a directory`);
      else await call.attempt(subject, () => remove(call, name, stat.isDirectory));
    }
  },
};

import type { IFileSystem } from "just-bash";
import { virtualStatus } from "../../../vfs/vfs.ts";
import { toFsStat } from "../../fs/just-bash-fs.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { bytesToText } from "../../workarounds/raw-bytes.ts";
import type { Call, Tool } from "../call.ts";
import { Host } from "./host.ts";
import { AwkParser } from "./parse.ts";
import { HOST } from "./prelude.ts";
import { type Assignment, Restater } from "./restate.ts";
import { stringValue } from "./tokens.ts";

const ASSIGNMENT = /^([A-Za-z_]\w*)=(.*)$/s;

function assignmentOf(text: string): Assignment {
  const [, name, value = ""] = ASSIGNMENT.exec(text) ?? [];
  if (!name) throw new Error(`\`${text}' is not of the form name=value`);
  // It refuses the variables that only gawk has.
  new AwkParser(name).program();
  return [name, stringValue(value)];
}

async function sourceOf(call: Call): Promise<string> {
  const parts: string[] = [];
  for (const name of call.options.values("f")) parts.push(bytesToText(await call.read(name)));
  const source = parts.length > 0 ? parts.join("\n") : call.operands.shift();
  if (source === undefined) throw new Error("missing program");
  return source;
}

async function run(call: Call): Promise<void> {
  const program = new AwkParser(await sourceOf(call)).program();
  const before = call.options.given.flatMap(({ name, value }) =>
    name === "f" ? [] : [assignmentOf(name === "F" ? `FS=${value}` : value)],
  );
  const leading = call.operands.findIndex((operand) => !ASSIGNMENT.test(operand));
  const after = call.operands.splice(0, leading < 0 ? Infinity : leading).map(assignmentOf);
  if (call.operands.some((operand) => ASSIGNMENT.test(operand)))
    throw new Refusal("an assignment after a file", "use -v");

  const host = new Host(call);
  // just-bash would take it for a missing file, and go on.
  let failure: unknown;
  const keeping = async <T>(work: () => Promise<T>): Promise<T> => {
    try {
      return await work();
    } catch (error) {
      failure ??= error;
      throw error;
    }
  };
  const input = async (name: string): Promise<string> => {
    const bytes = await call.attempt(`fatal: cannot open file \`${name}' for reading`, () => call.read(name));
    return host.records(bytesToText(bytes ?? ""));
  };
  const fs: IFileSystem = {
    ...call.fs,
    resolvePath: (_, name) => name,
    stat: async (name) => toFsStat(virtualStatus(name, "file", 0o644)),
    readFile: async (name) =>
      name.startsWith(HOST) && !/^\d/.test(name.slice(HOST.length))
        ? ""
        : keeping(() => (name.startsWith(HOST) ? host.answer(name) : input(name))),
    writeFile: async (name) => void (await keeping(() => (failure ? Promise.reject(failure) : host.answer(name)))),
  };
  const result = await call.builtin([new Restater(program).source(before, after), ...call.inputs], { fs });
  call.print(result.stdout);
  await host.closeAll();
  if (failure) throw failure;
  call.adopt({ ...result, stdout: "" });
}

/** just-bash's awk runs the program. This reads gawk's options and files for it, and restates the program. */
export const awk: Tool = {
  name: "awk",
  options: "F|field-separator= v|assign= f|file=",
  ordered: true,
  failure: 2,
  run,
};

import type { IFileSystem } from "just-bash";
import { Refusal } from "../../workarounds/notices.ts";
import { BYTE_ORDER_MARK, type Bytes, bytesToText, textToBytes } from "../../workarounds/raw-bytes.ts";
import type { Call, Tool } from "../call.ts";
import { type Instruction, SedParser } from "./parse.ts";
import { changesCase, withCaseChanged } from "./replacement.ts";
import { BACKSLASH, EXIT_FILE, looksAtChangedCase, Simplifier } from "./simplify.ts";

const INPUT = "/dev/sed-input";

function swapLineEnds(text: string): string {
  return text.replace(/[\0\n]/g, (char) => (char === "\n" ? "\0" : "\n"));
}

async function scriptOf(call: Call): Promise<string> {
  const parts: string[] = [];
  for (const { name, value } of call.options.given) {
    if (name === "e") parts.push(value);
    if (name === "f") parts.push(bytesToText(await call.read(value)).replace(/\n$/, ""));
  }
  const script = parts.length > 0 ? parts.join("\n") : call.operands.shift();
  if (script === undefined) throw new Error("no script specified");
  return script;
}

/** A row of substitutions can run one after another, so that each sees the case that the last one gave. */
function passesOf(instructions: Instruction[], quiet: boolean): Instruction[][] {
  if (!looksAtChangedCase(instructions)) return [instructions];
  const isAlone = ({ letter, flags, args }: Instruction): boolean =>
    letter === "s" && !flags.includes("p") && !/\\n|\n|^$/.test(`${args[0]} ${args[1]}`);
  if (quiet || !instructions.every(isAlone))
    throw new Refusal("matching text after \\U, \\L, \\u or \\l", "pipe it into a second sed");
  return instructions.map((instruction) => [instruction]);
}

/** Returns what one pass makes of `input`, or undefined if it failed. */
function runner(
  call: Call,
  instructions: Instruction[],
  quiet: boolean,
): (input: string, name: string) => Promise<string | undefined> {
  const map = call.options.has("z") ? swapLineEnds : (char: string): string => char;
  const simple = new Simplifier(instructions, { extended: call.options.has("E"), quiet, map });
  const hasMarks = instructions.some(({ letter, args }) => letter === "s" && changesCase(args[1] ?? ""));
  const args = [...(simple.quiet ? ["-n"] : []), "-e", simple.lines.join("\n")];
  return async (input, name) => {
    const shown = /^-./.test(name) || name === "-" ? INPUT : name;
    const fs: IFileSystem = {
      ...call.fs,
      readFile: async (path) => (path === INPUT ? input : bytesToText(await call.read(path))),
      resolvePath: (base, path) => (path === shown ? INPUT : call.fs.resolvePath(base, path)),
      async writeFile(path, content) {
        if (path.startsWith(EXIT_FILE)) call.exitCode = Number(path.slice(EXIT_FILE.length));
        else await call.attempt(`couldn't open file ${path}`, () => call.fs.writeFile(path, content));
      },
    };
    const result = await call.builtin([...args, shown], { fs });
    if (result.exitCode !== 0) return void call.adopt(result);
    const output = result.stdout.replaceAll(BACKSLASH, "\\");
    return hasMarks ? withCaseChanged(output) : output;
  };
}

function backupName(name: string, suffix: string): string {
  const start = name.lastIndexOf("/") + 1;
  return suffix.includes("*") ? name.slice(0, start) + suffix.replaceAll("*", name.slice(start)) : name + suffix;
}

/** just-bash's sed does the editing. This reads GNU's options and files for it, and restates the script. */
export const sed: Tool = {
  name: "sed",
  options:
    "n|quiet|silent e|expression= f|file= E|r|regexp-extended i|in-place? s|separate z|null-data u|unbuffered follow-symlinks",
  async run(call) {
    const { options } = call;
    const script = await scriptOf(call);
    const quiet = options.has("n") || script.startsWith("#n\n");
    const instructions = new SedParser(script).instructions();
    const passes = passesOf(instructions, quiet).map((pass) => runner(call, pass, quiet));
    const swap = options.has("z") ? swapLineEnds : (text: string): string => text;
    const edit = async (bytes: Bytes, name: string): Promise<Bytes | undefined> => {
      let text: string | undefined = bytesToText(swap(bytes));
      for (const pass of passes) text = text === undefined ? text : await pass(text, name);
      return text === undefined ? text : swap(textToBytes(text));
    };

    const suffix = options.value("i");
    if (suffix !== undefined && call.operands.length === 0) throw new Error("no input files");
    const end = options.has("z") ? "\0" : "\n";
    let joined: Bytes = "";
    for (const name of call.inputs) {
      const bytes = await call.attempt(`can't read ${name}`, () => call.read(name));
      if (bytes === undefined) call.exitCode = 2;
      else if (suffix === undefined && !options.has("s"))
        joined += (joined && bytes && !joined.endsWith(end) ? end : "") + bytes;
      else {
        // In place, a byte order mark stays at the front and out of a pattern's way, unless the script names it.
        const mark =
          suffix !== undefined && bytes.startsWith(BYTE_ORDER_MARK) && !/\\xef|\\o357|\ufeff|\u{10e7ef}/iu.test(script)
            ? BYTE_ORDER_MARK
            : "";
        const edited = await edit(bytes.slice(mark.length), name);
        if (edited === undefined) return;
        if (suffix === undefined) call.write(edited);
        else {
          await call.attempt(`couldn't edit ${name}`, async () => {
            if (suffix) await call.fs.cp(call.path(name), call.path(backupName(name, suffix)));
            await call.save(name, mark + edited);
          });
        }
      }
    }
    if (call.inputs.length > 1 && joined && instructions.some(({ letter }) => letter === "F"))
      throw new Refusal("F on several files", "add -s");
    if (joined) call.write((await edit(joined, call.inputs[0] ?? "-")) ?? "");
  },
};

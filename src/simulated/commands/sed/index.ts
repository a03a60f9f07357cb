import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { MiB } from "../../../limits.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { textToBytes } from "../../workarounds/raw-bytes.ts";
import type { Call, Tool } from "../call.ts";
import { hasSingleBytes } from "../posix-regex.ts";
import { reasonOf } from "../reasons.ts";
import { Editor } from "./editor.ts";
import { orFatal, ScriptFiles } from "./files.ts";
import { InPlace, type Target } from "./in-place.ts";
import { Input } from "./input.ts";
import { Fatal, type Instruction, type Settings } from "./instruction.ts";
import { Output } from "./output.ts";
import { type ScriptPart, SedParser } from "./parse.ts";

const UNREADABLE = 2;
const FATAL = 4;

async function scriptOf(call: Call): Promise<ScriptPart[]> {
  const parts: ScriptPart[] = [];
  for (const { name, value } of call.options.all("e", "f")) {
    if (name === "e") parts.push({ text: textToBytes(value) });
    else parts.push({ text: await orFatal(`couldn't open file ${value}`, () => call.read(value)), file: value });
  }
  if (parts.length > 0) return parts;
  const script = call.operands.shift();
  if (script === undefined) throw new Error("no script specified");
  return [{ text: textToBytes(script) }];
}

function settingsOf(call: Call, [first]: ScriptPart[]): Settings {
  const { options } = call;
  return {
    quiet: options.has("n") || /^#n(?:\n|$)/.test(first?.text ?? ""),
    extended: options.has("E"),
    sandbox: options.has("sandbox"),
    singleBytes: hasSingleBytes(call),
    end: options.has("z") ? "\0" : "\n",
    width: options.number("l") ?? 70,
  };
}

/** `--posix` is taken where it changes nothing. */
function checkPosix(parts: ScriptPart[], program: Instruction[]): void {
  const isPortable = ({ letter, from, to, substitution }: Instruction): boolean =>
    "{sydDpPgGhHxnqbt=".includes(letter) &&
    !substitution?.evaluates &&
    [from, to].every((one) => !one || (one.step === 0 && (one.kind !== "line" || one.line > 0)));
  if (
    !program.every(isPortable) ||
    parts.some(({ text }) => /\\[^\d(){}.*[\]/\\^$&]|\W[gp]*[IiMm][gp]*(?:$|;)/m.test(text))
  )
    throw new Refusal("--posix with this script", "leave the option out");
}

/** A file that cannot be read is reported, and counts as empty. */
async function* chunksOf(call: Call, name: string, isLookingAhead: () => boolean): AsyncGenerator<Buffer> {
  try {
    yield* call.chunks(name);
  } catch (error) {
    const reason = reasonOf(error);
    if (!reason) throw error;
    if (!(error instanceof FsError && error.code === "EISDIR")) call.fail(`can't read ${name}: ${reason}`, UNREADABLE);
    else if (!isLookingAhead()) throw new Fatal(`read error on ${name}: ${reason}`);
  }
}

async function editStreams(call: Call, editor: Editor, output: Output, end: string): Promise<void> {
  for (const names of call.options.has("s") ? call.inputs.map((name) => [name]) : [call.inputs]) {
    const input = new Input(names, (name) => chunksOf(call, name, () => editor.isInCycle), end);
    await editor.edit(input, output);
    if (editor.exitCode === undefined) continue;
    if (input.unusedStdin > 0) call.unread(input.unusedStdin, call.options.has("u"));
    return input.close();
  }
}

/** Its size is known, so a small file takes one call. */
async function* contentOf(call: Call, { name, path, status }: Target): AsyncGenerator<Buffer> {
  if (status.size > MiB) yield* call.chunks(name === "-" ? path : name);
  else yield Buffer.from(await call.tree.readFile(path));
}

async function editFiles(call: Call, editor: Editor, suffix: string, end: string): Promise<void> {
  if (call.operands.length === 0) throw new Fatal("no input files");
  const inPlace = new InPlace(call, suffix);
  const { maxStringLength } = call.context.limits;
  for (const name of call.operands) {
    const target = await inPlace.find(name);
    if (!target) {
      call.exitCode = UNREADABLE;
      continue;
    }
    const parts: Buffer[] = [];
    let size = 0;
    const output = new Output(end, (bytes) => {
      size += bytes.length;
      if (size > maxStringLength) throw new RangeError(`${name}: file size limit exceeded (${maxStringLength} bytes)`);
      parts.push(bytes);
    });
    const input = new Input([target.name], () => contentOf(call, target), end);
    await editor.edit(input, output);
    await output.flush();
    await inPlace.replace(target, Buffer.concat(parts));
    if (editor.exitCode !== undefined) return input.close();
  }
}

/** GNU sed 4.9. */
export const sed: Tool = {
  name: "sed",
  options: `n|quiet|silent e|expression= f|file= E|r|regexp-extended i|in-place? s|separate z|null-data|zero-terminated
    l|line-length= u|unbuffered b|binary follow-symlinks posix sandbox`,
  async run(call) {
    let files: ScriptFiles | undefined;
    try {
      const parts = await scriptOf(call);
      const settings = settingsOf(call, parts);
      const program = new SedParser(parts, settings).parse();
      if (call.options.has("posix")) checkPosix(parts, program);
      files = new ScriptFiles(call, settings.end);
      await files.create(program);
      const editor = new Editor(call, program, settings, files);
      const suffix = call.options.value("i");
      if (suffix === undefined) await editStreams(call, editor, files.stdout, settings.end);
      else await editFiles(call, editor, suffix, settings.end);
      call.exitCode ||= editor.exitCode ?? 0;
    } catch (error) {
      logCaught(error);
      if (!(error instanceof Fatal)) throw error;
      call.fail(error.message, FATAL);
    } finally {
      await files?.flush();
    }
  },
};

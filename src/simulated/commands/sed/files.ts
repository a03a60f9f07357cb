import { unlessPathError } from "../../../vfs/errors.ts";
import { type Bytes, bytesToText, fromBuffer } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";
import { reasonOf } from "../reasons.ts";
import { Fatal, type Instruction } from "./instruction.ts";
import { Output } from "./output.ts";

/** Runs `work`. An error about a path ends sed, as `subject: reason`. */
export async function orFatal<T>(subject: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const reason = reasonOf(error);
    throw reason ? new Fatal(`${subject}: ${reason}`) : error;
  }
}

/** stdout, and the files that a script names in `r`, `R`, `w` and `W`. */
export class ScriptFiles {
  readonly stdout: Output;
  readonly #call: Call;
  readonly #end: Bytes;
  readonly #outputs = new Map<string, Output>();
  /** For `R`: each file, and how much of it has been used. */
  readonly #readers = new Map<string, { bytes: Bytes; at: number }>();
  #hasReadStdin = false;

  constructor(call: Call, end: Bytes) {
    this.#call = call;
    this.#end = end;
    this.stdout = new Output(end, (bytes) => call.write(bytes));
  }

  /** Empties every file that `program` writes, as GNU does before it reads a line. */
  async create(program: Instruction[]): Promise<void> {
    const call = this.#call;
    for (const { letter, file } of program) {
      if (file === "" || "rR".includes(letter) || this.#outputs.has(file)) continue;
      let send = (bytes: Buffer): unknown =>
        orFatal(`couldn't write to ${file}`, () => call.fs.appendFile(call.path(file), bytes));
      if (file === "/dev/stdout") send = (bytes) => this.stdout.insert(fromBuffer(bytes));
      else if (file === "/dev/stderr") send = (bytes) => call.warn(bytesToText(fromBuffer(bytes)));
      else await orFatal(`couldn't open file ${file}`, () => call.save(file, ""));
      this.#outputs.set(file, new Output(this.#end, send));
    }
  }

  writeLine(file: string, text: Bytes, isEnded: boolean): void {
    const output = this.#outputs.get(file) as Output;
    output.line(text, isEnded);
    // This one keeps its place among the lines that are printed. Its flush does not wait.
    if (file === "/dev/stdout") void output.flush();
  }

  /** A file that cannot be read counts as empty. */
  async read(file: string): Promise<Bytes> {
    await this.flushFiles();
    if (file !== "/dev/stdin") {
      if ((await this.#call.stat(file))?.isDirectory) throw new Fatal(`read error on ${file}: Is a directory`);
      return (await unlessPathError(this.#call.read(file === "-" ? "./-" : file))) ?? "";
    }
    if (this.#hasReadStdin) return "";
    this.#hasReadStdin = true;
    return this.#call.read("-");
  }

  /** The next line with its end, or nothing past the last. Undefined until the file has been opened. */
  nextLine(file: string): Bytes | undefined {
    const reader = this.#readers.get(file);
    if (!reader) return undefined;
    const { bytes, at } = reader;
    reader.at = bytes.indexOf(this.#end, at) + 1 || bytes.length;
    return bytes.slice(at, reader.at);
  }

  async openLines(file: string): Promise<void> {
    this.#readers.set(file, { bytes: await this.read(file), at: 0 });
  }

  rewind(): void {
    for (const [file, reader] of this.#readers) if (file !== "/dev/stdin") reader.at = 0;
  }

  async flush(): Promise<void> {
    await this.flushFiles();
    await this.stdout.flush();
  }

  async flushFiles(): Promise<void> {
    for (const output of this.#outputs.values()) await output.flush();
  }
}

import type { ExecResult, FsStat, ResolvedCommandContext } from "just-bash";
import { CommandLine, OptionTable, UnknownOption } from "../../command-line.ts";
import { allSettled, logCaught } from "../../debug.ts";
import { FsError, type FsErrorCode } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import { quoted } from "../../provider/script-text.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import { type Execute, stdoutBytes, withMembers } from "../workarounds/command-boundary.ts";
import type { Streams } from "../workarounds/devices.ts";
import type { EndlessInput } from "../workarounds/endless-input.ts";
import { REAL_PROGRAMS, Refusal } from "../workarounds/notices.ts";
import { type Bytes, fromBuffer, textToBytes, toBuffer } from "../workarounds/raw-bytes.ts";
import type { ScriptFs } from "../workarounds/script-fs.ts";

/** A command that mends one of just-bash's, or that just-bash lacks. */
export interface Tool {
  name: string;
  /** The entries of its `OptionTable`, with spaces between. Any other option is refused. If absent, `run` parses `args`. */
  options?: string;
  /** The first operand ends the options. */
  ordered?: boolean;
  /** Puts old-fashioned arguments, such as `head -5`, into the usual form. */
  prepare?(args: string[]): string[];
  /** The exit code of an error, where that is not 1. */
  failure?: number;
  /** It calls `import()`, which just-bash blocks in a command that it does not trust. */
  loadsLibrary?: boolean;
  /** Whether the run might loop uninterruptibly. Without isolation, just-bash's command, which has limits, runs instead. */
  mayNotEnd?(args: string[]): boolean;
  run(call: Call): Promise<void>;
}

export interface ToolServices {
  builtin: Execute | undefined;
  endless: EndlessInput;
  /** The same files as the context's, without the copy that just-bash makes of every answer. */
  fs: ScriptFs;
}

export const READ_AT_ONCE = 64;
const CHUNK_BYTES = MiB;

const NO_OPTIONS = new OptionTable([]);
const tables = new WeakMap<Tool, OptionTable>();

export function optionTableOf(tool: Tool): OptionTable {
  const table = tables.get(tool) ?? new OptionTable(tool.options?.match(/\S+/g) ?? [], { ordered: tool.ordered });
  tables.set(tool, table);
  return table;
}

const REASONS: Partial<Record<FsErrorCode, string>> = {
  ENOENT: "No such file or directory",
  EEXIST: "File exists",
  ENOTDIR: "Not a directory",
  EISDIR: "Is a directory",
  ENOTEMPTY: "Directory not empty",
  ELOOP: "Too many levels of symbolic links",
  EACCES: "Permission denied",
  EPERM: "Operation not permitted",
  EINVAL: "Invalid argument",
  ENAMETOOLONG: "File name too long",
  EROFS: "Read-only file system",
  EDQUOT: "Disk quota exceeded",
};

export function reasonOf(error: unknown): string | undefined {
  return error instanceof FsError ? REASONS[error.code] : undefined;
}

/** GNU's words for an error about a path, and otherwise the error's own. */
function describe(error: Error): string {
  const reason = reasonOf(error);
  const { path } = error as FsError;
  return reason && path !== undefined ? `${path}: ${reason}` : error.message;
}

/** One run of a tool: its arguments, its files and its output. */
export class Call {
  readonly name: string;
  readonly args: string[];
  readonly context: ResolvedCommandContext;
  readonly fs: ScriptFs["files"];
  /** For what just-bash's filesystem has no call for. */
  readonly tree: ScriptFs["tree"];
  readonly endless: EndlessInput;
  readonly streams: Streams | undefined;
  options: CommandLine = new CommandLine([], NO_OPTIONS);
  /** The mode bits that a new file or folder does not get. */
  readonly umask: number = 0o022;
  exitCode = 0;
  stdout: Bytes = "";
  stderr = "";
  readonly #builtin: Execute | undefined;
  readonly #failure: number;
  #pacer = new Pacer();
  #answers: Bytes[] | undefined;

  constructor(tool: Tool, args: string[], context: ResolvedCommandContext, { builtin, endless, fs }: ToolServices) {
    this.name = tool.name;
    this.args = args;
    this.context = context;
    this.fs = fs.files;
    this.tree = fs.tree;
    this.streams = fs.devices.streams;
    this.endless = endless;
    this.#builtin = builtin;
    this.#failure = tool.failure ?? 1;
  }

  get operands(): string[] {
    return this.options.operands;
  }

  /** The operands, or else stdin. */
  get inputs(): string[] {
    return this.operands.length > 0 ? this.operands : ["-"];
  }

  path(name: string): string {
    return this.fs.resolvePath(this.context.cwd, name);
  }

  /** Undefined if the path does not exist. */
  stat(name: string, follow = true): Promise<FsStat | undefined> {
    return unlessPathError(follow ? this.fs.stat(this.path(name)) : this.fs.lstat(this.path(name)));
  }

  async read(name: string): Promise<Bytes> {
    return String(name === "-" ? this.context.stdin : await this.fs.readFileBytes(this.path(name)));
  }

  /** An input in parts, each the caller's to keep. Every step may pause, and throws once the script is stopped. */
  async *chunks(name: string): AsyncGenerator<Buffer> {
    const size = name === "-" ? 0 : ((await this.stat(name))?.size ?? 0);
    if (size <= CHUNK_BYTES) {
      const whole = toBuffer(await this.read(name));
      for (let at = 0; at < whole.length; at += CHUNK_BYTES) yield whole.subarray(at, at + CHUNK_BYTES);
      return;
    }
    for (let at = 0; at < size; at += CHUNK_BYTES) {
      const part = await this.tree.readRange(this.path(name), at, Math.min(size, at + CHUNK_BYTES));
      yield Buffer.from(part.buffer, part.byteOffset, part.length);
    }
  }

  /** Leaves the last `length` bytes that were read from stdin to the next command, if stdin is a file. */
  unread(_length: number): void {}

  /** Whether a loop that has long been computing should `drain` now. It reads the clock, so ask only now and then. */
  get pauseIsDue(): boolean {
    return this.#pacer.isDue;
  }

  /** Hands on what was written, and lets others run. Throws if the script is stopped, or nobody reads the output. */
  async drain(): Promise<void> {
    this.#pacer = new Pacer();
    await this.tree.exists(this.context.cwd);
    this.context.executionScope?.throwIfAborted(this.name);
  }

  /** Writes to stderr. */
  warn(text: string): void {
    this.stderr += text;
  }

  /** Reports the error and gives undefined if the file cannot be read. */
  tryRead(name: string): Promise<Bytes | undefined> {
    return this.attempt(name, () => this.read(name));
  }

  /** Each input that can be read. Several are fetched at once, since a cold file costs a request. */
  async *readInputs(names: string[] = this.inputs): AsyncGenerator<[name: string, bytes: Bytes]> {
    for (let start = 0; start < names.length; start += READ_AT_ONCE) {
      const batch = names.slice(start, start + READ_AT_ONCE);
      const reads = batch.map((name) => this.read(name));
      await allSettled(reads);
      for (const [index, name] of batch.entries()) {
        const bytes = await this.attempt(name, () => reads[index] as Promise<Bytes>);
        if (bytes !== undefined) yield [name, bytes];
      }
    }
  }

  /** The lines of all inputs, without their ends. */
  async readLines(end = "\n", names: string[] = this.inputs): Promise<Bytes[]> {
    const files: Bytes[][] = [];
    for await (const [, bytes] of this.readInputs(names)) files.push(linesOf(bytes, end));
    return files.length === 1 ? (files[0] as Bytes[]) : files.flat();
  }

  save(name: string, bytes: Bytes): Promise<void> {
    return this.fs.writeFile(this.path(name), bytes, "binary");
  }

  /** Asks on stderr, and takes the next line of stdin for the answer. */
  async confirm(question: string): Promise<boolean> {
    this.stderr += `${this.name}: ${question} `;
    this.#answers ??= linesOf(await this.read("-")).reverse();
    return /^y/i.test(this.#answers.pop() ?? "");
  }

  /** A buffer is not copied, and must not be changed afterwards. */
  write(bytes: Bytes | Uint8Array): void {
    this.checkRoom(bytes.length);
    this.stdout += typeof bytes === "string" ? bytes : fromBuffer(bytes);
  }

  /** Throws if `length` more bytes would exceed the output limit. */
  checkRoom(length: number): void {
    const { maxStringLength } = this.context.limits;
    if (this.stdout.length + length > maxStringLength)
      throw new RangeError(`output size limit exceeded (${maxStringLength} bytes)`);
  }

  print(text: string): void {
    this.write(textToBytes(text));
  }

  /** Reports an error, and goes on. */
  fail(message: string, exitCode: number = this.#failure): void {
    this.stderr += `${this.name}: ${message}\n`;
    this.exitCode = exitCode;
  }

  /** Runs `work`. An error about a path is reported as `subject: reason`, and gives undefined. */
  async attempt<T>(subject: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      const reason = reasonOf(error);
      if (!reason) throw error;
      this.fail(`${subject}: ${reason}`);
      return undefined;
    }
  }

  /** just-bash's command of the same name. */
  builtin(args: string[], members?: Parameters<typeof withMembers>[1]): Promise<ExecResult> {
    if (!this.#builtin) throw new Refusal("this command", "add it to bashOptions.commands");
    return this.#builtin(args, members ? withMembers(this.context, members) : this.context);
  }

  /** Runs a program, as `xargs` and `find` do. */
  spawn([name = "", ...args]: string[], stdin: Bytes = "", cwd: string = this.context.cwd): Promise<ExecResult> {
    return this.shell(quoted(name), stdin, cwd, args);
  }

  async shell(script: string, stdin: Bytes = "", cwd: string = this.context.cwd, args?: string[]): Promise<ExecResult> {
    const { exec, exportedEnv, signal } = this.context;
    if (!exec) throw new Refusal("running a command");
    return exec(script, { cwd, args, signal, stdin, stdinKind: "bytes", env: { ...exportedEnv, PWD: cwd } });
  }

  /** Appends another command's stdout and stderr, and returns its exit code. */
  relay(result: ExecResult): number {
    this.write(stdoutBytes(result));
    this.stderr += result.stderr;
    return result.exitCode;
  }

  /** Like `relay`, and a failing exit code becomes this command's. */
  adopt(result: ExecResult): void {
    this.exitCode = this.relay(result) || this.exitCode;
  }
}

/** just-bash's own errors, such as a limit or an abort, carry the script's output and must reach the interpreter. */
function isInterpreterError(error: unknown): boolean {
  return !(error instanceof Error) || "stdout" in error || error.name === "SecurityViolationError";
}

export function asCommand(tool: Tool, services: ToolServices): Execute {
  return async (given, context) => {
    const call = new Call(tool, tool.prepare?.(given) ?? given, context, services);
    try {
      if (tool.options !== undefined) call.options = new CommandLine(call.args, optionTableOf(tool));
      await tool.run(call);
    } catch (error) {
      if (isInterpreterError(error)) throw error;
      logCaught(error);
      const { message } = error as Error;
      const supported = optionTableOf(tool).summary();
      if (error instanceof RangeError) call.fail(message, 126);
      else if (error instanceof SyntaxError) call.fail(message, 1);
      else if (!(error instanceof UnknownOption)) call.fail(describe(error as Error));
      else if (error.option === "--version") call.print(`${tool.name} (simulated, not GNU's)\n`);
      else if (error.option === "--help")
        call.print(`Usage: ${tool.name} [OPTION]... [ARGUMENT]...\nSupported here: ${supported}\n`);
      else call.fail(new Refusal(`the option ${error.option}`, `it has ${supported}; ${REAL_PROGRAMS}`).message);
    }
    return { stdout: call.stdout, stdoutKind: "bytes", stderr: call.stderr, exitCode: call.exitCode };
  };
}

/** The lines of `bytes`, without their ends. */
export function linesOf(bytes: Bytes, end = "\n"): Bytes[] {
  const lines = bytes.split(end);
  if (lines.at(-1) === "") lines.pop();
  return lines;
}

export function joinLines(lines: readonly Bytes[], end = "\n"): Bytes {
  return lines.length > 0 ? lines.join(end) + end : "";
}

/** `name` inside `folder`, as the user would spell it. */
export function inside(folder: string, name: string): string {
  return folder.endsWith("/") ? folder + name : `${folder}/${name}`;
}

import type { ExecResult, FsStat } from "just-bash";
import { CommandLine, OptionTable } from "../../command-line.ts";
import { allSettled } from "../../debug.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import { CommandError } from "../steps/errors.ts";
import { runForeign } from "../steps/foreign.ts";
import { statusOfError } from "../steps/guard.ts";
import { captured, runProgram } from "../steps/programs.ts";
import { openFile } from "../steps/redirections.ts";
import type { Shell } from "../steps/shell.ts";
import { Capture, type Channel, FixedInput, NOTHING } from "../streams/channel.ts";
import { asBuffer, PART_BYTES, pathBehind } from "../streams/open-files.ts";
import type { Context } from "../workarounds/internals.ts";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, fromBuffer, stdoutBytes, textToBytes, toBuffer } from "../workarounds/raw-bytes.ts";
import type { ScriptFs } from "../workarounds/script-fs.ts";
import type { Members } from "../workarounds/with-members.ts";
import { reasonOf } from "./reasons.ts";
import { quoteIfOdd } from "./wording.ts";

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
  /** It reads a file whole and writes it back whole, so parallel commands of a mount would undo each other's work. */
  takesTurns?: boolean;
  run(call: Call): Promise<void>;
}

/** How a tool's child differs from it. */
export interface Launch {
  stdin?: Channel | undefined;
  /** Without symlinks. */
  cwd?: string | undefined;
  env?: Record<string, string>;
  onStart?(child: Shell): unknown;
}

export const READ_AT_ONCE = 64;

const NO_OPTIONS = new OptionTable([]);
const NO_ARGUMENTS = new CommandLine([], NO_OPTIONS);
type Written = [fd: 1 | 2, data: Bytes | Buffer];

/** One write for each run of writes to one descriptor. */
function joined(output: Written[]): Written[] {
  const runs: [fd: 1 | 2, parts: Buffer[]][] = [];
  for (const [fd, data] of output) {
    if (runs.at(-1)?.[0] !== fd) runs.push([fd, []]);
    runs.at(-1)?.[1].push(typeof data === "string" ? toBuffer(data) : data);
  }
  return runs.map(([fd, parts]) => [fd, Buffer.concat(parts)]);
}

/** One run of a tool: its arguments, its files and its output. */
export class Call {
  readonly name: string;
  readonly args: string[];
  /** The shell that started it, whose descriptors it has. */
  readonly parent: Shell;
  options: CommandLine = NO_ARGUMENTS;
  exitCode = 0;
  hasWritten = false;
  readonly #failure: number;
  readonly isBuiltin: boolean;
  /** What has been written and not yet handed on, in order. */
  #output: Written[] = [];
  #outputBytes = 0;
  /** How much `drain` has handed on to stdout since the tool last flushed it. */
  #drainedBytes = 0;
  readonly #opened = new Set<Channel>();
  #lastRead: Buffer = NOTHING;

  constructor(tool: Tool, args: string[], parent: Shell, isBuiltin: boolean) {
    this.name = tool.name;
    this.args = args;
    this.parent = parent;
    this.isBuiltin = isBuiltin;
    this.#failure = tool.failure ?? 1;
  }

  get context(): { cwd: string; exportedEnv: Record<string, string> } & Pick<Context, "limits" | "executionScope"> {
    const { state, run, variables } = this.parent;
    return {
      cwd: state.cwd,
      limits: run.limits,
      executionScope: run.scope,
      get exportedEnv() {
        return variables.exported();
      },
    };
  }

  get fs(): ScriptFs["files"] {
    return this.parent.files.files;
  }

  /** For what just-bash's filesystem has no call for. */
  get tree(): ScriptFs["tree"] {
    return this.parent.files.tree;
  }

  /** The mode bits that a new file or folder does not get. */
  get umask(): number {
    return this.parent.umask;
  }

  get operands(): string[] {
    return this.options.operands;
  }

  /** The operands, or else stdin. */
  get inputs(): string[] {
    return this.operands.length > 0 ? this.operands : ["-"];
  }

  path(name: string): string {
    return this.parent.path(name);
  }

  /** Undefined if the path does not exist. */
  stat(name: string, follow = true): Promise<FsStat | undefined> {
    return unlessPathError(follow ? this.fs.stat(this.path(name)) : this.fs.lstat(this.path(name)));
  }

  /** What `name` stands for, if it is stdin, a device or a descriptor. */
  channelOf(name: string): Channel | undefined {
    return name === "-" ? this.parent.descriptors.get(0) : this.parent.descriptors.at(this.path(name));
  }

  /** Linux opens the file behind `/dev/stdin` anew, and so reads it from its start. */
  #reopened(name: string): string {
    return name === "-" ? name : (pathBehind(this.channelOf(name)) ?? name);
  }

  async read(given: string): Promise<Bytes> {
    const name = this.#reopened(given);
    const channel = this.channelOf(name);
    if (channel) return fromBuffer(await this.parent.readAll(channel));
    const bytes = String(await this.fs.readFileBytes(this.path(name)));
    return bytes.slice(0, -(await this.ownOutputIn(name)) || undefined);
  }

  /**
   * How many bytes at the end of an input are this tool's own output, as in `rev *.txt > all.txt`. They are not to be
   * read: a real tool would have them in its buffer still, and when they are drained depends on the clock.
   */
  async ownOutputIn(name: string): Promise<number> {
    // With `1<>`, output overwrites the file's start.
    if (this.#drainedBytes === 0 || this.parent.descriptors.find(1)?.isReadable) return 0;
    return (await this.isOutputFile(name)) ? this.#drainedBytes : 0;
  }

  /** Whether stdout is open on the file `name`, under that name or another. */
  async isOutputFile(name: string): Promise<boolean> {
    const output = pathBehind(this.parent.descriptors.find(1));
    if (output === undefined) return false;
    const path = await this.tree.realpath(this.path(name));
    if (path === output) return true;
    const { nlink, identity } = await this.tree.stat(path);
    return nlink > 1 && identity === (await this.tree.stat(output)).identity;
  }

  /** Undefined for an input that is better read in `chunks`. */
  async readIfSmall(name: string): Promise<Buffer | undefined> {
    if (this.channelOf(name)) return undefined;
    const { tree, real } = this.parent.files;
    const path = await tree.readable(this.path(name));
    if ((await real.stat(path)).size > PART_BYTES) return undefined;
    const data = asBuffer(await real.readFile(path));
    return data.subarray(0, -(await this.ownOutputIn(name)) || undefined);
  }

  /** An input in parts, which must not be changed. Every step may pause, and throws once the script is stopped. */
  async *chunks(given: string): AsyncGenerator<Buffer> {
    const name = this.#reopened(given);
    const whole = await this.readIfSmall(name);
    if (whole?.length) yield whole;
    if (whole) return;
    const shared = this.channelOf(name);
    const omitsLast = shared ? 0 : await this.ownOutputIn(name);
    const channel = shared ?? (await openFile(this.parent, name, { reads: true, isSnapshot: true, omitsLast }));
    if (!shared) this.#opened.add(channel.hold());
    try {
      for (;;) {
        await this.parent.checkpoint();
        const data = await channel.read(this.parent.process);
        if (data.length === 0) return;
        channel.unread(data.subarray(PART_BYTES));
        const part = data.subarray(0, PART_BYTES);
        if (name === "-") this.#lastRead = part;
        yield part;
      }
    } finally {
      if (this.#opened.delete(channel)) await channel.release();
    }
  }

  /** Closes the files whose chunks were not read to their end. */
  async close(): Promise<void> {
    for (const channel of this.#opened) if (this.#opened.delete(channel)) await channel.release();
  }

  /** Leaves the last `length` bytes of the last chunk of stdin to the next command, if stdin is a file or `evenOfPipe`. */
  unread(length: number, evenOfPipe = false): void {
    const stdin = this.parent.descriptors.get(0);
    if ((evenOfPipe || stdin.kind === "file") && length > 0) stdin.unread(this.#lastRead.subarray(-length));
  }

  /** Whether a loop that has long been computing should `drain` now. It reads the clock, so ask only now and then. */
  get pauseIsDue(): boolean {
    return this.parent.run.services.bridge.pauseIsDue;
  }

  /**
   * Hands on what was written, and lets others run. Throws if the script is stopped, or nobody reads the output. What
   * the user's program `hasFlushed`, it may read back.
   */
  async drain(hasFlushed = false): Promise<void> {
    if (!this.#writesOnce) {
      const drained = hasFlushed ? 0 : this.#drainedBytes + this.#outputBytes;
      await this.flush();
      this.#drainedBytes = drained;
    }
    await this.parent.checkpoint();
  }

  /**
   * Output for a file is one write where a quota may refuse it, so that a refusal leaves the old file, and where stdin
   * would bring it back for ever.
   */
  get #writesOnce(): boolean {
    const { descriptors, run } = this.parent;
    const stdout = descriptors.find(1);
    if (stdout?.kind !== "file") return false;
    const path = pathBehind(stdout);
    return !run.services.writesSucceed || (path !== undefined && path === pathBehind(descriptors.find(0)));
  }

  async flush(): Promise<void> {
    const output = this.#output.length > 1 && this.#writesOnce ? joined(this.#output) : this.#output;
    this.#output = [];
    this.#outputBytes = this.#drainedBytes = 0;
    for (const [fd, data] of output) {
      if (fd === 1 || this.parent.descriptors.find(fd))
        await this.parent.write(fd, typeof data === "string" ? toBuffer(data) : data);
    }
  }

  async sleep(ms: number): Promise<void> {
    await this.flush();
    await this.parent.process.sleep(ms);
  }

  /** Writes to stderr. */
  warn(text: string): void {
    this.#add(2, textToBytes(text));
  }

  #add(fd: 1 | 2, data: Bytes | Buffer): void {
    const last = this.#output.at(-1);
    if (typeof data === "string" && last?.[0] === fd && typeof last[1] === "string") last[1] += data;
    else this.#output.push([fd, data]);
  }

  /** Reports the error and gives undefined if the file cannot be read. */
  tryRead(name: string): Promise<Bytes | undefined> {
    return this.attempt(quoteIfOdd(name), () => this.read(name));
  }

  /** Each input that can be read. Several are fetched at once, since a cold file costs a request. */
  async *readInputs(names: string[] = this.inputs): AsyncGenerator<[name: string, bytes: Bytes]> {
    for (let start = 0; start < names.length; start += READ_AT_ONCE) {
      const batch = names.slice(start, start + READ_AT_ONCE);
      const reads = batch.map((name) => this.read(name));
      await allSettled(reads);
      for (const [index, name] of batch.entries()) {
        const bytes = await this.attempt(quoteIfOdd(name), () => reads[index] as Promise<Bytes>);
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
    this.warn(`${this.name}: ${question} `);
    await this.flush();
    const stdin = this.parent.descriptors.get(0);
    const data = await stdin.read(this.parent.process);
    stdin.unread(data.subarray(data.indexOf(10) + 1 || data.length));
    return /^y/i.test(data.toString("latin1", 0, 1));
  }

  /** A buffer is not copied, and must not be changed afterwards. */
  write(bytes: Bytes | Uint8Array): void {
    this.checkRoom(bytes.length);
    this.hasWritten = true;
    this.#outputBytes += bytes.length;
    this.#add(1, typeof bytes === "string" ? bytes : asBuffer(bytes));
  }

  /** Throws if `length` more bytes would exceed the output limit. */
  checkRoom(length: number): void {
    const { maxStringLength } = this.parent.run.limits;
    if (this.#outputBytes + length > maxStringLength)
      throw new RangeError(`output size limit exceeded (${maxStringLength} bytes)`);
  }

  /** Whether all output is kept, in a file or for the caller, so that an endless one could only meet a limit. */
  get keepsOutput(): boolean {
    const stdout = this.parent.descriptors.find(1);
    return stdout instanceof Capture || stdout?.kind === "file";
  }

  print(text: string): void {
    this.write(textToBytes(text));
  }

  /** Reports an error, and goes on. */
  fail(message: string, exitCode: number = this.#failure): void {
    const line = `${this.isBuiltin ? this.parent.errorPrefix : ""}${this.name}: ${message}`;
    this.parent.run.services.notices.addRefusalsIn(line);
    this.warn(`${line}\n`);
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
  async builtin(args: string[], members?: Members): Promise<ExecResult> {
    const found = this.parent.run.context.commands.get(this.name);
    const command = found?.internalIsExtension ? found.internalOriginalCommand : found;
    if (!command) throw new Refusal("this command", "add it to bashOptions.commands");
    return runForeign(this.parent, command, args, { members });
  }

  /** Runs a program on this tool's output, as `xargs` and `find` do, and gives its exit code. */
  async run([name = "", ...args]: string[], { stdin, cwd, env, onStart }: Launch = {}): Promise<number> {
    await this.flush();
    const child = this.parent.fork({ 0: stdin });
    const { state } = child;
    if (cwd !== undefined && cwd !== state.cwd) state.cwd = child.logicalFolder = cwd;
    if (env) {
      state.exportedVars = new Set(Object.keys(env));
      for (const [key, value] of Object.entries({ PATH: "/usr/bin:/bin", ...env })) state.env.set(key, value);
    }
    child.isOnLastCommand = true;
    onStart?.(child);
    const failed = (error: Error): number | Promise<number> => {
      if (!(error instanceof CommandError) || error.exitCode < 126) return statusOfError(child, error);
      const shown =
        { xargs: name, env: `‘${name}’`, find: `‘${name}’` }[this.name] ?? `failed to run command ‘${name}’`;
      this.warn(
        `${this.name}: ${shown}: ${error.exitCode === 127 ? "No such file or directory" : "Permission denied"}\n`,
      );
      return error.exitCode;
    };
    const status = await child.live(() => runProgram(child, name, args).catch(failed));
    this.parent.process.check();
    return status;
  }

  /** Runs a script as `sh -c` does, and captures its output. Without `stdin` it reads this tool's. */
  shell(script: string, stdin?: Bytes): Promise<ExecResult> {
    const input = stdin === undefined ? undefined : new FixedInput(toBuffer(stdin));
    return captured(this.parent, input, (child) => runProgram(child, "/bin/sh", ["-c", script]));
  }

  /** Appends another command's stdout and stderr, and returns its exit code. */
  relay(result: ExecResult): number {
    this.write(stdoutBytes(result));
    if (result.exitCode !== 0) this.parent.run.services.notices.addRefusalsIn(result.stderr);
    this.warn(result.stderr);
    return result.exitCode;
  }

  /** Like `relay`, and a failing exit code becomes this command's. */
  adopt(result: ExecResult): void {
    this.exitCode = this.relay(result) || this.exitCode;
  }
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

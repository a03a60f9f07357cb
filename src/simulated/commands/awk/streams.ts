import type { ExecResult } from "just-bash";
import { logCaught } from "../../../debug.ts";
import { KiB, MiB } from "../../../limits.ts";
import { quoted } from "../../../provider/script-text.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, bytesToText, stdoutBytes, textToBytes, toBuffer } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";
import { reasonOf } from "../reasons.ts";
import { Reader } from "./reader.ts";
import type { Runtime } from "./runtime.ts";
import { fatal } from "./values.ts";

/** C's library hands stdout on in whole blocks. That shows in the order of output, where others write there too. */
const STDIO_BLOCK = 4 * KiB;
const STDOUT_PART = 64 * KiB;
const FILE_PART = 4 * MiB;
const STDOUT_NAMES = ["/dev/stdout", "/dev/fd/1", "-"];
const STDERR_NAMES = ["/dev/stderr", "/dev/fd/2"];
const STDIN_NAMES = ["/dev/stdin", "/dev/fd/0", "-"];

/** A file or a command that is printed to. */
export interface Sink {
  kind: "stdout" | "stderr" | "file" | "|" | "|&";
  name: Bytes;
  /** What has not been handed on: joined parts, and then the latest text. A command gets all at its `close`. */
  parts: Buffer[];
  text: Bytes;
  size: number;
}

function sinkOf(kind: Sink["kind"], name: Bytes): Sink {
  return { kind, name, parts: [], text: "", size: 0 };
}

function takeAll(sink: Sink): Buffer {
  const last = toBuffer(sink.text);
  const all = sink.parts.length > 0 ? Buffer.concat([...sink.parts, last]) : last;
  Object.assign(sink, { parts: [], text: "", size: 0 });
  return all;
}

/** GNU's words for why a file could not be opened. Any other error is thrown again. */
export function whyNotOpened(error: unknown): string {
  const reason = reasonOf(error);
  if (reason === undefined) throw error;
  return reason;
}

/** The files and commands that a program has open, and its stdout. */
export class Streams {
  readonly #stdout = sinkOf("stdout", "-");
  /** Where a plain `print` goes. */
  usual: Sink = this.#stdout;
  readonly #runtime: Runtime;
  readonly #call: Call;
  readonly #sinks = new Map<Bytes, Sink>();
  readonly #sources = new Map<Bytes, { reader: Reader; exitCode: number }>();
  /** Bytes printed since the last `drain`, and since files were last written. */
  #fresh = 0;
  #unwritten = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#call = runtime.call;
  }

  /** Returns whether `drain` is due. */
  write(sink: Sink, text: Bytes): boolean {
    if (sink.kind === "stderr") this.#call.warn(bytesToText(text));
    else {
      sink.text += text;
      sink.size += text.length;
      if (sink.kind === "file") this.#unwritten += text.length;
    }
    this.#fresh += text.length;
    return this.#fresh >= STDOUT_PART;
  }

  /** Hands on what has piled up, and lets others run. */
  async drain(): Promise<void> {
    this.#fresh = 0;
    const stdout = this.#stdout;
    if (stdout.size > STDIO_BLOCK) {
      const all = takeAll(stdout);
      const whole = all.length - (all.length % STDIO_BLOCK || STDIO_BLOCK);
      this.#call.write(all.subarray(0, whole));
      stdout.text = all.toString("latin1", whole);
      stdout.size = stdout.text.length;
    }
    if (this.#unwritten >= FILE_PART) await this.#writeFiles();
    for (const sink of this.#allSinks()) {
      const { longestText } = this.#runtime;
      if (sink.size > longestText) throw new RangeError(`output size limit exceeded (${longestText} bytes)`);
      if (sink.text.length < STDIO_BLOCK) continue;
      sink.parts.push(toBuffer(sink.text));
      sink.text = "";
    }
    await this.#call.drain();
  }

  /** What `print > name` writes to, if that is open. */
  sink(name: Bytes): Sink | undefined {
    const sink = this.#sinks.get(name);
    return sink === this.#stdout ? this.usual : sink;
  }

  async openSink(how: string, name: Bytes): Promise<Sink> {
    if (name === "") fatal(`expression for \`${how}' redirection has null string value`);
    let sink: Sink;
    if (how === "|" || how === "|&") {
      await this.flush();
      sink = sinkOf(how, name);
    } else if (STDOUT_NAMES.includes(name)) sink = this.#stdout;
    else if (STDERR_NAMES.includes(name)) sink = sinkOf("stderr", name);
    else sink = await this.#createFile(name, how === ">>");
    this.#sinks.set(name, sink);
    return this.sink(name) as Sink;
  }

  /** Sends stdout, also that of commands, to a new file. */
  async divertStdout(name: Bytes): Promise<void> {
    this.usual = await this.#createFile(name, false);
  }

  /** Ends `divertStdout`, and returns the file's path. */
  async restoreStdout(): Promise<string> {
    const file = this.usual;
    this.usual = this.#stdout;
    await this.#writeFile(file);
    return this.#call.path(bytesToText(file.name));
  }

  async #createFile(name: Bytes, appends: boolean): Promise<Sink> {
    try {
      await this.#call.fs[appends ? "appendFile" : "writeFile"](this.#call.path(bytesToText(name)), "");
    } catch (error) {
      logCaught(error);
      fatal(`cannot redirect to \`${name}': ${whyNotOpened(error)}`);
    }
    return sinkOf("file", name);
  }

  async #writeFile(sink: Sink): Promise<void> {
    if (sink.kind === "file" && sink.size > 0)
      await this.#call.fs.appendFile(this.#call.path(bytesToText(sink.name)), takeAll(sink));
  }

  /** What `getline < name` reads, if that is open. */
  source(name: Bytes): Reader | undefined {
    return this.#sources.get(name)?.reader;
  }

  /** Undefined, with the reason in ERRNO, if the file cannot be read. */
  async openSource(how: string, name: Bytes): Promise<Reader | undefined> {
    if (name === "") fatal(`expression for \`${how}' redirection has null string value`);
    if (how === "|&")
      throw new Refusal("reading from a command that is still written to", 'first close(command, "to")');
    if (how === "|") return this.#readCommand(name, "");
    const reader = await this.openFile(name);
    if (reader) this.#sources.set(name, { reader, exitCode: 0 });
    return reader;
  }

  /** Undefined, with the reason in ERRNO, if the file cannot be read. */
  async openFile(name: Bytes): Promise<Reader | undefined> {
    const chunks = this.#call.chunks(STDIN_NAMES.includes(name) ? "-" : bytesToText(name));
    const reader = new Reader(chunks, this.#runtime.longestText);
    try {
      await reader.fill();
      return reader;
    } catch (error) {
      logCaught(error);
      this.#runtime.variable("ERRNO").value = whyNotOpened(error);
      return undefined;
    }
  }

  /** `fflush`, of everything if there is no name. */
  async flush(name: Bytes = ""): Promise<number> {
    const sink = STDOUT_NAMES.includes(name) ? this.#stdout : this.#sinks.get(name);
    if (sink && sink !== this.#stdout) await this.#writeFile(sink);
    else if (!sink && name !== "") return STDERR_NAMES.includes(name) ? 0 : -1;
    else {
      if (name === "") await this.#writeFiles();
      this.flushStdout();
      await this.#call.drain(true);
    }
    return 0;
  }

  async system(command: Bytes): Promise<number> {
    await this.flush();
    return this.#relay(await this.#run(command));
  }

  /** `end` is "to" if only the input of a two-way command is closed. */
  async close(name: Bytes, end: Bytes = ""): Promise<number> {
    const [sink, source] = [this.#sinks.get(name), this.#sources.get(name)];
    if (!sink && !source) {
      this.#runtime.variable("ERRNO").value = "close of redirection that was never opened";
      return -1;
    }
    this.flushStdout();
    if (source) {
      this.#sources.delete(name);
      await source.reader.close();
      return source.exitCode;
    }
    return this.#closeSink(name, end);
  }

  /** The newest first, and stdout last. */
  async closeAll(): Promise<void> {
    await this.#writeFiles();
    for (const name of [...this.#sinks.keys()].reverse()) await this.#closeSink(name, "");
    for (const { reader } of this.#sources.values()) await reader.close();
    this.flushStdout();
  }

  async #closeSink(name: Bytes, end: Bytes): Promise<number> {
    const sink = this.#sinks.get(name) as Sink;
    this.#sinks.delete(name);
    await this.#writeFile(sink);
    if (sink.kind === "|") return this.#relay(await this.#run(name, takeAll(sink).toString("latin1")));
    if (sink.kind !== "|&") return 0;
    await this.#readCommand(name, takeAll(sink).toString("latin1"));
    return end === "to" ? 0 : this.close(name);
  }

  flushStdout(): void {
    if (this.#stdout.size > 0) this.#call.write(takeAll(this.#stdout));
  }

  #relay(result: ExecResult): number {
    if (this.usual === this.#stdout) return this.#call.relay(result);
    this.write(this.usual, stdoutBytes(result));
    this.#call.warn(result.stderr);
    return result.exitCode;
  }

  #allSinks(): Sink[] {
    return [this.usual, ...this.#sinks.values()].filter((sink) => sink !== this.#stdout);
  }

  async #writeFiles(): Promise<void> {
    this.#unwritten = 0;
    for (const sink of this.#allSinks()) await this.#writeFile(sink);
  }

  async #readCommand(command: Bytes, stdin: Bytes): Promise<Reader> {
    const result = await this.#run(command, stdin || undefined);
    this.#call.warn(result.stderr);
    const reader = new Reader([toBuffer(stdoutBytes(result))].values(), this.#runtime.longestText);
    this.#sources.set(command, { reader, exitCode: result.exitCode });
    return reader;
  }

  /** A command gets the changes that the program has made to ENVIRON. */
  #run(command: Bytes, stdin?: Bytes): Promise<ExecResult> {
    const environment = this.#runtime.array("ENVIRON");
    const inherited = this.#call.context.exportedEnv ?? {};
    const names = new Set([...Object.keys(inherited), ...environment.keys().map(String)]);
    const changes = [...names].flatMap((name) => {
      const cell = environment.find(name);
      const value = this.#runtime.textIn(cell);
      if (!/^[a-z_]\w*$/i.test(name) || (cell && name in inherited && textToBytes(inherited[name] ?? "") === value))
        return [];
      return cell ? `export ${name}=${quoted(bytesToText(value))}; ` : `unset ${name}; `;
    });
    return this.#call.shell(changes.join("") + bytesToText(command), stdin);
  }
}

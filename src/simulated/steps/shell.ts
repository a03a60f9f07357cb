import type { CommandNode, ExecResult, StatementNode } from "just-bash";
import { logCaught, logging } from "../../debug.ts";
import { joinPath } from "../../vfs/resolve-path.ts";
import { isLocaleC } from "../commands/posix-regex.ts";
import { BadDescriptor, type Channel, Device, endlessOutput } from "../streams/channel.ts";
import type { Descriptors } from "../streams/descriptors.ts";
import { DeviceFiles } from "../streams/device-files.ts";
import { type Interpreter, isControlError, type State } from "../workarounds/internals.ts";
import { Refusal } from "../workarounds/notices.ts";
import { asSingleBytes, isAscii, stdoutBytes, textToBytes, toBuffer } from "../workarounds/raw-bytes.ts";
import { ScriptFs } from "../workarounds/script-fs.ts";
import { Jobs } from "./jobs.ts";
import { runStatement } from "./lists.ts";
import { Process } from "./process.ts";
import type { ScriptRun } from "./script-run.ts";
import { Traps } from "./traps.ts";
import { Variables } from "./variables.ts";

/** Stands among the statements that just-bash runs, and gives an exit code. */
export type Step = () => Promise<number>;

export type Channels = Record<number, Channel | undefined>;

interface Lineage {
  parent?: Shell;
  isFork?: boolean;
  replaces?: boolean;
}

export function copyOf(state: State): State {
  const copy: Record<string, unknown> = {
    ...state,
    options: { ...state.options },
    shoptOptions: { ...state.shoptOptions },
  };
  for (const [key, value] of Object.entries(copy)) {
    if (value instanceof Map) copy[key] = new Map(value);
    else if (value instanceof Set) copy[key] = new Set(value);
    else if (Array.isArray(value)) copy[key] = value.slice();
  }
  return copy as unknown as State;
}

/** One shell or subshell: just-bash's state, and the descriptors, jobs and traps that just-bash lacks. */
export class Shell {
  readonly run: ScriptRun;
  readonly state: State;
  readonly descriptors: Descriptors;
  readonly process: Process;
  readonly variables: Variables;
  readonly jobs: Jobs;
  readonly traps: Traps = new Traps(this);
  readonly exportedFunctions: Set<string>;
  readonly readonlyFunctions: Set<string>;
  /** Where its commands were found, by name, since `PATH` last changed. */
  readonly hashed: Map<string, string>;
  /** The process substitutions of the commands that are running. */
  readonly substitutions: { fd: number; channel: Channel; awaited: Promise<number> | undefined }[] = [];
  /** It is the shell of `bash -c`, and none of its subshells. */
  isCommandString = false;
  /** The one command that it was started for, if there is just one. */
  soleCommand: CommandNode | undefined;
  /** It runs that command now, so a shell which that starts takes its place. */
  isOnLastCommand = false;
  /** It was started as `sh`, which on Debian and Ubuntu is dash. */
  isSh = false;
  /** The stdin that this `bash` was started with. */
  firstInput: Channel | undefined;
  subshellDepth = 0;
  substitutionDepth = 0;
  /** The present command is on a later line of a substitution than `state.currentLine` says. */
  isLineInexact = false;
  /** How many shells, each a program of its own, it runs within. */
  nesting = 0;
  /** Of the last command substitution in the present command. */
  substitutionStatus: number | undefined;
  pipeStatus: number[] = [];
  /** What `local -` has saved in the running function. */
  optionsToRestore: State["options"] | undefined;
  umask = 0o022;
  /** just-bash's `exec` for the commands of this shell. */
  exec: unknown;
  /** The current folder, by the way that the shell came. */
  logicalFolder: string;
  #files: ScriptFs | undefined;
  #interpreter: Interpreter | undefined;

  /** `state` is its own. With `isFork` it is a copy of the parent's. */
  constructor(
    run: ScriptRun,
    state: State,
    descriptors: Descriptors,
    { parent, isFork = false, replaces = false }: Lineage = {},
  ) {
    this.run = run;
    this.state = state;
    run.states.add(state);
    this.descriptors = descriptors;
    this.readonlyFunctions = new Set(isFork ? parent?.readonlyFunctions : []);
    this.hashed = new Map(isFork ? parent?.hashed : []);
    this.process = new Process(run, parent?.process, replaces);
    this.variables = new Variables(this, isFork ? parent?.variables : undefined);
    this.jobs = new Jobs(this, parent?.jobs, isFork);
    this.exportedFunctions = new Set(parent?.exportedFunctions);
    this.logicalFolder = parent?.logicalFolder ?? state.env.get("PWD") ?? state.cwd;
    if (parent) [this.umask, this.nesting, this.exec] = [parent.umask, parent.nesting, parent.exec];
  }

  get files(): ScriptFs {
    this.#files ??= new ScriptFs(new DeviceFiles(this.run.files, this), this.run.services.layout);
    return this.#files;
  }

  /** just-bash's, on this shell's state. It hands the statements of a compound command back. */
  get interpreter(): Interpreter {
    if (this.#interpreter) return this.#interpreter;
    const interpreter = this.run.newInterpreter(this.state);
    interpreter.ctx.executeStatement = async (node: StatementNode | Step) => {
      const exitCode = await (typeof node === "function" ? node() : runStatement(this, node));
      return { stdout: "", stderr: "", exitCode };
    };
    Object.defineProperty(interpreter.ctx, "fs", { get: () => this.files.files });
    this.#interpreter = interpreter;
    return interpreter;
  }

  /** Whether its locale is C, in which each byte is a character. */
  get hasSingleBytes(): boolean {
    return isLocaleC((name) => this.variables.get(name));
  }

  /** `text`, cut into the characters of its locale. */
  inLocale(text: string): string {
    return this.hasSingleBytes ? asSingleBytes(text) : text;
  }

  path(name: string): string {
    return joinPath(this.state.cwd, name);
  }

  fork(channels?: Channels, replaces = false): Shell {
    const child = new Shell(this.run, copyOf(this.state), this.descriptors.copy(channels), {
      parent: this,
      isFork: true,
      replaces,
    });
    child.subshellDepth = this.subshellDepth + 1;
    child.substitutionDepth = this.substitutionDepth;
    child.pipeStatus = this.pipeStatus;
    child.isSh = this.isSh;
    child.firstInput = this.firstInput;
    child.traps.inherited = this.traps.inherited ?? this.process.handlers;
    const onError = this.process.handlers.get("ERR");
    if (onError && this.state.options.errtrace) child.process.handlers.set("ERR", onError);
    return child;
  }

  /** A new `bash`, which knows only what this one has exported. */
  spawn(): Shell {
    const env = this.variables.exported();
    if (this.nesting >= this.run.limits.maxExecDepth) throw this.run.limit("nested shell", "maxExecDepth");
    const state = copyOf(this.run.services.initialState);
    for (const name of state.exportedVars ?? []) if (name !== "PATH") state.env.delete(name);
    for (const [name, value] of Object.entries(env)) if (name !== "IFS") state.env.set(name, value);
    state.exportedVars = new Set(Object.keys(env));
    if ("SHELLOPTS" in env) state.options = { ...this.state.options };
    if ("BASHOPTS" in env) state.shoptOptions = { ...this.state.shoptOptions };
    state.cwd = this.state.cwd;
    state.startTime = Date.now();
    state.env.set("PWD", this.logicalFolder);
    state.exportedVars.add("PWD").add("OLDPWD");
    for (const [name, node] of this.state.functions)
      if (this.exportedFunctions.has(name)) state.functions.set(name, node);
    const child = new Shell(this.run, state, this.descriptors.copy(), { parent: this, replaces: this.isOnLastCommand });
    state.virtualPpid = this.process.pid;
    state.virtualPid = child.process.pid;
    child.nesting++;
    child.firstInput = this.descriptors.find(0);
    return child;
  }

  /** Runs `work` as the whole life of this shell, and gives its exit code. It never rejects. */
  async live(work: (shell: Shell) => Promise<number>): Promise<number> {
    const { run, process } = this;
    const statusOf = (error: Error): number => {
      if (!isControlError(error) || /Limit|Aborted/.test(error.name)) run.fail(error);
      return (error as { exitCode?: number }).exitCode ?? 0;
    };
    let status = await run.inside(() => work(this)).catch(logging(statusOf));
    if (process.handlers.get("EXIT") && process.killedBy !== "KILL") {
      process.killedBy = undefined;
      status = await run.inside(() => this.traps.runOnExit(status)).then(() => status, logging(statusOf));
    }
    await this.descriptors.closeAll().catch((error) => {
      // The bridge has kept it.
      logCaught(error);
      status ||= 1;
    });
    this.variables.release();
    run.states.delete(this.state);
    process.ended();
    return status;
  }

  /** Between commands, and in long ones: throws if the shell must end, and lets timers run now and then. */
  async checkpoint(): Promise<void> {
    if (this.run.services.bridge.pauseIsDue) await this.run.pause();
    this.process.check();
  }

  write(fd: number, data: Buffer): void | Promise<void> {
    if (data.length > 0) return this.descriptors.get(fd).write(data, this.process);
  }

  print(text: string, fd = 1): void | Promise<void> {
    return this.write(fd, toBuffer(isAscii(text) ? text : textToBytes(text)));
  }

  /** To stderr, if that is open. */
  async warn(text: string): Promise<void> {
    try {
      await this.print(text, 2);
    } catch (error) {
      logCaught(error);
      if (!(error instanceof BadDescriptor)) throw error;
    }
  }

  /** How bash begins an error of its own. */
  get errorPrefix(): string {
    const { sourceStack, env, currentLine } = this.state;
    return `${sourceStack?.[0] ?? env.get("0") ?? "bash"}: line ${currentLine}: `;
  }

  report(message: string): Promise<void> {
    return this.warn(`${this.errorPrefix}${message}\n`);
  }

  /** Says where this shell differs from bash, on the stderr of the whole script. */
  notice(line: string): void {
    this.run.services.notices.add(line);
  }

  /** The notice for a `program` that has run without `what`. `outcome` says what it did instead. */
  noticeLack(program: string, what: string, outcome: string): void {
    this.notice(`${program}: ${new Refusal(what, outcome).message}`);
  }

  /** Prints what one of just-bash's commands or builtins has returned, and gives its exit code. */
  async emit(result: ExecResult): Promise<number> {
    if (result.exitCode !== 0) this.run.services.notices.addRefusalsIn(result.stderr);
    if (result.stdout) await this.write(1, toBuffer(stdoutBytes(result)));
    if (result.stderr) await this.warn(result.stderr);
    return result.exitCode;
  }

  /** The rest of `channel`, for a command that cannot take it in parts. */
  async readAll(channel: Channel): Promise<Buffer> {
    if (channel instanceof Device && channel.isEndless) throw endlessOutput();
    const data = await channel.readAll(this.process, this.run.limits.maxStringLength);
    if (!data) throw this.run.limit("input size", "maxStringLength");
    return data;
  }
}

import type {
  Bash,
  BashLogger,
  CommandNode,
  ExecResult,
  IFileSystem,
  ResolvedCommandContext,
  ScriptNode,
  StatementNode,
} from "just-bash";
import { logging } from "../../debug.ts";

/* What just-bash keeps private, and the steps in ../steps/ lean on. check-fit.ts tries it before any script runs. */

export type Execute = (args: string[], context: ResolvedCommandContext) => Promise<ExecResult>;
export type FunctionNode = Extract<CommandNode, { type: "FunctionDef" }>;

export interface Registered {
  name: string;
  execute: Execute;
  trusted?: boolean | undefined;
  internalIsExtension?: boolean | undefined;
  internalOriginalCommand?: Registered | undefined;
}

export interface ShellArray {
  kind: "indexed" | "associative";
  elements: Map<string, string>;
}

export type Attribute =
  | "exportedVars"
  | "readonlyVars"
  | "integerVars"
  | "lowercaseVars"
  | "uppercaseVars"
  | "namerefs"
  | "associativeArrays"
  | "declaredVars";

/** Before the name of an alias, in `State.env`. */
export const ALIAS_PREFIX = "BASH_ALIAS_";

export interface State extends Partial<Record<Attribute, Set<string>>> {
  /** Scalars, and also `$0` and the aliases. */
  env: Map<string, string>;
  arrays: Map<string, ShellArray>;
  functions: Map<string, FunctionNode>;
  /** Without symlinks. `$PWD` has the way by which it was reached. */
  cwd: string;
  options: Record<string, boolean>;
  shoptOptions: Record<string, boolean>;
  lastExitCode: number;
  lastArg: string;
  currentLine: number;
  /** `set -e` does not apply. */
  inCondition: boolean;
  loopDepth: number;
  callDepth: number;
  sourceDepth: number;
  funcNameStack?: string[];
  callLineStack?: number[];
  sourceStack?: string[];
  currentSource?: string | undefined;
  directoryStack?: string[];
  startTime: number;
  virtualPid: number;
  virtualPpid: number;
  virtualUid: number;
  /** The input that `exec` was given, one character a byte. */
  groupStdin?: string | undefined;
  /** The `args` that `exec` was given, for its first command. */
  extraArgs?: string[] | undefined;
  signal?: AbortSignal | undefined;
  /** What a command is told of the descriptors. */
  fileDescriptors?: Map<number, string>;
}

export interface Context {
  state: State;
  fs: IFileSystem;
  commands: Pick<Map<string, Registered>, "get" | "has" | "keys">;
  limits: ResolvedCommandContext["limits"];
  executionScope: NonNullable<ResolvedCommandContext["executionScope"]> & { chargeCommand(): number };
  execFn: unknown;
  coverage?: ResolvedCommandContext["coverage"];
  executeScript(node: ScriptNode): Promise<ExecResult>;
  executeStatement(node: StatementNode): Promise<ExecResult>;
  executeCommand(node: CommandNode): Promise<ExecResult>;
}

export interface Interpreter extends Pick<Context, "executeScript" | "executeStatement"> {
  ctx: Context;
  executeCommandInner(node: CommandNode, stdin: string): Promise<ExecResult>;
  runCommand(
    name: string,
    args: string[],
    quoted: boolean[],
    stdin: string,
    skipsFunctions?: boolean,
    usesDefaultPath?: boolean,
  ): Promise<ExecResult>;
  expandAlias<Node extends CommandNode>(node: Node): Node;
  aliasExpansionStack: Set<string>;
}

/** What `exit`, `return`, `break` and a limit throw. just-bash's loops and `if` let no other error pass. */
export interface ControlError extends Error {
  exitCode: number;
  stdout: string;
  stderr: string;
}

export interface Classes {
  Interpreter: new (options: Omit<Context, "state"> & { exec: unknown }, state: State) => Interpreter;
  ExitError: new (exitCode: number) => ControlError;
  LimitError: new (message: string, kind: string) => ControlError;
}

/** What `Bash` keeps private. */
export interface BashInternals {
  commands: Map<string, Registered>;
  registerBundledCommand(command: Registered): void;
  state: State;
  limits: Context["limits"];
  logger?: BashLogger;
  logResult(result: ExecResult): ExecResult;
  execInScope(script: string, ...rest: unknown[]): Promise<ExecResult>;
}

export function isControlError(error: unknown): error is ControlError {
  return error instanceof Error && "internalOutputAccounting" in error;
}

type TakeOver = (context: Context, script: ScriptNode, classes: Classes) => Promise<ExecResult>;

/** By the commands of a `Bash`, which are all that its interpreters know of it. */
const takeOvers = new WeakMap<object, TakeOver>();
const prepared = new WeakSet<object>();

/** From now on, `run` is given each script of `bash` in the place of its interpreter. Other instances stay as they are. */
export function takeOverScripts(bash: Bash, run: TakeOver): void {
  takeOvers.set((bash as unknown as BashInternals).commands, run);
}

/** Makes `takeOverScripts` work for the class of `bash`. `exec` runs a script in it. */
export async function prepareClass(bash: Bash, exec: (script: string) => Promise<unknown>): Promise<void> {
  const interpreter = await catchInterpreter(bash, exec);
  const prototype: Interpreter = Object.getPrototypeOf(interpreter);
  const classOfError = (work: () => unknown): Promise<unknown> =>
    Promise.resolve()
      .then(work)
      .catch(logging((error: Error) => error.constructor));
  const classes = {
    Interpreter: interpreter.constructor,
    ExitError: await classOfError(() => interpreter.runCommand("exit", [], [], "")),
    LimitError: await classOfError(() => {
      interpreter.ctx.limits = { ...interpreter.ctx.limits, maxArrayElements: 0 };
      return interpreter.runCommand("shopt", ["extglob"], [], "");
    }),
  } as Classes;
  const errors = [new classes.ExitError(0), new classes.LimitError("", "")];
  if (errors.map(({ name }) => name).join() !== "ExitError,ExecutionLimitError")
    throw new Error("its errors have changed");
  if (prepared.has(prototype)) return;
  prepared.add(prototype);
  const { executeScript } = prototype;
  prototype.executeScript = function (this: Interpreter, script) {
    return takeOvers.get(this.ctx.commands)?.(this.ctx, script, classes) ?? executeScript.call(this, script);
  };
}

/**
 * just-bash does not export its interpreter. Its constructor binds a method at once after the last plugin has run, so
 * `bind` is replaced for those few synchronous steps.
 */
async function catchInterpreter(bash: Bash, exec: (script: string) => Promise<unknown>): Promise<Interpreter> {
  const { bind } = Function.prototype;
  let found: Interpreter | undefined;
  bash.registerTransformPlugin({
    name: "catch-interpreter",
    transform({ ast }) {
      if (found) return { ast };
      Function.prototype.bind = function (this: () => void, self: Interpreter, ...args: unknown[]) {
        Function.prototype.bind = bind;
        found = self;
        return bind.call(this, self, ...args);
      };
      return { ast };
    },
  });
  await exec(":").finally(() => {
    if (Function.prototype.bind !== bind) Function.prototype.bind = bind;
  });
  if (!found?.ctx) throw new Error("its interpreter cannot be reached");
  return found;
}

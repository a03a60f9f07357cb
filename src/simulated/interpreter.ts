import type { Bash, BashExecResult, BashOptions } from "just-bash";
import { logCaught, logging } from "../debug.ts";
import { FsError } from "../errors.ts";
import type { Cancellation } from "../provider/cancellation.ts";
import type { Exit } from "../provider/contract.ts";
import { scriptText } from "../provider/script-text.ts";
import { isPathError, unlessPathError } from "../vfs/errors.ts";
import type { Vfs } from "../vfs/vfs.ts";
import { customCommands } from "./custom-commands.ts";
import { executionLimits } from "./execution-limits.ts";
import { CommandBridge } from "./fs/command-bridge.ts";
import { type ShellParts, shellTree } from "./fs/shell-tree.ts";
import type { SearchOnHost } from "./search-commands.ts";
import { CAPTURE_PATH, captureBytes } from "./workarounds/capture-bytes.ts";
import { MendedShell } from "./workarounds/index.ts";
import { addLoopPauses } from "./workarounds/loop-pauses.ts";
import { readable, textToBytes, toBuffer } from "./workarounds/raw-bytes.ts";
import { stopByLimits, withoutStopMessages } from "./workarounds/stop-by-limits.ts";

/** From the stop: when just-bash is aborted outright, which loses its output. */
const ABORT_AFTER_MS = 100;
/** From the stop: when a script that hangs in a call is left behind. */
const LEAVE_AFTER_MS = 350;

/** Not `$?` or `$1`, nor what just-bash keeps for itself. */
const VARIABLE = /^(?!(?:SHELLOPTS|BASHOPTS|PWD)$)[A-Za-z_]\w*$/;

export interface Script {
  text: string;
  cwd: string;
  createsCwd: boolean;
  /** A folder to show even where it is not stored. */
  implied: string | undefined;
  env: Record<string, string>;
  stdin: string | Uint8Array | undefined;
  binary: boolean;
}

export interface Surroundings extends ShellParts {
  cancellation: Cancellation;
  canBeKilled?: boolean;
  /** Given the files that are the script's alone, such as those in `/dev/fd`. */
  onSystemFiles?(files: Vfs): void;
  /** Runs grep or rg where the files' blocks are. */
  search: SearchOnHost;
  /** Runs `work` while no other command of the mount runs its own. */
  inTurn<T>(work: () => Promise<T>): Promise<T>;
  /** Told of what gives the command exit code 74, perhaps more than once. */
  fail(failure: FsError, stops?: boolean): void;
}

export interface ScriptResult extends Exit {
  stdout: string | Uint8Array;
  stderr: string;
  /** It ignored the stop. */
  leftRunning: boolean;
}

/** Runs one script in a `Bash` of its own, so that parallel commands share nothing but files. */
export async function interpret(
  BashClass: typeof Bash,
  options: BashOptions,
  script: Script,
  surroundings: Surroundings,
): Promise<ScriptResult> {
  const { cwd, env, binary } = script;
  const { cancellation, inTurn, search, fail, canBeKilled } = surroundings;
  const tree = shellTree(surroundings);
  surroundings.onSystemFiles?.(tree.system);
  if (script.implied) tree.imply(script.implied);
  const bridge = new CommandBridge(tree.files, (failure, stops) => {
    fail(failure, stops);
    if (stops) cancellation.stop();
  });
  const stopped = new Promise<void>((resolve) => cancellation.onStop(resolve));
  const abort = new AbortController();
  const left = Promise.withResolvers<undefined>();
  cancellation.onStop(() => {
    bridge.shut();
    cancellation.after(ABORT_AFTER_MS, () => abort.abort());
    cancellation.after(LEAVE_AFTER_MS, () => left.resolve(undefined));
  });
  const sleep = (ms: number): Promise<void> =>
    bridge.outside(() => Promise.race([stopped, new Promise<void>((resolve) => cancellation.after(ms, resolve))]));

  const mended = new MendedShell(bridge, tree, canBeKilled);
  const bash = construct(BashClass, {
    ...options,
    fs: mended.fs,
    cwd,
    env: { ...env, PWD: cwd },
    sleep: options.sleep ?? sleep,
    customCommands: customCommands(options, {
      files: bridge,
      inTurn,
      search: (request) => bridge.pass("/", () => search(request)),
    }),
    // For the commands that look at this deadline while no timer can fire.
    executionLimits: executionLimits(options, cancellation.remainingMs + ABORT_AFTER_MS),
  });
  stopByLimits(bash, () => cancellation.isStopped);
  if (binary) captureBytes(bash);
  mended.install(bash, options);
  addLoopPauses(bash, () => bridge.pauseIsDue);

  // A signal slows every command of the script, and where it can be killed only the user's functions have a use for one.
  const invokesTools = typeof options.javascript === "object" && options.javascript.invokeTool;
  const needsSignal = !canBeKilled || options.customCommands?.length || options.fetch || options.sleep || invokesTools;
  const ended = await Promise.race([run(bash, bridge, script, needsSignal ? abort.signal : undefined), left.promise]);
  bridge.shut();
  const { stdout = "", stderr = "", exitCode = 1, env: variables } = mended.finish(ended ?? {});
  const printed = bridge.correct(stdout);
  const captured = binary ? await unlessPathError(bridge.readFile(CAPTURE_PATH)) : undefined;
  return {
    stdout: binary ? Buffer.concat([captured ?? Buffer.of(), toBuffer(textToBytes(printed))]) : readable(printed),
    stderr: bridge.correct(cancellation.isStopped ? withoutStopMessages(stderr) : stderr),
    exitCode,
    cwd: variables?.PWD?.startsWith("/") ? variables.PWD : cwd,
    env: Object.fromEntries(Object.entries(variables ?? env).filter(([name]) => VARIABLE.test(name))),
    leftRunning: !ended,
  };
}

function construct(BashClass: typeof Bash, options: BashOptions): Bash {
  try {
    return new BashClass(options);
  } catch (cause) {
    throw new FsError("EINVAL", `just-bash refused bashOptions: ${(cause as Error).message}`, { cause });
  }
}

async function run(bash: Bash, fs: Vfs, script: Script, signal?: AbortSignal): Promise<Partial<BashExecResult>> {
  const { text, stdin, cwd, env } = script;
  const cannotRun = (fault: string): { stderr: string } => ({ stderr: `bash: cannot run in '${cwd}': ${fault}\n` });
  // just-bash would run in a folder that does not exist.
  try {
    const found = await unlessPathError(fs.stat(cwd));
    if (script.createsCwd && !found) await fs.mkdir(cwd, { recursive: true });
    if ((found ?? (await fs.stat(cwd))).type !== "directory") return cannotRun("Not a directory");
  } catch (error) {
    logCaught(error);
    // The bridge has kept any other error.
    if (!isPathError(error)) return {};
    return cannotRun(error.code === "ENOENT" ? "No such file or directory" : error.message);
  }
  const input =
    stdin instanceof Uint8Array
      ? { stdin: Buffer.from(stdin).toString("latin1"), stdinKind: "bytes" as const }
      : { stdin };
  // Without `rawScript`, just-bash strips the indentation of here-documents whose delimiter it does not recognise.
  const options = { ...input, env: { OLDPWD: env.OLDPWD ?? cwd }, rawScript: true, signal };
  // It rejects when a redirection cannot open its file.
  return bash
    .exec(scriptText(text), options)
    .catch(logging((error: Error) => ({ stderr: `bash: ${error.message}\n` })));
}

import type { Bash, BashExecResult, BashOptions } from "just-bash";
import { logCaught, logging } from "../debug.ts";
import { FsError } from "../errors.ts";
import type { Cancellation } from "../provider/cancellation.ts";
import type { Exit } from "../provider/contract.ts";
import { scriptText } from "../provider/script-text.ts";
import { isPathError, unlessPathError } from "../vfs/errors.ts";
import type { Vfs } from "../vfs/vfs.ts";
import { executionLimits } from "./execution-limits.ts";
import { CommandBridge } from "./fs/command-bridge.ts";
import { type ShellParts, shellTree } from "./fs/shell-tree.ts";
import type { Services } from "./steps/script-run.ts";
import { mend } from "./workarounds/index.ts";
import type { BashInternals } from "./workarounds/internals.ts";
import { Notices } from "./workarounds/notices.ts";
import { readable, toBuffer } from "./workarounds/raw-bytes.ts";
import { ScriptFs } from "./workarounds/script-fs.ts";

/** From the stop: when just-bash's commands and the user's are aborted. */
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

export interface Surroundings extends ShellParts, Pick<Services, "search" | "inTurn" | "writesSucceed"> {
  cancellation: Cancellation;
  canBeKilled?: boolean;
  /** Given the files that are the script's alone, such as those in `/dev/fd`. */
  onSystemFiles?(files: Vfs): void;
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
  const { cancellation, inTurn, search, fail, writesSucceed, canBeKilled = false } = surroundings;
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

  const files = new ScriptFs(bridge, tree);
  const bash = construct(BashClass, {
    ...options,
    fs: files.files,
    cwd,
    env: { ...env, PWD: cwd },
    sleep: options.sleep ?? sleep,
    // For the commands that look at this deadline while no timer can fire.
    executionLimits: executionLimits(options, cancellation.remainingMs + ABORT_AFTER_MS),
  });
  const notices = new Notices();
  const searchOnHost: Services["search"] = (request) => bridge.pass("/", () => search(request));
  const services = {
    bridge,
    layout: tree,
    cancellation,
    notices,
    canBeKilled,
    writesSucceed,
    inTurn,
    sleep: options.sleep,
    search: searchOnHost,
  };
  mend(bash, { ...options, env }, services, binary);

  const ended = await Promise.race([run(bash, bridge, files.tree, script, abort.signal), left.promise]);
  bridge.shut();
  const { stdout = "", stderr = "", exitCode = 1, env: variables } = ended ?? {};
  return {
    stdout: binary ? toBuffer(stdout) : bridge.correct(stdout),
    stderr: readable(notices.appendTo(bridge.correct(stderr))),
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

async function run(
  bash: Bash,
  fs: Vfs,
  owned: Vfs,
  script: Script,
  signal: AbortSignal,
): Promise<Partial<BashExecResult>> {
  const { text, stdin, cwd } = script;
  const cannotRun = (fault: string): { stderr: string } => ({ stderr: `bash: cannot run in '${cwd}': ${fault}\n` });
  // just-bash would run in a folder that does not exist.
  try {
    const found = await unlessPathError(fs.stat(cwd));
    if (script.createsCwd && !found) await fs.mkdir(cwd, { recursive: true });
    if ((found ?? (await fs.stat(cwd))).type !== "directory") return cannotRun("Not a directory");
    // By the owner's way, whose answers the script's own paths use again.
    (bash as unknown as BashInternals).state.cwd =
      (await unlessPathError(owned.realpath(cwd))) ?? (await fs.realpath(cwd));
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
  const options = { ...input, rawScript: true, signal };
  return bash
    .exec(scriptText(text), options)
    .catch(logging((error: Error) => ({ stderr: `bash: ${error.message}\n` })));
}

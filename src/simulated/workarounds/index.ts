import type { Bash, BashOptions, ExecResult, ScriptNode } from "just-bash";
import { logging } from "../../debug.ts";
import { APPROXIMATE } from "../commands/approximate.ts";
import type { Tool } from "../commands/call.ts";
import { ADDED, MENDED } from "../commands/index.ts";
import { NOTHING_RAN, runScript } from "../steps/lists.ts";
import { PROGRAMS_TOO } from "../steps/programs.ts";
import { ScriptRun, type Services } from "../steps/script-run.ts";
import { copyOf, Shell } from "../steps/shell.ts";
import { initializeOptions } from "../steps/shell-options.ts";
import { Capture, Device, FixedInput } from "../streams/channel.ts";
import { Descriptors } from "../streams/descriptors.ts";
import { type BashInternals, type Context, type ControlError, isControlError, takeOverScripts } from "./internals.ts";
import { Refusal } from "./notices.ts";
import { bytesToText, fromBuffer, toBuffer } from "./raw-bytes.ts";
import { respell } from "./respell.ts";

const BASH_VARIABLES = { BASH: "/usr/bin/bash", BASH_VERSION: "5.2.0(1)-release", OPTERR: "1" };

const TOOLS: ReadonlyMap<string, Tool> = new Map(
  [...MENDED, ...ADDED, ...APPROXIMATE].map((tool) => [tool.name, tool]),
);

/**
 * Makes `bash` run its scripts by the steps in ../steps/. With `isBinary`, the stdout of the outermost is one character
 * a byte. Others are those that the user's commands run.
 */
export function mend(
  bash: Bash,
  options: BashOptions,
  given: Omit<Services, "tools" | "initialState">,
  isBinary: boolean,
): void {
  const internals = bash as unknown as BashInternals;
  const { commands, state, logger, logResult, execInScope } = internals;
  const allowed: readonly string[] | undefined = options.commands;
  for (const name of [...ADDED.map((tool) => tool.name), ...PROGRAMS_TOO]) {
    if (commands.has(name) || !(allowed?.includes(name) ?? true)) continue;
    // Only its name is needed, since the steps run it.
    internals.registerBundledCommand({ name, execute: () => Promise.reject(new Refusal(`calling ${name} so`)) });
  }
  if (options.env?.OLDPWD === undefined) state.env.delete("OLDPWD");
  for (const [name, value] of Object.entries(BASH_VARIABLES)) state.env.set(name, value);
  state.readonlyVars?.add("BASH_VERSINFO");
  state.env.set("PS4", options.env?.PS4 ?? "+ ");
  initializeOptions(state);
  const services = { ...given, tools: TOOLS, initialState: copyOf(state) };

  // It decodes output that happens to look like UTF-8 a second time, so `Ã©` would print as `é`.
  internals.logResult = (result) => {
    logResult.call(bash, { ...result });
    return result;
  };
  let [written, source] = ["", ""];
  if (logger) {
    const info: typeof logger.info = (message, data) =>
      logger.info(message, data?.command === source ? { command: written } : data);
    internals.logger = { info, debug: (message, data) => logger.debug(message, data) };
  }
  let run: ScriptRun | undefined;
  internals.execInScope = async (script, ...rest) => {
    [written, source] = [script, respell(script)];
    const result = await execInScope.call(bash, source, ...rest);
    if (!run && result.exitCode === 2 && script.trim().includes("\n")) services.notices.add(`bash: ${NOTHING_RAN}`);
    const [, keyword] = (!run && /unexpected token `(select|coproc)'/.exec(result.stderr)) || [];
    if (keyword) services.notices.add(`bash: ${new Refusal(keyword).message}`);
    return result;
  };
  takeOverScripts(bash, (context, script, classes) => {
    const isOutermost = !run;
    run ??= new ScriptRun(services, context, classes);
    return runToEnd(run, context, script, source, !isOutermost ? "nested" : isBinary ? "bytes" : "text");
  });
}

async function runToEnd(
  run: ScriptRun,
  context: Context,
  script: ScriptNode,
  source: string,
  kind: "nested" | "bytes" | "text",
): Promise<ExecResult> {
  const { groupStdin, signal, ...rest } = context.state;
  const state = copyOf(rest);
  const check = (): void => {
    // After a stop, commands would only say that their calls have failed.
    if (run.isOver) throw run.exit(126);
  };
  const sizeCheck = (other: () => Capture) => (length: number) => {
    check();
    if (length + other().length > run.limits.maxOutputSize) throw run.limit("output size", "maxOutputSize");
  };
  const stdout: Capture = new Capture(sizeCheck(() => stderr));
  const stderr: Capture = new Capture(sizeCheck(() => stdout));
  const stdin = groupStdin ? new FixedInput(toBuffer(groupStdin)) : new Device();
  const shell = new Shell(run, state, new Descriptors([stdin, stdout, stderr].entries()));
  shell.isCommandString = true;
  shell.exec = context.execFn;
  if (kind === "nested") {
    for (const [name, value] of state.env)
      if (run.services.initialState.env.get(name) !== value) shell.variables.mark("exportedVars", name);
    signal?.addEventListener("abort", () => shell.process.kill("KILL"));
  } else [shell.firstInput, run.scriptErrors] = [stdin, stderr];

  let exitCode = await shell.live(async () => {
    if (kind === "nested") state.cwd = await shell.files.tree.realpath(state.cwd).catch(logging(() => state.cwd));
    return runScript(shell, script, source);
  });
  await shell.jobs.settle();
  const { failure } = run;
  const isLimit = failure instanceof RangeError || isControlError(failure);
  if (kind === "nested" && signal?.aborted) exitCode = 124;
  if (failure) exitCode = isLimit ? 126 : 1;
  const cause =
    failure && kind !== "nested"
      ? (failure as ControlError).stderr ||
        `bash: ${failure.name === "SecurityViolationError" ? "security violation: " : ""}${failure.message}\n`
      : "";
  const textOf = ({ data }: Capture): string => (kind === "nested" ? bytesToText(fromBuffer(data)) : data.toString());
  const output = kind === "bytes" ? { stdout: fromBuffer(stdout.data), stdoutKind: kind } : { stdout: textOf(stdout) };
  return {
    ...output,
    stderr: textOf(stderr) + cause,
    exitCode,
    env: { ...Object.fromEntries(state.env), PWD: shell.logicalFolder },
  };
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { findProgram, SYSTEM_PATH } from "../../host/find-program.ts";
import type { Exit, TerminalSize } from "../protocol/jobs.ts";
import { type Child, type Launch, terminalInput } from "./child.ts";
import { passOutput } from "./output.ts";
import { pipeReader, pipeWriter, type Writer } from "./pipe-ends.ts";
import type { Pipes } from "./pipe-pool.ts";
import { spawnOn } from "./plain-child.ts";

// `script` stops when its child does, and has its own ideas about signals. So its child is a shell that only waits for
// the job, and both are helpers, which are neither paused nor signalled. That shell reports on a descriptor of its own:
// its pid once the job is forked, and then the job's exit code.

export interface TerminalTools {
  script: string;
  stty: string;
}

const REPORTS = 9;
const PATIENCE_MS = 5000;
/** For a terminal that the job's children keep busy. */
const FLUSH_MS = 1000;
/** `script` reads no output while it waits to write input, so it gets little at a time. */
const PIECE_BYTES = 1024;
const KILLED: Exit = { exitCode: 137, signal: "SIGKILL" };

/** util-linux's or busybox's. Other systems' take other arguments. */
export function findTerminalTools(): TerminalTools | undefined {
  const [script, stty] = ["script", "stty"].map((name) => findProgram(name) ?? findProgram(name, SYSTEM_PATH));
  return process.platform === "linux" && script && stty ? { script, stty } : undefined;
}

export async function startUnderScript(
  launch: Launch,
  size: TerminalSize,
  { tools, pipes, helpers }: { tools: TerminalTools; pipes: Pipes; helpers: Set<number> },
): Promise<Child> {
  const unused = Array.from({ length: REPORTS - 3 - launch.descriptors.length }, () => "ignore" as const);
  const words = [tools.script, "-qc", 'eval "$S3CFS_TERMINAL"', "/dev/null"];
  const start = { words, cwd: launch.cwd, env: variablesOf(launch, size, tools) };
  const script = await spawnOn(pipes, start, [...launch.descriptors, ...unused, "pipe"], (pid) => helpers.add(pid));
  const killHelper = (): void => void script.kill("SIGKILL");
  const keys = pipeWriter(pipes[0].ours);
  const leader = Promise.withResolvers<number | undefined>();
  const exit = Promise.withResolvers<Exit>();
  const reports = (script.stdio as unknown[])[REPORTS] as Readable;
  let said = "";
  reports.on("error", logCaught).on("data", (bytes) => {
    said = (said + bytes).slice(0, 100);
    const [, pid, code] = /^(\d+)\n(?:=(\d+)\n)?/.exec(said) ?? [];
    if (pid) leader.resolve(Number(pid));
    if (code) exit.resolve({ exitCode: Number(code) });
  });
  reports.on("close", () => {
    leader.resolve(undefined);
    exit.resolve(KILLED);
  });
  const gone = once(script, "exit").then(() => {
    helpers.delete(script.pid as number);
    keys.close();
  }, logCaught);

  // Until `script` is gone there may be more to come, but once the job has exited nobody is waited for.
  let hasExited = false;
  let release: (() => void) | undefined;
  const deliver = (bytes: Uint8Array): Promise<void> =>
    new Promise((resolve) => {
      release = resolve;
      void Promise.resolve(launch.onOutput("stdout", bytes)).then(resolve);
      if (hasExited) resolve();
    });
  void exit.promise.then(() => {
    hasExited = true;
    release?.();
    const timer = setTimeout(killHelper, FLUSH_MS);
    return gone.then(() => clearTimeout(timer));
  });
  const drained = Promise.all([pipes[1], pipes[2]].map(({ ours }) => passOutput(pipeReader(ours), gone, deliver)));

  const timer = setTimeout(killHelper, PATIENCE_MS);
  const pid = await Promise.race([leader.promise, gone]).finally(() => clearTimeout(timer));
  if (!pid) {
    killHelper();
    throw new FsError("ENOTSUP", "`script` could not make a terminal");
  }
  void exit.promise.then(launch.claimSession(pid));
  return {
    exited: exit.promise,
    drained,
    input: terminalInput((bytes) => type(keys, bytes)),
    resize: (to) => (hasExited ? undefined : resize(pid, to, tools.stty, helpers)),
    killHelper,
  };
}

/** `script` takes its command as text, so that text only names variables. */
function variablesOf({ words, env }: Launch, size: TerminalSize, { stty }: TerminalTools): Record<string, string> {
  const named = Object.fromEntries(words.map((word, n) => [`S3CFS_WORD_${n}`, word]));
  const names = Object.keys(named);
  const steps = [
    `"$S3CFS_STTY" cols ${size.columns} rows ${size.rows} || exit`,
    `set -- ${names.map((name) => `"$${name}"`).join(" ")}`,
    env.SHELL === undefined ? "unset SHELL" : "SHELL=$S3CFS_SHELL",
    `unset S3CFS_TERMINAL S3CFS_STTY S3CFS_SHELL ${names.join(" ")}`,
    "trap : HUP INT QUIT TERM USR1 USR2 ALRM",
    "exec 2>/dev/null",
    `(echo $$ >&${REPORTS}; exec "$@" 2>&1 ${REPORTS}>&-)`,
    `echo =$? >&${REPORTS}`,
  ];
  const own = { S3CFS_TERMINAL: steps.join("; "), S3CFS_STTY: stty, S3CFS_SHELL: env.SHELL ?? "", SHELL: "/bin/sh" };
  return { ...env, ...named, ...own };
}

async function type(keys: Writer, bytes: Uint8Array): Promise<boolean> {
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    if (at > 0) await sleep(1);
    if (!(await keys.write(bytes.subarray(at, at + PIECE_BYTES)))) return false;
  }
  return true;
}

/** The kernel sends SIGWINCH. */
async function resize(leader: number, size: TerminalSize, stty: string, helpers: Set<number>): Promise<void> {
  const terminal = openSync(`/proc/${leader}/fd/0`, constants.O_RDONLY | constants.O_NOCTTY);
  try {
    const args = ["cols", `${size.columns}`, "rows", `${size.rows}`];
    const options = { env: {}, cwd: "/", detached: true, timeout: PATIENCE_MS, killSignal: "SIGKILL" } as const;
    const child = spawn(stty, args, { ...options, stdio: [terminal, "ignore", "ignore"] });
    const pid = child.pid ?? -1;
    helpers.add(pid);
    const [code] = await once(child, "exit").finally(() => helpers.delete(pid));
    if (code !== 0) throw new FsError("EIO", "`stty` could not resize the terminal");
  } finally {
    closeSync(terminal);
  }
}

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync } from "node:fs";
import { constants } from "node:os";
import type { Readable, Writable } from "node:stream";
import { quietly } from "../../debug.ts";
import type { Exit } from "../protocol/jobs.ts";
import { bun, exitOf } from "./bun.ts";
import type { Child, Launch } from "./child.ts";
import { passOutput } from "./output.ts";
import { pipeReader, pipeWriter, type Reader, streamReader, streamWriter, type Writer } from "./pipe-ends.ts";
import type { Pipes } from "./pipe-pool.ts";
import { fatalSignal } from "./proc-table.ts";

const FIRST_REAL_TIME_SIGNAL = 32;

/** Starts a job with no terminal. It takes over the pipes. Without them it uses the runtime's sockets. */
export async function startPlain(launch: Launch, pipes: Pipes | undefined): Promise<Child> {
  const { words, cwd, env, descriptors } = launch;
  const runtime = bun;
  if (runtime && pipes) {
    const stdio = [...pipes.map(({ theirs }) => theirs), ...descriptors];
    return handOver(pipes, () => {
      const child = runtime.spawn(words, { cwd, env, stdio, detached: true });
      const exited = exitOf(child).finally(launch.claimSession(child.pid));
      return follow(launch, exited, pipeWriter(pipes[0].ours), [pipeReader(pipes[1].ours), pipeReader(pipes[2].ours)]);
    });
  }

  let onReaped: (() => void) | undefined;
  const child = await spawnOn(pipes, launch, descriptors, (pid) => {
    onReaped = launch.claimSession(pid);
  });
  // Node reports death by a signal that it has no name for as success. But the pipes end just before it reaps.
  let unnamedSignal = 0;
  const peeking = ({ read }: Reader): Reader => ({
    async read() {
      const bytes = await read();
      if (!bytes && child.exitCode === null) unnamedSignal ||= quietly(() => fatalSignal(child.pid as number)) ?? 0;
      return bytes;
    },
  });
  const exited = new Promise<Exit>((resolve) => {
    child.on("exit", (exitCode, signal) => {
      onReaped?.();
      if (signal) resolve({ exitCode: 128 + constants.signals[signal], signal });
      else if (unnamedSignal < FIRST_REAL_TIME_SIGNAL) resolve({ exitCode: exitCode ?? 1 });
      else resolve({ exitCode: 128 + unnamedSignal, signal: `SIG${unnamedSignal}` });
    });
  });
  if (!pipes) {
    const readers = [child.stdout, child.stderr].map((stream) => streamReader(stream as Readable));
    return follow(launch, exited, streamWriter(child.stdin as Writable), readers);
  }
  const readers = [pipes[1], pipes[2]].map(({ ours }) => peeking(pipeReader(ours)));
  return follow(launch, exited, pipeWriter(pipes[0].ours), readers);
}

/** Starts the leader of a new session. */
export function spawnOn(
  pipes: Pipes | undefined,
  { words: [program = "", ...args], cwd, env }: Pick<Launch, "words" | "cwd" | "env">,
  more: (number | "pipe" | "ignore")[],
  onPid: (pid: number) => void,
): Promise<ChildProcess> {
  return handOver(pipes, async () => {
    const stdio = [...(pipes?.map(({ theirs }) => theirs) ?? (["pipe", "pipe", "pipe"] as const)), ...more];
    const child = spawn(program, args, { stdio, cwd, env, detached: true });
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    onPid(child.pid);
    return child;
  });
}

/** Closes the child's ends of the pipes once it has them, and after a failure ours too. */
async function handOver<T>(pipes: Pipes | undefined, start: () => T | Promise<T>): Promise<T> {
  try {
    return await start();
  } catch (error) {
    for (const { ours } of pipes ?? []) closeSync(ours);
    throw error;
  } finally {
    for (const { theirs } of pipes ?? []) closeSync(theirs);
  }
}

function follow({ onOutput }: Launch, exited: Promise<Exit>, input: Writer, readers: Reader[]): Child {
  const drained = readers.map((reader, n) =>
    passOutput(reader, exited, (bytes) => onOutput(n ? "stderr" : "stdout", bytes)),
  );
  return { exited, drained: Promise.all(drained), input };
}

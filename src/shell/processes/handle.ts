import { inspect } from "node:util";
import pLimit from "p-limit";
import { FsError } from "../../errors.ts";
import { abortSignal, aString, check, checkSurplus, flag, optionsOf } from "../../options.ts";
import { unlessAborted } from "../../provider/process-outcome.ts";
import type { LogChunk, LogOptions, ProcessSource, WorkspaceProcess } from "../../provider/processes.ts";
import { signalName } from "../../provider/signals.ts";
import { systemRuntime } from "../../runtime.ts";
import { checkSize, processInput } from "./spawn-options.ts";

const LOG_OPTIONS = optionsOf({ follow: flag, cursor: aString, signal: abortSignal });
const WAIT_OPTIONS = optionsOf({ signal: abortSignal });
/** A follower looks again this soon after output, and ever less often during silence. */
const FOLLOW_MS = { least: 5, most: 100 };

/** Input is often answered at once, as a key is by its echo, so it ends a follower's pause. */
interface Inputs {
  count: number;
  wakers: Set<() => void>;
}

export function processHandle(source: ProcessSource): WorkspaceProcess {
  const inOrder = pLimit(1);
  const inputs: Inputs = { count: 0, wakers: new Set() };
  async function send(input: () => Promise<void>): Promise<void> {
    await inOrder(input);
    inputs.count++;
    for (const wake of inputs.wakers) wake();
  }
  return {
    id: source.id,
    command: source.command,
    async status(...surplus: undefined[]) {
      checkSurplus(surplus, "status()");
      return source.status();
    },
    details: () => source.details(),
    logs: (options = {}, ...surplus: undefined[]) => logs(source, options, surplus, inputs),
    async wait(options = {}, ...surplus: undefined[]) {
      checkSurplus(surplus, "wait({ signal })");
      check(WAIT_OPTIONS, options, "the options of wait");
      options.signal?.throwIfAborted();
      return unlessAborted(source.wait(options.signal), options.signal);
    },
    async kill(signal = "SIGTERM", ...surplus: undefined[]) {
      checkSurplus(surplus, "kill(signal)");
      return source.kill(signalName(signal));
    },
    async write(data, ...surplus: undefined[]) {
      checkSurplus(surplus, "write(data)");
      check(processInput, data, "the data");
      const bytes = Buffer.from(data);
      return send(() => source.write(bytes));
    },
    async end(...surplus: undefined[]) {
      checkSurplus(surplus, "end()");
      return send(() => source.end());
    },
    async resize(cols, rows, ...surplus: undefined[]) {
      checkSurplus(surplus, "resize(cols, rows)");
      checkSize({ cols, rows });
      return source.resize(cols, rows);
    },
  };
}

/** Reads only when the caller asks for more, so a slow one costs no memory. */
async function* logs(
  source: ProcessSource,
  options: LogOptions,
  surplus: unknown[],
  inputs: Inputs,
): AsyncGenerator<LogChunk> {
  checkSurplus(surplus, "logs({ follow, cursor, signal })");
  check(LOG_OPTIONS, options, "the options of logs");
  const { follow, cursor = `${source.id}:0`, signal } = options;
  const [, id, digits] = /^(\w+):(\d{1,15})$/.exec(cursor) ?? [];
  let position = Number(digits);
  // Without `follow` it ends where the log does now, which an endless writer would never let it reach.
  const end = follow ? Infinity : await source.length();
  for (let pause = FOLLOW_MS.least, seen = inputs.count; ; ) {
    signal?.throwIfAborted();
    const wasRunning = follow && (await source.status()).state === "running";
    const chunks = id === source.id ? await source.read(position) : undefined;
    if (!chunks) throw new FsError("EINVAL", `${inspect(cursor)} is no cursor of the process ${source.id}`);
    for (const chunk of chunks) {
      signal?.throwIfAborted();
      position = chunk.position;
      yield { stream: chunk.stream, text: chunk.text, cursor: `${source.id}:${position}` };
    }
    if (position >= end || (chunks.length === 0 && !wasRunning)) return;
    pause = chunks.length > 0 || seen !== inputs.count ? FOLLOW_MS.least : Math.min(pause * 2, FOLLOW_MS.most);
    seen = inputs.count;
    if (chunks.length === 0) await unlessAborted(untilInput(inputs, pause), signal);
  }
}

function untilInput({ wakers }: Inputs, atMostMs: number): Promise<void> {
  return new Promise((resolve) => {
    const cancel = systemRuntime.after(atMostMs, wake);
    function wake(): void {
      cancel();
      wakers.delete(wake);
      resolve();
    }
    wakers.add(wake);
  });
}

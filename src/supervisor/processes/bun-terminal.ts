import { setTimeout as sleep } from "node:timers/promises";
import { MiB } from "../../limits.ts";
import { DROPPED_TEXT, type TerminalSize } from "../protocol/jobs.ts";
import { type BunRuntime, exitOf } from "./bun.ts";
import { type Child, type Launch, terminalInput } from "./child.ts";

/** Bun reads a terminal whether or not anybody takes the output. */
const BACKLOG_BYTES = 8 * MiB;
/** If the job's children keep the terminal open, its own output is taken to have ended after so long a silence. */
const QUIET_MS = 20;
const FLUSH_MS = 1000;

export function startUnderBun(bun: BunRuntime, launch: Launch, { columns, rows }: TerminalSize): Child {
  const closed = Promise.withResolvers<void>();
  let isOpen = true;
  let isDrained = false;
  let received = 0;
  let backlog = 0;
  let hasDropped = false;
  let onRoom: (() => void) | undefined;

  const deliver = async (bytes: Uint8Array): Promise<void> => {
    backlog += bytes.length;
    await launch.onOutput("stdout", bytes);
    backlog -= bytes.length;
  };
  const child = bun.spawn(launch.words, {
    cwd: launch.cwd,
    env: launch.env,
    stdio: [undefined, undefined, undefined, ...launch.descriptors],
    terminal: {
      cols: columns,
      rows,
      data(_, bytes) {
        received += bytes.length;
        if (isDrained) return;
        if (backlog < BACKLOG_BYTES) {
          if (hasDropped) void deliver(Buffer.from(DROPPED_TEXT));
          void deliver(bytes);
          hasDropped = false;
        } else hasDropped = true;
      },
      drain: () => onRoom?.(),
      exit() {
        isOpen = false;
        onRoom?.();
        closed.resolve();
      },
    },
  });
  const exited = exitOf(child).finally(launch.claimSession(child.pid));
  const drained = exited.then(async () => {
    const until = performance.now() + FLUSH_MS;
    for (let before = -1; isOpen && before < received && performance.now() < until; ) {
      before = received;
      await Promise.race([closed.promise, sleep(QUIET_MS)]);
    }
    if (hasDropped) void deliver(Buffer.from(DROPPED_TEXT));
    isDrained = true;
    onRoom?.();
    void closed.promise.then(() => child.terminal.close());
  });

  const write = async (bytes: Uint8Array): Promise<boolean> => {
    if (!isOpen || isDrained) return false;
    const room = new Promise<void>((resolve) => {
      onRoom = resolve;
    });
    child.terminal.write(bytes);
    await room;
    return true;
  };
  const resize = (to: TerminalSize): void => void (isOpen && child.terminal.resize(to.columns, to.rows));
  return { exited, drained, input: terminalInput(write), resize };
}

import { spawn } from "node:child_process";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

/** What lies between the server and a machine. A test may change it at any time. */
export interface Line {
  /** It spoils what is not text, as a hosted sandbox's does. */
  text?: boolean;
  /** Of a trip there and back. */
  latencyMs?: number;
  /** How many more bytes the next stream carries, each way together, before it breaks. */
  lifetime?(): number;
  sent?: number;
  received?: number;
  /** Each ends one open stream. */
  open?: Set<() => void>;
  /** What goes that way from now on waits for this. */
  holds?: { sent?: Promise<unknown>; received?: Promise<unknown> };
}

/** As `Machine.spawn` does. */
export function spawnOver(line: Line, [program, ...args]: string[]) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH } });
  let left = line.lifetime?.() ?? Infinity;
  const cut = () => {
    line.open?.delete(cut);
    child.stdin.destroy();
    child.stdout.destroy();
  };
  line.open?.add(cut);
  child.stdin.on("error", () => {});
  child.once("close", () => line.open?.delete(cut));

  /** Each piece is late by the same time, so that the line's latency costs it no bandwidth. */
  function carrier(count: "sent" | "received", deliver: (bytes?: Uint8Array) => void) {
    let last: Promise<unknown> = Promise.resolve();
    return (given?: Uint8Array) => {
      const spoiled = given && line.text ? Buffer.from(Buffer.from(given).toString()) : given;
      const bytes = spoiled?.subarray(0, Math.max(0, left));
      left -= spoiled?.length ?? 0;
      line[count] = (line[count] ?? 0) + (bytes?.length ?? 0);
      const isLast = left <= 0;
      last = Promise.all([last, line.latencyMs && sleep(line.latencyMs / 2), line.holds?.[count]]).then(() => {
        if (bytes?.length !== 0) deliver(bytes);
        if (isLast) cut();
      });
    };
  }

  const toMachine = carrier("sent", (bytes) => (bytes ? child.stdin.write(bytes) : child.stdin.end()));
  const stdin = new WritableStream({
    write(bytes) {
      toMachine(Uint8Array.from(bytes));
    },
    close: () => toMachine(),
    abort: cut,
  });
  let isCancelled = false;
  const stdout = new ReadableStream({
    start(controller) {
      const toServer = carrier(
        "received",
        (bytes) => isCancelled || (bytes ? controller.enqueue(bytes) : controller.close()),
      );
      child.stdout.on("data", toServer).once("close", () => toServer());
    },
    cancel() {
      isCancelled = true;
      child.stdout.resume();
    },
  });
  return { stdin, stdout, stderr: Readable.toWeb(child.stderr) };
}

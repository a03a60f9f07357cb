import { join } from "node:path";
import { type Duplex, PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { logCaught } from "../../../debug.ts";
import { dial } from "../../../host/dial.ts";
import { openLockFile } from "../../../host/file-lock.ts";
import { Unreachable } from "../../remote/loader.ts";
import type { Shell } from "../../remote/types.ts";
import { FILES, PORTS } from "./qemu.ts";

// A serial port has one client at a time, and says nothing when the guest's process ends. So the guest writes a line of
// `mark` before each shell, and `mark-` after it.

/** A guest that has not noticed the last client's leaving gives no mark, until this one leaves too. */
const MARK_MS = 5000;
const PATIENCE_MS = 120_000;

export async function openShell(folder: string, mark: string, isRunning: () => boolean): Promise<Shell> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let n = 0; isRunning() && performance.now() < deadline; n = (n + 1) % PORTS) {
    const path = join(folder, FILES.port(n));
    const lock = openLockFile(`${path}.lock`);
    const socket = lock && (await dial({ socket: path }, {}).catch(logCaught))?.stream;
    if (socket && (await untilMark(socket, mark))) return shellOn(socket, mark, lock.close);
    socket?.destroy();
    lock?.close();
    if (n === PORTS - 1) await sleep(200);
  }
  throw new Unreachable(
    "ENOTSUP",
    `the provider microvm cannot reach its machine: it ${isRunning() ? "does not answer" : "has ended"}`,
  );
}

function untilMark(socket: Duplex, mark: string): Promise<boolean> {
  const { promise, resolve } = Promise.withResolvers<boolean>();
  let seen = "";
  const take = (bytes: Buffer): void => {
    seen = (seen + bytes.toString("latin1")).slice(-mark.length - 2);
    if (seen.endsWith(`${mark}\n`) || seen === `${mark}-\n`) resolve(seen !== `${mark}-\n`);
  };
  const timer = setTimeout(resolve, MARK_MS, false);
  socket.on("data", take).once("close", () => resolve(false));
  return promise.finally(() => {
    clearTimeout(timer);
    socket.off("data", take);
  });
}

function shellOn(socket: Duplex, mark: string, unlock: () => void): Shell {
  const stdout = new PassThrough();
  const end = Buffer.from(`${mark}-`);
  let tail: Buffer = Buffer.alloc(0);
  socket.on("data", (bytes: Buffer) => {
    const at = bytes.indexOf(end);
    const isOver = at >= 0 || Buffer.concat([tail, bytes.subarray(0, end.length)]).includes(end);
    tail = bytes.subarray(-end.length);
    if (stdout.writableEnded) return;
    if (isOver) stdout.end(bytes.subarray(0, Math.max(at, 0)));
    else if (!stdout.write(bytes)) socket.pause();
  });
  stdout.on("drain", () => socket.resume());
  socket.once("close", () => {
    stdout.end();
    unlock();
  });
  return { stdin: socket, stdout, complaint: async () => "" };
}

// A Vercel Sandbox for each workspace. The SDK reads VERCEL_OIDC_TOKEN.

import { APIError, Sandbox } from "@vercel/sandbox";
import type { Machine } from "s3-bun-cached-fs/shell";

/** A sandbox is stopped this long after its last stream. */
const IDLE_MS = 15 * 60_000;
const RENEW_MS = 60_000;
const PREPARE = '[ -w /workspace -a -w /home/user ] || sudo install -d -o "$(id -u)" /workspace /home/user';

export async function connect({ id }: { id: string }): Promise<Machine> {
  const open = () =>
    Sandbox.getOrCreate({
      name: `s3cfs-${id}`,
      resume: true,
      timeout: IDLE_MS,
      persistent: true,
      keepLastSnapshots: { count: 1 },
    });
  // Of two servers that create it at once, one is refused, and then finds it.
  const sandbox = await open().catch(open);
  await sandbox.runCommand({ cmd: "sh", args: ["-c", PREPARE] });
  return {
    text: true,
    spawn: (argv) => spawn(sandbox, argv),
    release: async () => void (await sandbox.stop()),
    destroy: () =>
      sandbox.delete({ deleteOrphanSnapshots: true }).catch((error) => {
        if (!(error instanceof APIError && error.response.status === 404)) throw error;
      }),
  };
}

/** It fails once the session has reached the plan's longest duration. */
async function renew(sandbox: Sandbox): Promise<void> {
  const lackingMs = Date.now() + IDLE_MS - (sandbox.expiresAt?.getTime() ?? Date.now());
  // The sandbox's own `extendTimeout` would start one that has been stopped.
  if (lackingMs >= RENEW_MS) await sandbox.currentSession().extendTimeout(lackingMs).catch(console.warn);
}

async function spawn(sandbox: Sandbox, [cmd = "", ...args]: string[]): ReturnType<Machine["spawn"]> {
  await renew(sandbox);
  const command = await sandbox.runCommand({ cmd, args, detached: true, stdin: true });
  const [stdout, stderr] = [textPipe(), textPipe()];
  const logs = command.logs();
  const renewal = setInterval(() => renew(sandbox), RENEW_MS).unref();
  async function end() {
    clearInterval(renewal);
    for (const each of [stdout, stderr, logs]) each.close();
    await command.kill("SIGKILL").catch(ignore);
  }
  async function forward() {
    for await (const { stream, data } of logs) {
      if (stream === "stdout") await stdout.write(data);
      else void stderr.write(data);
    }
  }
  stdout.closed.catch(end);
  forward()
    .catch((error) => void stderr.write(`${error}\n`))
    .then(end);
  const stdin = new WritableStream<Uint8Array>({
    // The SDK splits a large write.
    write: (bytes) => command.writeStdin(bytes),
    close: () => command.closeStdin(),
    abort: end,
  });
  return { stdin, stdout: stdout.readable, stderr: stderr.readable };
}

/** `closed` rejects when the reader cancels. */
function textPipe() {
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const write = (text: string) => writer.write(Buffer.from(text)).catch(ignore);
  return { readable, write, close: () => void writer.close().catch(ignore), closed: writer.closed };
}

const ignore = () => {};

// A microsandbox VM on this host for each workspace. On Linux it needs KVM.

import { Sandbox, SandboxNotFoundError } from "microsandbox";
import type { Machine } from "s3-bun-cached-fs/shell";

/** The SDK states no limit for one write, so each is kept small. */
const WRITE_BYTES = 256 * 1024;

export async function connect({ id }: { id: string }): Promise<Machine> {
  const name = `s3cfs-${id}`;
  // This starts one that is stopped. Unless it is detached, it ends with this process.
  const sandbox = await Sandbox.builder(name).image("node:24").memory(2048).detached(true).connectOrCreate();
  return {
    spawn: (argv) => spawn(sandbox, argv),
    release: async () => (await Sandbox.get(name)).stop(),
    async destroy() {
      try {
        await (await Sandbox.get(name)).destroy();
      } catch (error) {
        if (!(error instanceof SandboxNotFoundError)) throw error;
      }
    },
  };
}

async function spawn(sandbox: Sandbox, [program = "", ...args]: string[]): ReturnType<Machine["spawn"]> {
  const command = await sandbox.execStreamWith(program, (options) => options.args(args).stdinPipe());
  const sink = await command.takeStdin();
  if (!sink) throw new Error("microsandbox gave the process no stdin");
  const [stdout, stderr] = [pipe(), pipe()];
  const end = async () => {
    for (const each of [stdout, stderr]) each.close();
    await Promise.allSettled([sink.close(), command.kill()]);
  };
  async function forward() {
    for await (const event of command) {
      if (event.kind === "stdout") await stdout.write(event.data);
      else if (event.kind === "stderr") void stderr.write(event.data);
    }
  }
  stdout.closed.catch(end);
  forward()
    .catch((error) => void stderr.write(Buffer.from(`${error}\n`)))
    .then(end);
  const stdin = new WritableStream<Uint8Array>({
    async write(bytes) {
      for (let at = 0; at < bytes.length; at += WRITE_BYTES) await sink.write(bytes.subarray(at, at + WRITE_BYTES));
    },
    close: () => sink.close(),
    abort: end,
  });
  return { stdin, stdout: stdout.readable, stderr: stderr.readable };
}

/** `closed` rejects when the reader cancels. */
function pipe() {
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const write = (bytes: Uint8Array) => writer.write(bytes).catch(ignore);
  return { readable, write, close: () => void writer.close().catch(ignore), closed: writer.closed };
}

const ignore = () => {};

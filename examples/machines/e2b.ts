// An E2B sandbox for each workspace. The SDK reads E2B_API_KEY.

import { Sandbox } from "e2b";
import type { Machine } from "s3-bun-cached-fs/shell";

/** A sandbox is paused this long after its last stream. */
const IDLE_MS = 15 * 60_000;
const RENEW_MS = 60_000;
const PREPARE = '[ -w /workspace -a -w /home/user ] || sudo install -d -o "$(id -u)" /workspace /home/user';

export async function connect({ id }: { id: string }): Promise<Machine> {
  const sandbox = await findOrCreate({ s3cfs: id });
  await sandbox.commands.run(PREPARE);
  return {
    text: true,
    spawn: (argv) => spawn(sandbox, argv),
    release: async () => void (await sandbox.pause()),
    async destroy() {
      for (const each of await oldestFirst({ s3cfs: id })) await Sandbox.kill(each);
    },
  };
}

async function findOrCreate(metadata: Record<string, string>): Promise<Sandbox> {
  const [found] = await oldestFirst(metadata);
  // This resumes one that is paused.
  if (found) return Sandbox.connect(found, { timeoutMs: IDLE_MS });
  const made = await Sandbox.create({ metadata, timeoutMs: IDLE_MS, lifecycle: { onTimeout: "pause" } });
  // Metadata is not unique. If two servers have each made one, the older stays.
  const [oldest = made.sandboxId] = await oldestFirst(metadata);
  if (oldest === made.sandboxId) return made;
  await made.kill();
  return Sandbox.connect(oldest, { timeoutMs: IDLE_MS });
}

async function oldestFirst(metadata: Record<string, string>): Promise<string[]> {
  const found = await Sandbox.list({ query: { metadata }, order: "asc" }).nextItems();
  return found.map(({ sandboxId }) => sandboxId);
}

async function spawn(sandbox: Sandbox, argv: string[]): ReturnType<Machine["spawn"]> {
  const [stdout, stderr] = [textPipe(), textPipe()];
  const command = await sandbox.commands.run(`exec ${argv.map(quote).join(" ")}`, {
    background: true,
    stdin: true,
    // By default, a command gets 60 s, and all of its output is kept in memory.
    timeoutMs: 0,
    retainOutput: false,
    onStdout: stdout.write,
    onStderr: (text) => void stderr.write(text),
  });
  const renewal = setInterval(() => sandbox.setTimeout(IDLE_MS).catch(console.warn), RENEW_MS).unref();
  async function end() {
    clearInterval(renewal);
    for (const pipe of [stdout, stderr]) pipe.close();
    await command.kill().catch(ignore);
  }
  stdout.closed.catch(end);
  command
    .wait()
    .catch((error) => void stderr.write(`${error}\n`))
    .then(end);
  const stdin = new WritableStream<Uint8Array>({
    write: (bytes) => command.sendStdin(bytes),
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

const quote = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;
const ignore = () => {};

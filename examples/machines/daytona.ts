// A Daytona sandbox for each workspace. The SDK reads DAYTONA_API_KEY.

import { Daytona, DaytonaConflictError, DaytonaNotFoundError, type Sandbox } from "@daytonaio/sdk";
import type { Machine } from "s3-bun-cached-fs/shell";

/** A sandbox is stopped this long after its last stream. */
const IDLE_MINUTES = 15;
const RENEW_MS = 60_000;
const START_SECONDS = 300;
const PREPARE = '[ -w /workspace -a -w /home/user ] || sudo install -d -o "$(id -u)" /workspace /home/user';

let client: Daytona | undefined;

export async function connect({ id }: { id: string }): Promise<Machine> {
  client ??= new Daytona();
  const sandbox = await findOrCreate(client, `s3cfs-${id}`);
  if (sandbox.state === "stopping") await sandbox.waitUntilStopped(START_SECONDS);
  if (["stopped", "paused", "archiving", "archived"].includes(sandbox.state ?? "")) {
    await sandbox.start(START_SECONDS).catch(allow(DaytonaConflictError));
  }
  await sandbox.waitUntilStarted(START_SECONDS);
  await sandbox.process.executeCommand(PREPARE);
  return {
    text: true,
    spawn: (argv) => spawn(sandbox, argv),
    release: () => sandbox.stop(),
    destroy: () => sandbox.delete().catch(allow(DaytonaNotFoundError)),
  };
}

/** Of two servers that create it at once, one is refused, and then finds it. */
async function findOrCreate(daytona: Daytona, name: string): Promise<Sandbox> {
  const create = () => daytona.create({ name, autoStopInterval: IDLE_MINUTES }, { timeout: START_SECONDS });
  return (
    (await daytona.get(name).catch(allow(DaytonaNotFoundError))) ??
    (await create().catch(allow(DaytonaConflictError))) ??
    daytona.get(name)
  );
}

async function spawn(sandbox: Sandbox, argv: string[]): ReturnType<Machine["spawn"]> {
  const { process } = sandbox;
  const session = `s3cfs-${crypto.randomUUID()}`;
  const [stdout, stderr] = [textPipe(), textPipe()];
  await process.createSession(session);
  const renewal = setInterval(() => sandbox.refreshActivity().catch(console.warn), RENEW_MS).unref();
  async function end() {
    clearInterval(renewal);
    for (const pipe of [stdout, stderr]) pipe.close();
    await process.deleteSession(session).catch(ignore);
  }
  // Only deleting the session closes stdin, and that kills all its descendants, of which the supervisor must not be one.
  // So `setsid` takes the process out, and `cat` stands in for it. The empty line says that stdin is open.
  const command = `echo >&2; setsid -f ${argv.map(quote).join(" ")} | cat`;
  const { cmdId } = await process
    .executeSessionCommand(session, { command, runAsync: true, suppressInputEcho: true })
    .catch((error) => end().then(() => Promise.reject(error)));
  const opened = Promise.withResolvers<void>();
  stdout.closed.catch(end);
  process
    .getSessionCommandLogs(session, cmdId, stdout.write, (text) => opened.resolve(void stderr.write(text)))
    .catch((error) => void stderr.write(`${error}\n`))
    .then(end)
    .then(opened.resolve);

  let rest = Buffer.alloc(0);
  const stdin = new WritableStream<Uint8Array>({
    start: () => opened.promise,
    // Daytona adds a newline to input that lacks one, so only whole lines are sent.
    async write(bytes) {
      const all = Buffer.concat([rest, bytes]);
      const whole = all.lastIndexOf("\n") + 1;
      rest = all.subarray(whole);
      if (whole > 0) await process.sendSessionCommandInput(session, cmdId, all.toString("utf8", 0, whole));
    },
    close: end,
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

const allow = (kind: new (message: string) => Error) => (error: unknown) => {
  if (error instanceof kind) return undefined;
  throw error;
};
const quote = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;
const ignore = () => {};

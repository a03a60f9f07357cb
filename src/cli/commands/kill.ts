import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { type Command, InvalidArgumentError } from "commander";
import { FsError } from "../../errors.ts";
import { signalName } from "../../provider/signals.ts";
import { defineCommand } from "../define-command.ts";
import { findProcess, finish, ID_ARGUMENT } from "../processes.ts";
import { interruptible } from "../session.ts";

/** After any other signal, a process may well be meant to go on. */
const ENDING = ["SIGTERM", "SIGKILL", "SIGINT"];
const PATIENCE_MS = 10_000;
const LOOK_MS = 25;

export const kill: Command = defineCommand<[string], { signal: string }>({
  name: "kill",
  summary: "end a process and all that it started, and commit what it changed",
  examples: ["s3cfs kill 3f2a", "s3cfs kill --signal KILL 3f2a"],
  declare: (command) =>
    command
      .argument(...ID_ARGUMENT)
      .option("-s, --signal <signal>", "a signal's name or number", parseSignal, "SIGTERM"),
  async run(session, { signal }, given) {
    const found = await findProcess(await session.openReadonly(), given);
    const { id } = found;
    await found.kill(signal);
    if (!ENDING.includes(signal)) return session.report({ id, signal }, `Sent ${signal} to process ${id}.`);
    for (const deadline = performance.now() + PATIENCE_MS; (await found.status()).state === "running"; ) {
      if (performance.now() > deadline) {
        throw new FsError("EIO", `process ${id} is still running after ${signal}`, { cure: "add --signal KILL" });
      }
      await sleep(LOOK_MS);
    }
    const { exitCode, revision } = await finish(session, found, interruptible());
    await session.report(
      { id, signal, exitCode, revision },
      `Process ${id} exited with code ${exitCode}, and left revision ${revision}.`,
    );
  },
});

function parseSignal(text: string): string {
  const numbered = Object.entries(constants.signals).find(([, number]) => `${number}` === text.trim());
  try {
    return numbered?.[0] ?? signalName(text.trim());
  } catch {
    throw new InvalidArgumentError("Give a signal, such as TERM, KILL or 9.");
  }
}

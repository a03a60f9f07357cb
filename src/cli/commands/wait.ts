import type { Command } from "commander";
import { defineCommand } from "../define-command.ts";
import { findProcess, finish, ID_ARGUMENT } from "../processes.ts";
import { interruptible } from "../session.ts";

export const wait: Command = defineCommand<[string]>({
  name: "wait",
  summary: "wait for a process to end, commit what it changed, and exit with its code",
  examples: ["s3cfs wait 3f2a"],
  declare: (command) => command.argument(...ID_ARGUMENT),
  async run(session, _, id) {
    const found = await findProcess(await session.openReadonly(), id);
    const { exitCode, revision } = await finish(session, found, interruptible());
    process.exitCode = exitCode;
    await session.report(
      { id: found.id, exitCode, revision },
      `Process ${found.id} exited with code ${exitCode}, and left revision ${revision}.`,
    );
  },
});

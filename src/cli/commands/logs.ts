import type { Command } from "commander";
import { defineCommand } from "../define-command.ts";
import { printJson, write } from "../output.ts";
import { findProcess, finish, ID_ARGUMENT } from "../processes.ts";
import { interruptible } from "../session.ts";

export const logs: Command = defineCommand<[string], { follow?: boolean }>({
  name: "logs",
  summary: "print what a process has written to stdout and stderr",
  examples: ["s3cfs logs 3f2a", "s3cfs logs -f 3f2a"],
  declare: (command) =>
    command.argument(...ID_ARGUMENT).option("-f, --follow", "go on until it ends, and then commit what it changed"),
  async run(session, { follow }, id) {
    const found = await findProcess(await session.openReadonly(), id);
    const signal = interruptible();
    for await (const chunk of found.logs({ follow, signal })) {
      await (session.options.json ? printJson(chunk, 0) : write(chunk.text, chunk.stream));
    }
    if (follow) await finish(session, found, signal);
  },
});

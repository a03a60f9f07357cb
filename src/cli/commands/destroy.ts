import type { Command } from "commander";
import { logCaught } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";

export const destroy: Command = defineCommand<[], { yes?: boolean }>({
  name: "destroy",
  summary: "delete the workspace's files, history and snapshots for good",
  examples: ["s3cfs destroy --yes -w s3://my-bucket/agents/alice"],
  declare: (command) => command.option("--yes", "confirm; required"),
  async run(session, { yes }) {
    if (!yes) throw new UsageError(`this deletes the workspace at ${session.name} for good; add --yes to confirm`);
    const existed = await session.exists(session.workspace).catch((error) => {
      logCaught(error);
      if (hasCode(error, "EBADMSG")) return true;
      throw error;
    });
    // Also if it is gone already: that finishes a destroy that was cut short.
    await session.manager.destroy(session.config());
    await session.report(
      { workspace: session.name, destroyed: existed },
      existed ? `Destroyed the workspace at ${session.name}.` : `There is no workspace at ${session.name}.`,
    );
  },
});

import type { Command } from "commander";
import { describeStatus, summaryOf } from "../../shell/processes/summary.ts";
import { defineCommand } from "../define-command.ts";
import { timestamp, visible } from "../output.ts";
import { listProcesses } from "../processes.ts";

export const ps: Command = defineCommand({
  name: "ps",
  summary: "list the workspace's processes on this machine, oldest first",
  examples: ["s3cfs ps", "s3cfs ps --json"],
  async run(session) {
    const processes = await listProcesses(await session.openReadonly());
    const rows = await Promise.all(processes.map(summaryOf));
    const states = rows.map(
      (row) =>
        describeStatus(row) + (row.unsaved ? ", unsaved" : "") + (row.failure ? `, not saved: ${row.failure}` : ""),
    );
    const width = Math.max(...states.map(({ length }) => length));
    await session.show(rows, () =>
      rows.map(({ id, startedAt, service, command }, at) =>
        [
          id,
          timestamp(startedAt),
          states[at]?.padEnd(width),
          visible(service ? `[${service}] ${command}` : command),
        ].join("  "),
      ),
    );
  },
});

import type { Command } from "commander";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";
import { paint, timestamp, visible } from "../output.ts";

export const snapshot: Command = defineCommand<[string | undefined], { list?: boolean; delete?: string }>({
  name: "snapshot",
  summary: "name the current revision and keep it; list or delete such names",
  examples: ["s3cfs snapshot before-upgrade", "s3cfs snapshot --list", "s3cfs snapshot --delete before-upgrade"],
  declare: (command) =>
    command
      .argument("[name]", "the new snapshot's name")
      .option("-l, --list", "list the snapshots")
      .option("-d, --delete <name>", "delete a snapshot"),
  async run(session, { list, delete: doomed }, name) {
    if ([name, list, doomed].filter((choice) => choice !== undefined).length !== 1) {
      throw new UsageError("snapshot takes exactly one of NAME, --list and --delete NAME");
    }
    if (name !== undefined) {
      const made = await (await session.openExisting()).snapshot(name);
      await session.report(made, `Snapshot '${made.name}' is revision ${made.revision}.`);
    } else if (doomed !== undefined) {
      await (await session.openExisting()).deleteSnapshot(doomed);
      await session.report({ deleted: doomed }, `Deleted snapshot '${doomed}'.`);
    } else {
      const snapshots = await (await session.openReadonly()).snapshots();
      await session.show(snapshots, () =>
        snapshots.map(
          ({ name, revision, time }) =>
            `${paint("yellow", String(revision).padEnd(5))} ${paint("dim", timestamp(time))}  ${visible(name)}`,
        ),
      );
    }
  },
});

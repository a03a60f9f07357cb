import type { Command } from "commander";
import { parseDuration } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { count, size } from "../output.ts";
import { withActivity } from "../progress.ts";

export const gc: Command = defineCommand<[], { keep?: number }>({
  name: "gc",
  summary: "drop old history, and delete the objects that nothing needs",
  examples: ["s3cfs gc", "s3cfs gc --keep 12h"],
  declare: (command) =>
    command.option(
      "--keep <duration>",
      "how much history to keep this time (default: the workspace's history.keepMs, or 7d)",
      parseDuration,
    ),
  async run(session, { keep }) {
    const fs = await session.openExisting();
    const result = await withActivity("Collecting", fs, () => fs.gc({ keepMs: keep }));
    const { snapshots = [], forks = [], merges = [], parent, objects = [], checkouts = [] } = result.heldBy ?? {};
    const holders = [
      ...snapshots.map((name) => `the snapshot '${name}'`),
      ...forks.map((prefix) => `the fork at '${prefix}'`),
      ...merges.map((prefix) => `the base of the merge from '${prefix}'`),
      ...(parent === undefined ? [] : [`the parent at '${parent}'`]),
      ...objects.map((key) => `the damaged object '${key}'`),
      ...checkouts.map((path) => `the checkout in '${path}'`),
    ];
    const held = holders.length > 0 ? ` Older data is still held by ${holders.join(", ")}.` : "";
    await session.report(
      result,
      `Deleted ${count(result.deletedObjects, "object")} (${size(result.deletedBytes)}).${held}`,
    );
  },
});

import type { Command } from "commander";
import { describeLocation, type Location, parseLocation } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { size } from "../output.ts";
import { Counter } from "../progress.ts";
import { interruptible } from "../session.ts";

export const copy: Command = defineCommand<[Location, Location]>({
  name: "copy",
  summary: "copy a workspace with its history and snapshots, or bring an earlier copy up to date",
  examples: ["s3cfs copy s3://my-bucket/agents/alice ./backup", "s3cfs copy ./.s3cfs s3://my-bucket/agents/bob"],
  place: (from) => from,
  declare: (command) =>
    command
      .argument("<from>", "s3://bucket/prefix, or a folder; --prefix is added to it", parseLocation)
      .argument("<to>", "where no workspace is, or an earlier copy that nobody has written", parseLocation),
  async run(session, _options, given, to) {
    const from = session.place(given);
    // The key is for what is written, and a folder would refuse it.
    const config = (place: Location, isWritten: boolean) =>
      isWritten ? session.config(place) : { ...session.config(place), kmsKeyId: undefined };
    const signal = interruptible();
    const result = await Counter.during(
      "Copying",
      (counter) =>
        session.manager.copyAndTell(config(from, false), config(to, true), {
          signal,
          onProgress: ({ bytes, totalBytes }) => counter.update({ done: bytes, total: totalBytes }),
        }),
      size,
    );
    const [source, target] = [describeLocation(from), describeLocation(to)];
    await session.report(
      { from: source, to: target, ...result },
      result.updated
        ? `Brought the copy at ${target} up to revision ${result.revision} of ${source}.`
        : `Created a workspace at ${target}, as a copy of ${source} at revision ${result.revision}.`,
    );
  },
});

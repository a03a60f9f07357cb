import type { Command } from "commander";
import type { ListedWorkspace } from "../../index.ts";
import { describeLocation, type Location, parseLocation } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { count, JsonList, print, size, tell } from "../output.ts";
import { Counter } from "../progress.ts";
import { describeWorkspace } from "../workspaces.ts";

export const ls: Command = defineCommand<[Location | undefined]>({
  name: "ls",
  summary: "list the workspaces at and under a place, with their last write and stored bytes",
  examples: ["s3cfs ls s3://my-bucket/agents", "s3cfs ls ./workspaces --json"],
  place: (place) => place,
  declare: (command) =>
    command.argument("[place]", "s3://bucket/prefix, or a folder (default: the workspace's)", parseLocation),
  async run(session, _options, given) {
    const place = session.place(given);
    const json = session.options.json ? new JsonList() : undefined;
    const totals = { workspaces: 0, bytes: 0 };
    const show = (found: ListedWorkspace): Promise<void> => json?.add(found) ?? print(describeWorkspace(found));
    await Counter.during("Listing", async (counter) => {
      for await (const found of session.manager.list(await session.existingConfig(place))) {
        await counter.aside(() => show(found));
        counter.update({ done: ++totals.workspaces });
        totals.bytes += found.storedBytes;
      }
    });
    if (json) await json.end();
    else
      tell(`${count(totals.workspaces, "workspace")} (${size(totals.bytes)}) at and under ${describeLocation(place)}.`);
  },
});

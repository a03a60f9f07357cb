import type { Command } from "commander";
import type { Pruned } from "../../workspace/index.ts";
import { type Location, parseDuration, parseLocation } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { count, JsonList, print, size, tell, timestamp } from "../output.ts";
import { Counter } from "../progress.ts";
import { interruptible } from "../session.ts";
import { describeWorkspace, showPrefix } from "../workspaces.ts";

const KEPT: Partial<Record<Pruned["outcome"], string>> = {
  "in use": "it is in use",
  "has forks": "forks that stay stand on it",
  "has snapshots": "it has snapshots",
  protected: "it has protect set",
};

export const prune: Command = defineCommand<[Location], { idle: number; yes?: boolean }>({
  name: "prune",
  summary: "destroy the workspaces at and under a place that have not been used for some time",
  examples: ["s3cfs prune s3://my-bucket/agents --idle 30d", "s3cfs prune s3://my-bucket/agents --idle 30d --yes"],
  place: (place) => place,
  declare: (command) =>
    command
      .argument("<place>", "s3://bucket/prefix, or a folder", parseLocation)
      .requiredOption("--idle <duration>", "how long ago the last use must be", parseDuration)
      .option("--yes", "destroy them; without it they are only listed"),
  async run(session, { idle, yes }, place) {
    const config = await session.existingConfig(session.place(place));
    const json = session.options.json ? new JsonList() : undefined;
    const totals = { gone: 0, bytes: 0, kept: 0, failed: 0 };

    async function show({ error, ...result }: Pruned): Promise<void> {
      const { prefix, outcome, storedBytes, lastRead } = result;
      const message = error instanceof Error ? error.message : undefined;
      if (outcome === "failed") {
        totals.failed++;
        process.exitCode = 1;
        tell(`s3cfs: ${showPrefix(prefix)}: ${message}`);
      } else if (KEPT[outcome]) {
        totals.kept++;
        const read = outcome === "in use" && lastRead ? `, and was read at ${timestamp(lastRead)}` : "";
        if (!json) tell(`Keeping ${showPrefix(prefix)}: ${KEPT[outcome]}${read}.`);
      } else {
        totals.gone++;
        totals.bytes += storedBytes;
        if (!json) await print(describeWorkspace(result));
      }
      await json?.add({ ...result, error: message });
    }

    const signal = interruptible();
    await Counter.during("Pruning", (counter) =>
      session.manager.prune(config, {
        idleMs: idle,
        dryRun: !yes,
        signal,
        onProgress: (progress) => counter.update(progress),
        onResult: (result) => counter.aside(() => show(result)),
      }),
    );
    if (json) return json.end();
    const amount = `${count(totals.gone, "workspace")} (${size(totals.bytes)})`;
    const rest = `${totals.kept ? `; ${totals.kept} kept` : ""}${totals.failed ? `; ${totals.failed} failed` : ""}`;
    tell(yes ? `Destroyed ${amount}${rest}.` : `Would destroy ${amount}${rest}. Add --yes to do it.`);
  },
});

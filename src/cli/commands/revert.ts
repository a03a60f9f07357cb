import type { Command } from "commander";
import type { MergeOptions, Scope, Tags } from "../../workspace/index.ts";
import { collectTag } from "../commits.ts";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";
import { declareMergeOptions, openForMerge, reportMerge } from "../merging.ts";
import { REVISION_HELP, Revisions } from "../revisions.ts";

export const revert: Command = defineCommand<[string | undefined], MergeOptions & Scope & { tag?: Tags }>({
  name: "revert",
  summary: "take back what a commit changed, as a new commit, and keep what came later",
  examples: ["s3cfs revert HEAD~2", "s3cfs revert --tag turn=7 --dry-run"],
  declare: (command) =>
    declareMergeOptions(command)
      .argument("[revision]", REVISION_HELP)
      .option("--tag <name=value>", "all commits that have this tag instead; may be repeated", collectTag),
  async run(session, { tag: tags, ...options }, revision) {
    if ((revision === undefined) === (tags === undefined)) {
      throw new UsageError("revert takes exactly one of REVISION and --tag NAME=VALUE");
    }
    const fs = await openForMerge(session, options);
    const commits = tags ? { tags } : await (await Revisions.of(fs)).number(revision as string);
    const done = typeof commits === "number" ? `Reverted revision ${commits}` : "Reverted the tagged commits";
    await reportMerge(session, fs, options, { done, result: await fs.revert(commits, options) });
  },
});

import type { Command } from "commander";
import type { Revision, Scope } from "../../workspace/index.ts";
import { parseRevision, parseWorkspacePath } from "../arguments.ts";
import { declareExclude } from "../changes.ts";
import { defineCommand } from "../define-command.ts";
import { REVISION_HELP, Revisions } from "../revisions.ts";

export const restore: Command = defineCommand<[Revision, string | undefined], Pick<Scope, "exclude">>({
  name: "restore",
  summary: "bring back the whole tree or one path, as a new commit",
  examples: ["s3cfs restore HEAD~1", "s3cfs restore before-upgrade src/index.ts"],
  declare: (command) =>
    declareExclude(command)
      .argument("<revision>", REVISION_HELP, parseRevision)
      .argument("[path]", "what to bring back (default: everything)", parseWorkspacePath),
  async run(session, { exclude }, given, path) {
    const fs = await session.openExisting();
    const revision = await (await Revisions.of(fs)).resolve(given);
    const before = fs.revision;
    await fs.restore(revision, { path, exclude });
    const changed = fs.revision !== before;
    const what = path ?? "the workspace";
    const source = typeof revision === "number" ? `revision ${revision}` : `snapshot '${revision}'`;
    await session.report(
      { revision: fs.revision, changed },
      changed
        ? `Restored ${what} from ${source} as revision ${fs.revision}.`
        : `Nothing changed: ${what} is as at ${source}.`,
    );
  },
});

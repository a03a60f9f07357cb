import type { Command } from "commander";
import { FsError } from "../../errors.ts";
import { workspaceOf } from "../../workspace/index.ts";
import { parseWorkspacePath } from "../arguments.ts";
import { type ChangeOptions, Changes, declareFormats, declareScope } from "../changes.ts";
import { describeCommit } from "../commits.ts";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";
import { print, printJson } from "../output.ts";
import { printFile, refuseJson } from "../print-file.ts";
import { REVISION_HELP, Revisions, splitAtDashes } from "../revisions.ts";

export const show: Command = defineCommand<[string[]], ChangeOptions>({
  name: "show",
  summary: "print a commit and what it changed, or a file as it was",
  examples: ["s3cfs show", "s3cfs show HEAD~2 --stat", "s3cfs show 12 -- src", "s3cfs show 12:src/index.ts"],
  declare: (command) =>
    declareScope(declareFormats(command))
      .usage("[options] [revision] [-- paths...]")
      .argument("[revision...]", `${REVISION_HELP} (default: HEAD), and after -- the paths to show`),
  async run(session, options, operands) {
    const { words, paths } = splitAtDashes(operands);
    if (words.length > 1) throw new UsageError("show takes one revision; put -- before paths");
    const fs = await session.openReadonly();
    const revisions = await Revisions.of(fs);
    const [word] = words;
    const [, at, file] = (word !== undefined && !revisions.names(word) && /^(.+?):(.+)$/s.exec(word)) || [];
    if (at && file) {
      refuseJson(session);
      if (paths.length > 0 || Object.keys(options).length > 0) {
        throw new UsageError("a file is printed as it is, and takes no paths and none of the options for changes");
      }
      return printFile(await session.openReadonly(await revisions.resolve(at)), parseWorkspacePath(file));
    }

    const revision = await revisions.number(word ?? revisions.head);
    if (revision === 0) throw new FsError("EINVAL", "revision 0 is the workspace as it began, and no commit");
    const changes = new Changes(fs, [await workspaceOf(fs).ancestor(revision, 1), revision], paths, options);
    const commits = await fs.history({ before: revision + 1, limit: 1 });
    if (session.options.json) return printJson({ revision, commits, changes: await changes.toJson() });
    await print(`${commits.map(describeCommit).join("\n")}\n`);
    await changes.print();
  },
});

import type { Command } from "commander";
import type { Revision } from "../../workspace/index.ts";
import { parseWorkspacePath } from "../arguments.ts";
import { type ChangeOptions, Changes, declareFormats, declareScope } from "../changes.ts";
import { defineCommand } from "../define-command.ts";
import { UsageError } from "../failures.ts";
import { printJson } from "../output.ts";
import { REVISION_HELP, Revisions, splitAtDashes } from "../revisions.ts";

export const diff: Command = defineCommand<[string, string[]], ChangeOptions>({
  name: "diff",
  summary: "print what changed between two revisions, as a patch for git apply",
  examples: [
    "s3cfs diff HEAD~2 --stat",
    "s3cfs diff 2..5 -- src",
    "s3cfs diff before-upgrade 20 --name-status",
    "s3cfs diff 2 --relative | git apply",
  ],
  declare: (command) =>
    declareScope(declareFormats(command))
      .usage("[options] <from> [to] [-- paths...]")
      .argument("<from>", `${REVISION_HELP}, or a range such as 2..5; 0 is the beginning`)
      .argument("[to...]", "a revision (default: HEAD), and after -- the paths to show"),
  async run(session, options, first, rest) {
    const split = splitAtDashes([first, ...rest]);
    // A revision is required, so a `--` before all of them only ends the options.
    const { words, paths } = split.words.length > 0 ? split : { words: [first, ...rest], paths: [] as string[] };
    const fs = await session.openReadonly();
    const revisions = await Revisions.of(fs);
    const others = words.slice(1);
    const isPath = async (word: string): Promise<boolean> =>
      word !== "" && !revisions.names(word) && (await fs.exists(parseWorkspacePath(word)));
    while (others.length > 0 && (await isPath(others.at(-1) as string)))
      paths.push(parseWorkspacePath(others.pop() as string));
    const range = await revisions.range(first);
    if (others.length > (range ? 0 : 1)) throw new UsageError("diff takes two revisions at most; put -- before paths");
    const ends: [Revision, Revision] = range ?? [
      await revisions.resolve(first),
      await revisions.resolve(others[0] ?? revisions.head),
    ];
    const changes = new Changes(fs, ends, paths, options);
    await (session.options.json ? printJson(await changes.toJson()) : changes.print());
  },
});

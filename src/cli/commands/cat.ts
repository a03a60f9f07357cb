import type { Command } from "commander";
import type { Revision } from "../../workspace/index.ts";
import { parseRevision, parseWorkspacePath } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { printFile, refuseJson } from "../print-file.ts";
import { REVISION_HELP } from "../revisions.ts";

export const cat: Command = defineCommand<[string], { at?: Revision }>({
  name: "cat",
  summary: "print a file, as it is or as it was",
  examples: ["s3cfs cat src/index.ts", "s3cfs cat notes.md --at HEAD~1", "s3cfs cat /data/logo.png > logo.png"],
  declare: (command) =>
    command
      .argument("<path>", "a file of the workspace; a relative path starts at /workspace", parseWorkspacePath)
      .option("--at <revision>", `${REVISION_HELP} (default: HEAD)`, parseRevision),
  async run(session, { at }, path) {
    refuseJson(session);
    await printFile(await session.openReadonly(at), path);
  },
});

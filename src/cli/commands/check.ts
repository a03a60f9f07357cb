import type { Command } from "commander";
import { logCaught } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import { defineCommand } from "../define-command.ts";
import { count, tell, visible } from "../output.ts";
import { withActivity } from "../progress.ts";
import type { Session } from "../session.ts";

export const check: Command = defineCommand({
  name: "check",
  summary: "verify the log, the tree and every block in the store",
  examples: ["s3cfs check -w s3://my-bucket/agents/alice"],
  async run(session) {
    const problems = await findProblems(session);
    if (problems.length > 0) process.exitCode = 1;
    await session.show({ problems }, () => problems.map((problem) => visible(problem)));
    if (!session.options.json)
      tell(problems.length > 0 ? `Found ${count(problems.length, "problem")}.` : "No problems found.");
  },
});

async function findProblems(session: Session): Promise<string[]> {
  try {
    const fs = await session.openReadonly();
    return (await withActivity("Checking", fs, () => fs.check())).problems;
  } catch (error) {
    logCaught(error);
    // Damage that keeps the workspace from opening is a finding too.
    if (hasCode(error, "EBADMSG")) return [error.reason];
    throw error;
  }
}

import { type Command, Option } from "commander";
import type { S3CachedFs } from "../index.ts";
import type { MergeOptions, MergeResult } from "../workspace/index.ts";
import { declarePathAndExclude, describeChange } from "./changes.ts";
import { count, paint, tell, visible } from "./output.ts";
import type { Session } from "./session.ts";

/** The options that `revert` and `merge` share. */
export function declareMergeOptions(command: Command): Command {
  const choices = ["stop", "ours", "theirs", "markers"];
  return declarePathAndExclude(command)
    .option("--dry-run", "list what would change, and change nothing")
    .addOption(
      new Option("--on-conflict <choice>", "ours keeps what this workspace has now (default: stop)").choices(choices),
    );
}

export function openForMerge(session: Session, { dryRun }: MergeOptions): Promise<S3CachedFs> {
  return dryRun ? session.openReadonly() : session.openExisting();
}

/** Lists the changes and conflicts. As in git, the exit code is 1 while a conflict is left to the user. */
export async function reportMerge(
  session: Session,
  fs: S3CachedFs,
  { dryRun, onConflict = "stop" }: MergeOptions,
  { done, result }: { done: string; result: MergeResult },
): Promise<void> {
  const { applied, changes, conflicts, skipped = [] } = result;
  await session.show({ ...result, revision: fs.revision }, () => [
    ...changes.map(describeChange),
    ...conflicts.map((path) => `${paint("red", "C")}\t${visible(path)}`),
    ...skipped.map((path) => `${paint("dim", "S")}\t${visible(path)}`),
  ]);
  const isOpen = conflicts.length > 0 && (onConflict === "stop" || onConflict === "markers");
  if (isOpen) process.exitCode = 1;
  const amount = count(conflicts.length, "conflict");
  if (isOpen && !applied && changes.length === 0) {
    tell(`Nothing changed, because of ${amount}; choose with --on-conflict ours, theirs or, for text, markers.`);
  } else if (!session.options.json) {
    const settled =
      conflicts.length === 0 ? "" : ` ${amount} ${isOpen ? "left in markers" : `settled as ${onConflict}`}.`;
    if (skipped.length > 0) tell(`Skipped ${count(skipped.length, "path")} (S) that background processes wrote.`);
    if (dryRun) tell(`Nothing changed: this was a dry run, with ${count(changes.length, "change")}.${settled}`);
    else if (changes.length === 0 && skipped.length > 0) tell(`Nothing changed.${settled}`);
    else if (changes.length === 0) tell(`Nothing changed: the workspace is already as it would become.${settled}`);
    else tell(`${done} as revision ${fs.revision}.${settled}`);
  }
}

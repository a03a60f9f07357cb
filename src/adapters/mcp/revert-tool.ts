import { posix } from "node:path";
import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { countLines, joinLines } from "../../shell/cut-output.ts";
import { type MergeOptions, type MergeResult, workspaceOf } from "../../workspace/index.ts";
import { PATH } from "./file-tools.ts";
import { head } from "./head.ts";
import { aChoice, aCount, aFlag, aText, defineTool, type Tool } from "./tool.ts";

export const revert: Tool = defineTool({
  name: "revert",
  description:
    "Undo one revision and keep all later ones, as git revert does. This makes a new commit, so it can be undone too. " +
    "Answers with the paths that change. Where later work changed the same lines, that is a conflict, and nothing " +
    "changes unless onConflict settles it.",
  changes: "files",
  parameters: {
    revision: aCount("The one to take back: a number from history."),
    path: v.optional(aText(`Only its changes to this file or folder. ${PATH}`)),
    dryRun: v.optional(aFlag("Say what would change, and change nothing.")),
    onConflict: v.optional(
      aChoice(
        ["stop", "ours", "theirs", "markers"],
        "stop, the default, changes nothing. ours keeps what is there now, and theirs takes what was there before " +
          "the revision. markers writes both into a text file, between <<<<<<< and >>>>>>>.",
      ),
    ),
  },
  async run({ revision, path, ...options }, { files, shell }) {
    const { filesystem } = files;
    const root = await shell.commandPath("/");
    const scope = { path: path === undefined ? undefined : files.resolve(path) };
    const result = await filesystem.revert(revision, { ...options, ...scope });
    const { changes, conflicts, skipped = [] } = result;
    // A mistyped path must not pass for one with nothing to take back.
    if (scope.path !== undefined && changes.length + conflicts.length + skipped.length === 0) {
      const parent = await workspaceOf(filesystem).ancestor(revision, 1);
      if ((await filesystem.diff(parent, revision, scope)).length === 0)
        throw new FsError("ENOENT", `revision ${revision} changed nothing at '${path}'`, { cure: "check the path" });
    }
    const line = (kind: string, at: string): string => `${kind}: ${posix.join(root, at)}\n`;
    const text = [
      `${summary(revision, filesystem.revision, options, result)}\n`,
      ...conflicts.map((at) => line("conflict", at)),
      ...skipped.map((at) => line("skipped", at)),
      ...changes.map(({ kind, type, path: at }) => line(kind, type === "directory" ? `${at}/` : at)),
    ].join("");
    const { shown, lines } = head(text);
    const note = shown === text ? "" : `[Output truncated: ${lines} of ${countLines(text)} lines.]`;
    return { text: joinLines(shown, note), isError: leavesConflict(options, result) };
  },
});

function leavesConflict({ onConflict = "stop" }: MergeOptions, { conflicts }: MergeResult): boolean {
  return conflicts.length > 0 && (onConflict === "stop" || onConflict === "markers");
}

function summary(revision: number, present: number, options: MergeOptions, result: MergeResult): string {
  const { dryRun, onConflict } = options;
  const { applied, changes, conflicts, skipped } = result;
  const isOpen = leavesConflict(options, result);
  if (isOpen && !applied && changes.length === 0) {
    const choices =
      onConflict === "markers" ? "ours or theirs, since markers are only for text" : "ours, theirs or markers";
    return `Nothing changed: revision ${revision} conflicts with later work. Set onConflict to ${choices}.`;
  }
  const sentences = [];
  if (changes.length === 0) sentences.push(`Nothing changed: there is nothing of revision ${revision} to take back.`);
  else if (dryRun) sentences.push(`Nothing changed: this is a dry run of reverting revision ${revision}.`);
  else sentences.push(`Reverted revision ${revision}, as revision ${present}.`);
  const are = dryRun ? "would be" : "are";
  if (isOpen) sentences.push(`The conflicts ${are} left between markers, for you to edit.`);
  else if (conflicts.length > 0) sentences.push(`The conflicts ${are} settled as ${onConflict}.`);
  if (skipped) sentences.push(`Paths that background processes wrote ${are} skipped.`);
  return sentences.join(" ");
}

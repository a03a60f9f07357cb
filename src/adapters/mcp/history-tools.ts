import * as v from "valibot";
import type { Commit } from "../../workspace/index.ts";
import { saveBackground } from "../tool-calls.ts";
import { PATH } from "./file-tools.ts";
import { head, oneLine } from "./head.ts";
import { aCount, aRevisionOrName, aText, defineTool, type Tool } from "./tool.ts";

const COMMITS = { byDefault: 20, atMost: 200 };

export const history: Tool = defineTool({
  name: "history",
  description: "List the workspace's commits, newest first: revision, time, and the command or tool call that made it.",
  changes: "nothing",
  parameters: {
    path: v.optional(aText(`Only commits that changed this file or folder. ${PATH}`)),
    limit: v.optional(
      aCount(`At most this many. Default: ${COMMITS.byDefault}, and never more than ${COMMITS.atMost}.`),
    ),
    before: v.optional(aCount("Only revisions below this one.")),
  },
  async run({ path, limit = COMMITS.byDefault, before }, { files }) {
    const wanted = Math.min(limit, COMMITS.atMost);
    const commits = await files.filesystem.history({
      path: path ? files.resolve(path) : undefined,
      limit: wanted,
      before,
    });
    if (commits.length === 0) return "No commits.";
    const { shown, lines } = head(commits.map(describe).join(""));
    const mayGoOn = commits.length >= wanted || lines < commits.length;
    return mayGoOn ? `${shown}[For earlier ones, pass before: ${commits[lines - 1]?.revision}.]` : shown;
  },
});

export const restore: Tool = defineTool({
  name: "restore",
  description:
    "Undo: bring back the whole workspace, or one path, as it was right after a revision. To take back revision N and " +
    "all later ones, restore the revision that history lists below N; 0 is the workspace as it began. This makes a " +
    "new commit, so it can be undone too.",
  changes: "files",
  parameters: {
    revision: aRevisionOrName("A number from history, or a snapshot's name."),
    path: v.optional(aText(`Only this file or folder. ${PATH}`)),
  },
  async run({ revision, path }, { files }) {
    const { filesystem } = files;
    // Or the revision that undoes this would lack what processes have written.
    await saveBackground(filesystem);
    const before = filesystem.revision;
    // No snapshot's name is all digits.
    const source = /^\d+$/.test(String(revision)) ? Number(revision) : revision;
    const at = path === undefined ? undefined : files.resolve(path);
    await filesystem.restore(source, { path: at });
    const what = path ?? "the workspace";
    if (filesystem.revision === before) return `Nothing changed: ${what} is as at revision ${revision}.`;
    return `Restored ${what} from revision ${revision}, as revision ${filesystem.revision}. To undo this, restore ${before}.`;
  },
});

function describe({ revision, time, label = "(no label)", exitCode, background }: Commit): string {
  const marks = `${background ? "[background] " : ""}${exitCode ? `[exit ${exitCode}] ` : ""}`;
  return `${revision}  ${time.toISOString()}  ${marks}${oneLine(label)}\n`;
}

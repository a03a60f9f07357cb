import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { Command } from "commander";
import { FsError } from "../../errors.ts";
import { DEFAULT_PATH, FOLDER, onlyWorkspaces } from "../../workspace/index.ts";
import { collect, type Location, parseLocation, parseWorkspacePath } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { count, size } from "../output.ts";
import { declareSide, plainPlace, type SideOptions } from "../plain-place.ts";
import { withProgressBar } from "../progress.ts";
import { interruptible } from "../session.ts";

export const importFiles: Command = defineCommand<
  [Location, string],
  { exclude?: string[]; delete?: boolean; reference?: boolean } & SideOptions
>({
  name: "import",
  summary: "copy a plain folder or plain objects into the workspace, as one commit",
  examples: ["s3cfs import . --exclude node_modules --exclude '*.log'", "s3cfs import s3://my-bucket/reports /data"],
  declare: (command) =>
    declareSide(command, "source")
      .argument("<source>", "a folder, or s3://bucket/prefix", parseLocation)
      .argument("[path]", "the workspace's folder to fill", parseWorkspacePath, DEFAULT_PATH)
      .option("--exclude <glob>", "leave out what matches; may be repeated", collect)
      .option("--delete", "also remove what the source lacks from that folder, but for what is excluded")
      .option(
        "--reference",
        "leave the objects where they are, in the workspace's own bucket, and read them from there",
      ),
  async run(session, options, source, to) {
    // A mistyped source should not leave a new workspace behind.
    if ("directory" in source && (await readdir(source.directory)).join() === FOLDER) {
      if (existsSync(join(source.directory, FOLDER, "head"))) throw onlyWorkspaces(source.directory);
    }
    const { exclude, reference } = options;
    const place = await plainPlace(source, "source", options);
    const { workspace } = session;
    if (reference && !("bucket" in source && "bucket" in workspace && source.bucket === workspace.bucket))
      throw new FsError("EINVAL", "--reference takes objects of the bucket that holds the workspace", {
        cure: "import without it",
      });
    const fs = await session.open();
    const before = fs.revision;
    const signal = interruptible();
    const result = await withProgressBar("Importing", (onProgress) =>
      fs.importFrom(place, { exclude, delete: options.delete, reference, to, onProgress, signal }),
    );
    const changed = fs.revision !== before;
    const amount = `${count(result.files, "file")} (${size(result.bytes)})`;
    const deleted = result.deleted ? `, and deleted ${count(result.deleted, "file")},` : "";
    await session.report(
      { ...result, revision: fs.revision, changed },
      changed
        ? `Imported ${amount} into ${to}${deleted} as revision ${fs.revision}.`
        : `Nothing changed: ${to} has ${amount}.`,
    );
  },
});

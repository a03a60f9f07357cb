import type { Command } from "commander";
import { DEFAULT_PATH, type Revision } from "../../workspace/index.ts";
import {
  collect,
  describeLocation,
  type Location,
  parseLocation,
  parseRevision,
  parseWorkspacePath,
} from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { count, size } from "../output.ts";
import { declareSide, plainPlace, type SideOptions } from "../plain-place.ts";
import { withProgressBar } from "../progress.ts";
import { interruptible } from "../session.ts";

export const exportFiles: Command = defineCommand<
  [Location, string],
  { exclude?: string[]; at?: Revision } & SideOptions
>({
  name: "export",
  summary: "copy the workspace's files out to a plain folder or plain objects",
  examples: ["s3cfs export ./result", "s3cfs export s3://my-bucket/store /workspace/dist --at release"],
  declare: (command) =>
    declareSide(command, "target")
      .argument("<target>", "a folder, or s3://bucket/prefix", parseLocation)
      .argument("[path]", "the workspace's folder, or one file", parseWorkspacePath, DEFAULT_PATH)
      .option("--exclude <glob>", "leave out what matches; may be repeated", collect)
      .option("--at <revision>", "export a past revision or a snapshot", parseRevision),
  async run(session, { exclude, at, ...side }, target, from) {
    const place = await plainPlace(target, "target", side);
    const fs = await session.openReadonly(at);
    const signal = interruptible();
    const result = await withProgressBar("Exporting", (onProgress) =>
      fs.exportTo(place, { from, exclude, onProgress, signal }),
    );
    await session.report(
      result,
      `Exported ${count(result.files, "file")} (${size(result.bytes)}) to ${describeLocation(target)}.`,
    );
  },
});

import { isAbsolute, relative } from "node:path";
import type { Command } from "commander";
import { FsError } from "../../errors.ts";
import { type MergeOptions, type S3CachedFs, type Scope, workspaceOf } from "../../workspace/index.ts";
import { describeLocation, type Location, parseLocation } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { declareMergeOptions, openForMerge, reportMerge } from "../merging.ts";
import type { Session } from "../session.ts";

export const merge: Command = defineCommand<[{ text: string; location: Location }], MergeOptions & Scope>({
  name: "merge",
  summary: "bring in what a fork of this workspace, or its parent, has changed, as one commit",
  examples: ["s3cfs merge s3://my-bucket/agents/bob -w s3://my-bucket/base", "s3cfs merge agents/bob --dry-run"],
  declare: (command) =>
    declareMergeOptions(command).argument(
      "<other>",
      "the fork or the parent, or its prefix in this workspace's store",
      (text) => ({
        text,
        location: parseLocation(text),
      }),
    ),
  async run(session, options, { text, location }) {
    const place = await locate(session, text, location);
    const name = describeLocation(place);
    const other = await session.manager.mount({ ...session.config(place), mode: "readonly" });
    const fs = await openForMerge(session, options);
    const isFork = async (one: S3CachedFs): Promise<boolean> => Boolean((await workspaceOf(one).status()).forkOf);
    if ("directory" in place && !(await isFork(other)) && !(await isFork(fs))) {
      const cure = "'s3cfs fork' makes a copy unless both are in one bucket, and a copy cannot be merged";
      throw new FsError("EINVAL", `${name} is no fork of ${session.name}`, { cure });
    }
    await reportMerge(session, fs, options, { done: `Merged ${name}`, result: await fs.merge(other, options) });
  },
});

/** A fork lies in its parent's store, and can be read only through that. */
async function locate(session: Session, text: string, given: Location): Promise<Location> {
  const { workspace } = session;
  if ("bucket" in given) return given;
  const inside = "directory" in workspace ? relative(workspace.directory, given.directory) : undefined;
  const prefixes = [inside, isAbsolute(text) ? undefined : text].filter((prefix) => prefix !== undefined);
  for (const prefix of prefixes.filter((one) => !/(^|\/)\.{1,2}(\/|$)/.test(one))) {
    if (await session.exists({ ...workspace, prefix })) return { ...workspace, prefix };
  }
  return "bucket" in workspace && !/^[./~]/.test(text) ? { ...workspace, prefix: text } : given;
}

import type { Command } from "commander";
import { logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { workspaceOf } from "../../workspace/index.ts";
import { describeLocation, type Location, parseLocation } from "../arguments.ts";
import { defineCommand } from "../define-command.ts";
import { withProgressBar } from "../progress.ts";
import { interruptible, type Session } from "../session.ts";

/** `--kms-key-id` is for the fork, and a parent in a folder would refuse it. */
const WITHOUT_KEY = { kmsKeyId: undefined };

export const fork: Command = defineCommand<[string, Location]>({
  name: "fork",
  summary: "start a new workspace from a snapshot",
  examples: [
    "s3cfs fork template s3://my-bucket/agents/bob -w s3://my-bucket/base",
    "s3cfs fork template ../experiment",
  ],
  declare: (command) =>
    command
      .argument("<snapshot>", "a snapshot's name")
      .argument(
        "<workspace>",
        "the new workspace; in the same bucket it shares data, elsewhere it is a copy",
        parseLocation,
      ),
  async run(session, _options, snapshot, target) {
    const name = describeLocation(target);
    const snapshots = await (await session.openReadonly(undefined, WITHOUT_KEY)).snapshots();
    if (!snapshots.some((candidate) => candidate.name === snapshot)) {
      const cure = "'s3cfs snapshot --list' shows those that exist";
      throw new FsError("EINVAL", `there is no snapshot '${snapshot}'`, { cure });
    }
    if (await session.exists(target)) throw new FsError("EEXIST", `there is a workspace at ${name} already`);

    const parent = session.workspace;
    const shared = "bucket" in parent && "bucket" in target && parent.bucket === target.bucket;
    if (shared) await session.manager.mount({ ...session.config(target), from: { prefix: parent.prefix, snapshot } });
    else await copy(session, snapshot, target);
    await session.report(
      { workspace: name, snapshot, copied: !shared },
      `Forked '${snapshot}' to ${name}${shared ? "" : ", as a copy"}.`,
    );
  },
});

/** A fork that shared data with another folder or bucket could not be opened by its own name alone. */
async function copy(session: Session, snapshot: string, target: Location): Promise<void> {
  const source = await session.openReadonly(snapshot, WITHOUT_KEY);
  const { bytes, files, keepMs, commands, kmsKeyId } = await workspaceOf(source).storedPolicy();
  const config = session.config(target);
  if ("bucket" in target) config.kmsKeyId ??= kmsKeyId;
  const fs = await session.manager.mount({ ...config, history: { keepMs, commands } });
  const isEmpty = async (): Promise<boolean> => (await fs.readdir("/")).length === 0;
  if (!(await isEmpty())) throw new FsError("EEXIST", `another writer has just created ${describeLocation(target)}`);
  const signal = interruptible();
  try {
    await withProgressBar("Copying", (onProgress) =>
      workspaceOf(fs).copyTreeFrom(source, `fork ${snapshot}`, { onProgress, signal }),
    );
  } catch (error) {
    // Left standing, the empty workspace would pass for the fork and bar a second try.
    if (await isEmpty().catch(logging(() => false))) {
      await fs.close();
      await session.manager.destroy(session.config(target));
    }
    throw error;
  }
  // Only now, since the snapshot may be over it.
  await session.manager.mount({ ...config, quota: { bytes, files } });
}

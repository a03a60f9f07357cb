import type { Command } from "commander";
import { workspaceOf } from "../../workspace/index.ts";
import { defineCommand } from "../define-command.ts";
import { count, paint, size, timestamp, visible } from "../output.ts";

export const status: Command = defineCommand({
  name: "status",
  summary:
    "show the lease's holder, the revision, the files, live against stored bytes, and a failure in the background",
  examples: ["s3cfs status -w s3://my-bucket/agents/alice", "s3cfs status --json"],
  async run(session) {
    const state = await workspaceOf(await session.openReadonly()).status();
    const { lease, forkOf, lastFailure: failure } = state;
    const rows = {
      workspace: session.name,
      "fork of": forkOf && `snapshot '${forkOf.snapshot}' of prefix '${forkOf.prefix}'`,
      lease: lease ? `held by ${lease.holder}, for another ${Math.ceil(lease.expiresInMs / 1000)} s` : "free",
      revision: String(state.revision),
      files: state.files.toLocaleString("en-US"),
      live: size(state.bytes),
      stored: `${size(state.storedBytes)} in ${count(state.storedObjects, "object")}`,
      snapshots: String(state.snapshots),
      failure: failure && `${failure.task} at ${timestamp(failure.time)}: ${failure.code}: ${failure.message}`,
    };
    await session.show({ workspace: session.name, ...state, lease: lease ?? null }, () =>
      Object.entries(rows).flatMap(([label, value]) =>
        value ? `${paint("bold", label.padEnd(10))} ${visible(value)}` : [],
      ),
    );
  },
});

import { inspect } from "node:util";
import { FsError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { checkText, exceeds } from "../../paths.ts";
import type { StoredSnapshot } from "../../storage/log/replay/replica.ts";
import type { Snapshot } from "../types.ts";

export function checkSnapshotName(name: unknown): asserts name is string {
  checkText(name, "the snapshot name");
  const fault = /^\s*\d*\s*$/.test(name)
    ? "is empty or a number, which would be taken for a revision"
    : exceeds(name, LIMITS.snapshotNameBytes)
      ? `is longer than ${LIMITS.snapshotNameBytes} bytes`
      : undefined;
  if (fault) throw new FsError("EINVAL", `the snapshot name ${inspect(name, { maxStringLength: 100 })} ${fault}`);
}

export function toSnapshot({ name, revision, time }: StoredSnapshot): Snapshot {
  return { name, revision, time: new Date(time) };
}

import { logCaught } from "../debug.ts";
import { FsError, hasCode } from "../errors.ts";
import type { S3CachedFs } from "../index.ts";
import type { ProcessResult, WorkspaceProcess } from "../provider/processes.ts";
import { WorkspaceShell } from "../shell/shell.ts";
import { UsageError } from "./failures.ts";
import type { Session } from "./session.ts";

export const ID_ARGUMENT = ["<id>", "a process's id, or enough of its start to tell it from the others"] as const;

/** A shell of any real provider finds the processes of all of them. This one starts nothing. */
export function listingShell(filesystem: S3CachedFs): WorkspaceShell {
  return new WorkspaceShell({ filesystem, provider: "bubblewrap" });
}

export function listProcesses(filesystem: S3CachedFs): Promise<WorkspaceProcess[]> {
  return listingShell(filesystem).listProcesses();
}

export async function findProcess(filesystem: S3CachedFs, given: string): Promise<WorkspaceProcess> {
  const start = given.trim().toLowerCase();
  const [found, other] = (await listProcesses(filesystem)).filter(({ id }) => start !== "" && id.startsWith(start));
  if (other) throw new UsageError(`several processes have an id that starts with '${start}'`);
  if (found) return found;
  throw new FsError("ENOENT", `this workspace has no process '${given}' on this machine`, {
    cure: "s3cfs ps lists them",
  });
}

/** Waits for a process of a read-only mount to end. The lease is taken only then, and only if there is something to commit. */
export async function finish(session: Session, found: WorkspaceProcess, signal: AbortSignal): Promise<ProcessResult> {
  try {
    return await found.wait({ signal });
  } catch (error) {
    if (!hasCode(error, "EROFS")) throw error;
    logCaught(error);
    return (await findProcess(await session.open(), found.id)).wait({ signal });
  }
}

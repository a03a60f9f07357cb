import type { WorkspaceShell } from "../shell/shell.ts";
import type { S3CachedFs } from "../workspace/index.ts";
import { Refusal } from "./responses.ts";

export interface Forks {
  names(): Promise<string[]>;
  open(name: string): Promise<S3CachedFs | undefined>;
  /** Those whose places a message must not give away. */
  mounted?: S3CachedFs[];
}

/** What one request works with, once it has been authorized. */
export interface Served {
  filesystem: S3CachedFs;
  shell?: WorkspaceShell | undefined;
  forks?: Forks | undefined;
  /** Runs `work` on a mount that may write. Absent for read-only access. */
  write?: (<T>(work: (filesystem: S3CachedFs) => Promise<T>) => Promise<T>) | undefined;
  /** For the store's owner, who alone is told where the workspace lies, and the store's own errors. */
  owner?: { name: string; place?: string | undefined };
}

export async function forkOf({ forks }: Served, name: string): Promise<S3CachedFs> {
  const fork = await forks?.open(name);
  if (!fork) throw new Refusal(404, "ENOENT", `there is no fork named '${name}'`);
  return fork;
}

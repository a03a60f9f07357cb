import type { S3CachedFs } from "../workspace/index.ts";
import { withAttachments } from "./attached.ts";
import type { Attachment } from "./attachments.ts";
import { HostPaths } from "./host-paths.ts";
import { ImpliedFolders } from "./implied.ts";
import { Mounts } from "./mounts.ts";
import { StoredFiles } from "./stored.ts";
import type { Vfs } from "./vfs.ts";

export interface ViewOptions {
  cwd: string;
  attachments: Attachment[];
  /** A read-only mount's private `/tmp`. */
  tmp?: Vfs | undefined;
  /** Whether commands know files by their place in a checkout. */
  takesHostPaths: boolean;
}

/** What the file tools see beside real programs: all that is stored or attached, and none of a system's own files. */
export function toolView(fs: S3CachedFs, { cwd, attachments, tmp, takesHostPaths }: ViewOptions): Vfs {
  const implied = new ImpliedFolders(new StoredFiles(fs), [cwd, "/tmp", ...attachments.map(({ at }) => at)]);
  const attached = withAttachments(implied, attachments);
  const files = tmp ? new Mounts(attached, [["/tmp", tmp]]) : attached;
  return takesHostPaths ? new HostPaths(files) : files;
}

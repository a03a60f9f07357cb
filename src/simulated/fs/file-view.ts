import { withAttachments } from "../../vfs/attached.ts";
import type { Attachment } from "../../vfs/attachments.ts";
import type { S3CachedFs } from "../../workspace/index.ts";
import { HostBridge } from "./host-bridge.ts";
import type { Layer } from "./layer.ts";
import { ShellFs } from "./shell-fs.ts";
import { WorkspaceFiles } from "./workspace-files.ts";

/** The tree that a shell in `cwd` sees, for use outside any command. */
export function fileView(fs: S3CachedFs, cwd: string, scratch: Layer | undefined, attachments: Attachment[]): ShellFs {
  const workspace = withAttachments(new WorkspaceFiles(fs), attachments);
  workspace.imply(cwd);
  return new ShellFs(workspace, new HostBridge(), scratch);
}

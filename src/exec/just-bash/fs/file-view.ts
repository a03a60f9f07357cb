import type { S3CachedFs } from "../../../workspace/s3-cached-fs.ts";
import { withAttachments } from "../../attach/attached-files.ts";
import type { Attachment } from "../../attach/attachments.ts";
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

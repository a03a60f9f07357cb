import { check, flag, optionsOf } from "../options.ts";
import { FailedReads } from "../vfs/failed-reads.ts";
import { ImpliedFolders } from "../vfs/implied.ts";
import { StoredFiles } from "../vfs/stored.ts";
import { checkFilesystem, type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { HostBridge } from "./fs/host-bridge.ts";
import { JustBashFs } from "./fs/just-bash-fs.ts";
import { shellTree } from "./fs/shell-tree.ts";

export interface JustBashFsOptions {
  /** Loads the namespace into memory now, so that the first glob is as quick as later ones. */
  primePathCache?: boolean;
}

/**
 * A workspace as just-bash's `IFileSystem`, for a plain `new Bash({ fs })`. Each write is durable when it resolves. After
 * a read that the store failed, writes fail with the same error until that read works again.
 */
export class AcceleratedJustBashFs extends JustBashFs {
  constructor(filesystem: S3CachedFs, options: JustBashFsOptions = {}) {
    checkFilesystem(filesystem);
    check(optionsOf({ primePathCache: flag }), options, "the options of AcceleratedJustBashFs");
    const workspace = new ImpliedFolders(new FailedReads(new StoredFiles(filesystem)));
    const tree = shellTree({ workspace, imply: (folder) => workspace.imply(folder), scratch: undefined });
    super(new HostBridge(tree.files), tree);
    if (options.primePathCache) workspaceOf(filesystem).primePaths();
  }
}

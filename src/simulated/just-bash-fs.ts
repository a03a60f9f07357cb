import { check, flag, optionsOf } from "../options.ts";
import { checkFilesystem, type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { HostBridge } from "./fs/host-bridge.ts";
import { ShellFs } from "./fs/shell-fs.ts";
import { WorkspaceFiles } from "./fs/workspace-files.ts";

export interface JustBashFsOptions {
  /** Loads the namespace into memory now, so that the first glob is as quick as later ones. */
  primePathCache?: boolean;
}

/** A workspace as just-bash's `IFileSystem`, for a plain `new Bash({ fs })`. Each write is durable when it resolves. */
export class AcceleratedJustBashFs extends ShellFs {
  constructor(filesystem: S3CachedFs, options: JustBashFsOptions = {}) {
    checkFilesystem(filesystem);
    check(optionsOf({ primePathCache: flag }), options, "the options of AcceleratedJustBashFs");
    super(new WorkspaceFiles(filesystem), new HostBridge());
    if (options.primePathCache) workspaceOf(filesystem).primePaths();
  }
}

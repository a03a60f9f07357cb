import type { CpOptions, FileContent, MkdirOptions, RmOptions } from "just-bash";
import * as v from "valibot";
import { anything, aString, check, checkSurplus, flag, optionsOf } from "../options.ts";
import { FailedReads } from "../vfs/failed-reads.ts";
import { ImpliedFolders } from "../vfs/implied.ts";
import { StoredFiles } from "../vfs/stored.ts";
import { checkFilesystem, type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import type { EncodingOption } from "./fs/encoding.ts";
import { HostBridge } from "./fs/host-bridge.ts";
import { JustBashFs } from "./fs/just-bash-fs.ts";
import { shellTree } from "./fs/shell-tree.ts";

export interface JustBashFsOptions {
  /** Loads the namespace into memory now, so that the first glob is as quick as later ones. */
  primePathCache?: boolean;
}

/** Of the calls that change files: the options that just-bash's `IFileSystem` has. A string is an encoding. */
const WRITE = v.lazy((given) => (typeof given === "string" ? aString : optionsOf({ encoding: anything })));
const RECURSIVE = optionsOf({ recursive: flag });
const RM = optionsOf({ recursive: flag, force: flag });

/**
 * A workspace as just-bash's `IFileSystem`, for a plain `new Bash({ fs })`. Each write is durable when it resolves. After
 * a read that the store failed, writes fail with the same error until that read works again.
 */
export class AcceleratedJustBashFs extends JustBashFs {
  constructor(filesystem: S3CachedFs, options: JustBashFsOptions = {}, ...surplus: undefined[]) {
    checkSurplus(surplus, "new AcceleratedJustBashFs(filesystem, options)");
    checkFilesystem(filesystem);
    check(optionsOf({ primePathCache: flag }), options, "the options of AcceleratedJustBashFs");
    const workspace = new ImpliedFolders(new FailedReads(new StoredFiles(filesystem)));
    const tree = shellTree({ workspace, imply: (folder) => workspace.imply(folder), scratch: undefined, readOnly: [] });
    super(new HostBridge(tree.files), tree);
    if (options.primePathCache) workspaceOf(filesystem).primePaths();
  }

  override async writeFile(path: string, content: FileContent, options?: EncodingOption): Promise<void> {
    check<unknown>(WRITE, options ?? {}, "the options of writeFile");
    await super.writeFile(path, content, options);
  }

  override async appendFile(path: string, content: FileContent, options?: EncodingOption): Promise<void> {
    check<unknown>(WRITE, options ?? {}, "the options of appendFile");
    await super.appendFile(path, content, options);
  }

  override async mkdir(path: string, options?: MkdirOptions): Promise<void> {
    check<unknown>(RECURSIVE, options ?? {}, "the options of mkdir");
    await super.mkdir(path, options);
  }

  override async rm(path: string, options?: RmOptions): Promise<void> {
    check<unknown>(RM, options ?? {}, "the options of rm");
    await super.rm(path, options);
  }

  override async cp(from: string, to: string, options?: CpOptions): Promise<void> {
    check<unknown>(RECURSIVE, options ?? {}, "the options of cp");
    await super.cp(from, to, options);
  }

  override async mv(from: string, to: string, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "mv(from, to)");
    await super.mv(from, to);
  }
}

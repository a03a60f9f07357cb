import { isWithin } from "../../paths.ts";
import { isSystemPath, SYSTEM_ROOTS, SystemFiles } from "../../vfs/devices.ts";
import { type Mount, Mounts } from "../../vfs/mounts.ts";
import type { Recall, TreeHints } from "../../vfs/owner.ts";
import type { Vfs } from "../../vfs/vfs.ts";

/** What a shell's tree is made of, besides its system files. */
export interface ShellParts {
  /** With its attached folders. */
  workspace: Vfs;
  /** Makes `workspace` show a folder even where it is not stored. */
  imply(folder: string): void;
  /** `/tmp`, on a read-only mount. */
  scratch: Vfs | undefined;
  /** The folders of `workspace` that refuse every write. */
  readOnly: string[];
  /** For `workspace`. */
  recall?: Recall;
}

/** Where `new Bash()` puts the folders and programs that it expects. */
export interface ShellLayout extends Pick<ShellParts, "imply">, TreeHints {
  system: SystemFiles;
}

/** The tree that the simulated shell sees, with system files of its own. */
export function shellTree({ workspace, imply, scratch, readOnly, recall }: ShellParts): ShellLayout & { files: Vfs } {
  const system = new SystemFiles();
  const mounts = SYSTEM_ROOTS.map((root): Mount => [root, system]);
  if (scratch) mounts.push(["/tmp", scratch]);
  for (const folder of [...SYSTEM_ROOTS, "/tmp"]) imply(folder);
  const isMounted = (path: string): boolean => isSystemPath(path) || (scratch !== undefined && isWithin(path, "/tmp"));
  const recallOwn: Recall | undefined = recall && ((path) => (isMounted(path) ? undefined : recall(path)));
  const isReadOnly = (real: string): boolean =>
    isSystemPath(real)
      ? !real.startsWith("/dev/")
      : !isMounted(real) && readOnly.some((folder) => isWithin(real, folder));
  return { files: new Mounts(workspace, mounts), system, imply, recall: recallOwn, isReadOnly };
}

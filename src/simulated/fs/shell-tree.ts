import { SYSTEM_ROOTS, SystemFiles } from "../../vfs/devices.ts";
import { type Mount, Mounts } from "../../vfs/mounts.ts";
import type { Vfs } from "../../vfs/vfs.ts";

/** What a shell's tree is made of, besides its system files. */
export interface ShellParts {
  /** With its attached folders. */
  workspace: Vfs;
  /** Makes `workspace` show a folder even where it is not stored. */
  imply(folder: string): void;
  /** `/tmp`, on a read-only mount. */
  scratch: Vfs | undefined;
}

/** Where `new Bash()` puts the folders and programs that it expects. */
export interface ShellLayout extends Pick<ShellParts, "imply"> {
  system: SystemFiles;
}

/** The tree that the simulated shell sees, with system files of its own. */
export function shellTree({ workspace, imply, scratch }: ShellParts): ShellLayout & { files: Vfs } {
  const system = new SystemFiles();
  const mounts = SYSTEM_ROOTS.map((root): Mount => [root, system]);
  if (scratch) mounts.push(["/tmp", scratch]);
  for (const folder of [...SYSTEM_ROOTS, "/tmp"]) imply(folder);
  return { files: new Mounts(workspace, mounts), system, imply };
}

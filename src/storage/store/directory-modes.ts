import { stat } from "node:fs/promises";

// Who may read a folder store. The umask can only narrow these modes.

export const PRIVATE_FOLDER = 0o700;
const GROUP_FOLDER = 0o770;
/** Setgid and writable by the group, which is how a folder is shared on purpose. */
const SHARED_BY_GROUP = 0o2020;
const WORKSPACE_FOLDER = ".s3cfs";

/**
 * The mode of a new folder in `parent`, whose path from the store's root is `segments`. Within a workspace that is the mode of
 * `parent`, so that whoever could use it still can. A new workspace is its owner's alone, unless a group shares `parent`.
 */
export async function newFolderMode(parent: string, segments: string[]): Promise<number> {
  const { mode } = await stat(parent);
  if (segments.includes(WORKSPACE_FOLDER)) return mode & 0o777;
  return (mode & SHARED_BY_GROUP) === SHARED_BY_GROUP ? GROUP_FOLDER : PRIVATE_FOLDER;
}

export async function newFileMode(parent: string, segments: string[]): Promise<number> {
  return (await newFolderMode(parent, segments)) & 0o666;
}

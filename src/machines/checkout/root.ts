import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { FsError } from "../../errors.ts";
import { ACCESS, Folder, lstatIfAny } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { Pacer } from "../../pacer.ts";
import { type Stamp, stampOf } from "../../supervisor/protocol/checkout/stamp.ts";

/** The top folder of an open checkout, wherever that lies. */
export interface Root {
  /** On its own machine. */
  readonly path: string;
  readonly stamp: Stamp;
  /** It was made just now. */
  readonly isNew: boolean;
  /** Names this run of a remote machine. */
  readonly boot?: string;
  /** Why nothing more can be saved from it, if that is so. */
  fault(): FsError | undefined;
  /** Resolves once a remote machine has the home's records as they are now. */
  publish?(): Promise<void>;
  close(): void;
}

/** The one in `home` itself, which is made if need be. */
export async function openHostRoot(home: string): Promise<Root> {
  const path = join(home, "root");
  const parent = new Folder(home, ACCESS.write);
  try {
    if (parent.lstat("root")?.isDirectory() === false) await removeTree(parent, "root", new Pacer());
  } finally {
    parent.close();
  }
  const isNew = !lstatIfAny(path);
  if (isNew) mkdirSync(path);
  chmodSync(path, 0o755);
  // While it is open, no folder that is made in its place can get its inode's number.
  let held: Folder | undefined = new Folder(path, ACCESS.asItIs);
  const close = (): void => {
    held?.close();
    held = undefined;
  };
  const stats = lstatIfAny(path);
  if (!stats) {
    close();
    throw vanished(home);
  }
  const fault = (): FsError | undefined => (lstatIfAny(path)?.ino === stats.ino ? undefined : vanished(home));
  return { path, stamp: stampOf(stats), isNew, fault, close };
}

export function vanished(home: string): FsError {
  return new FsError("EIO", `the checkout in '${home}' vanished while programs were running, so nothing was saved`, {
    cure: "run the command again",
  });
}

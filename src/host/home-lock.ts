import { join } from "node:path";
import { logCaught } from "../debug.ts";
import { openLockFile } from "./file-lock.ts";
import { lstatIfAny } from "./folder.ts";

/** The private folder of a checkout, which this process has locked. */
export interface Home {
  readonly path: string;
  /** False once it has been removed, or moved away. */
  isIntact(): boolean;
  release(): void;
}

/** Undefined if somebody else has it, or has just moved it to the trash. */
export function lockHome(path: string): Home | undefined {
  const folder = lstatIfAny(path)?.ino;
  const file = join(path, "lock");
  let held: ReturnType<typeof openLockFile>;
  try {
    held = openLockFile(file);
  } catch (error) {
    if (lstatIfAny(path)) throw error;
    logCaught(error);
  }
  const ino = lstatIfAny(file)?.ino;
  const isIntact = (): boolean => ino !== undefined && lstatIfAny(file)?.ino === ino;
  if (held && lstatIfAny(path)?.ino === folder) return { path, isIntact, release: held.close };
  held?.close();
  return undefined;
}

export function isHomeFree(path: string): boolean {
  const home = lockHome(path);
  home?.release();
  return home !== undefined;
}

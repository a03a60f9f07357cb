import { constants, fchmodSync, fstatSync, openSync } from "node:fs";
import { quietly } from "../debug.ts";

// A confined supervisor has the checkout as its own `/`. A guest that narrowed that folder's mode, which is not the
// workspace's, would lock it out of every path, /proc included.

let root: number | undefined;

export function holdRoot(path: string): void {
  if (path === "/") return;
  root = quietly(() => openSync(path, constants.O_RDONLY | constants.O_DIRECTORY));
}

export function unlockRoot(): void {
  const held = root;
  if (held !== undefined && (fstatSync(held).mode & 0o7777) !== 0o755) quietly(() => fchmodSync(held, 0o755));
}

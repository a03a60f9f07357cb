import type { ListedWorkspace } from "../index.ts";
import { paint, size, timestamp, visible } from "./output.ts";

/** One line of `ls` or `prune`. */
export function describeWorkspace({ prefix, lastWrite, storedBytes, forkOf }: ListedWorkspace): string {
  const parent = forkOf === undefined ? "" : paint("dim", `  (fork of ${showPrefix(forkOf)})`);
  return `${paint("dim", timestamp(lastWrite))} ${size(storedBytes).padStart(10)}  ${showPrefix(prefix)}${parent}`;
}

/** No prefix is `.`, so that can stand for none. */
export function showPrefix(prefix: string): string {
  return visible(prefix || ".");
}

import { accessSync, constants, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { logCaught } from "../debug.ts";

/** Where a system keeps its programs. */
export const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** A program of the host. Relative folders in PATH are skipped, since the server may stand in a guest's folder. */
export function findProgram(name: string, path: string = process.env.PATH ?? SYSTEM_PATH): string | undefined {
  return path
    .split(delimiter)
    .filter(isAbsolute)
    .map((folder) => join(folder, name))
    .find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch (error) {
    logCaught(error);
    return false;
  }
}

/** One of the few POSIX tools that run beside a sandbox. PATH serves on systems that keep them elsewhere. */
export function systemTool(name: string): string {
  return findProgram(name, SYSTEM_PATH) ?? findProgram(name) ?? name;
}

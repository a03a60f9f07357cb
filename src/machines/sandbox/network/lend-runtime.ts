import { execFile } from "node:child_process";
import { constants } from "node:fs";
import { copyFile, link, mkdir, realpath, rename, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { logCaught, logging } from "../../../debug.ts";
import { systemTool } from "../../../host/find-program.ts";

/** A program of another name has been compiled, and holds the server's own code. */
const BARE_RUNTIME = /^(?:node|nodejs|bun)[-\d.]*(?:\.exe)?$/;

/** Puts the server's runtime into `folder`, with its loader and libraries, so that it runs in any Linux guest. */
export async function lendRuntime(folder: string): Promise<boolean> {
  if (process.platform !== "linux" || !BARE_RUNTIME.test(basename(process.execPath))) return false;
  // It fails for a static program, which needs nothing more.
  const listing = await promisify(execFile)(systemTool("ldd"), [process.execPath], { env: {} }).catch(logCaught);
  const files = new Map([["program", process.execPath]]);
  for (const [, name = "loader", path = ""] of listing?.stdout.matchAll(/^\s*(?:(\S+) => )?(\/.*) \(0x/gm) ?? []) {
    files.set(name.startsWith("/") ? "loader" : name, path);
  }
  const aside = `${folder}.part`;
  await rm(aside, { recursive: true, force: true });
  await mkdir(aside);
  for (const [name, path] of files) {
    const [from, to] = [await realpath(path), join(aside, name)];
    await link(from, to).catch(logging(() => copyFile(from, to, constants.COPYFILE_FICLONE)));
  }
  await rename(aside, folder);
  return true;
}

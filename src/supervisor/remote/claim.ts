// On a machine that is the workspace's alone, the checkout is `/` itself. What was there before stays the system's.

import { randomUUID } from "node:crypto";
import { accessSync, constants, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { logCaught, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { lstatIfAny, systemCode } from "../../host/folder.ts";
import { childPath, isWithin, parentPath } from "../../paths.ts";
import { DRAFT_PREFIX } from "../checkout/update.ts";
import { foldersDownTo, HOME } from "../protocol/checkout/path-rules.ts";
import type { Claim } from "../protocol/remote.ts";

const WORKSPACE = "/workspace";
/** These are taken beside what they hold. Any other folder is taken only if it is missing or empty. */
const SHARED_WITH_SYSTEM = ["/tmp", HOME];

export function claimMachine(folders: string[], attached: string[]): Claim {
  const wanted = [...new Set([WORKSPACE, ...SHARED_WITH_SYSTEM, ...folders])];
  const ways = new Set([...wanted, ...attached].flatMap(foldersDownTo));
  const fixed = [...ways].filter((path) => lstatIfAny(path)?.isDirectory());
  const isFree = (path: string): boolean =>
    SHARED_WITH_SYSTEM.includes(path) ||
    namesIn(path).every((name) => name === "lost+found" || ways.has(childPath(path, name)));
  const taken = wanted.filter((path) => isFree(path) && makeWritable(path));
  if (!taken.includes(WORKSPACE)) {
    const why = isFree(WORKSPACE) ? "cannot be made or written to" : "holds files that are not this workspace's";
    throw new FsError("ENOTSUP", `its ${WORKSPACE} ${why}`, {
      cure: `give it an empty ${WORKSPACE} that its user may write to, or give the provider a \`folder\``,
    });
  }
  const ours = new Set([...taken, ...attached.map(parentPath)].flatMap(foldersDownTo));
  const listed = ["/", ...ours];
  const others = listed.flatMap((folder) => namesIn(folder).map((name) => childPath(folder, name)));
  return {
    reserved: [...new Set([...others, ...wanted])].filter((path) => !ours.has(path)),
    fixed: fixed.filter((path) => ours.has(path)),
    sealed: listed.filter((path) => lstatIfAny(path) && !isWritable(path)),
  };
}

/** Those of `folders` into which nothing can be renamed from `drafts`, without any that lie in another of them. */
export function foldersApart(drafts: string, folders: string[]): string[] {
  const apart: string[] = [];
  for (const folder of folders.filter(isWritable).sort()) {
    const from = apart.findLast((top) => isWithin(folder, top)) ?? drafts;
    const name = DRAFT_PREFIX + randomUUID();
    try {
      writeFileSync(join(from, name), "");
      renameSync(join(from, name), join(folder, name));
    } catch (error) {
      logCaught(error);
      if (systemCode(error) === "EXDEV") apart.push(folder);
    } finally {
      for (const each of [from, folder]) rmSync(join(each, name), { force: true });
    }
  }
  return apart;
}

function namesIn(folder: string): string[] {
  return quietly(() => readdirSync(folder)) ?? [];
}

function makeWritable(path: string): boolean {
  quietly(() => mkdirSync(path, { recursive: true }));
  return foldersDownTo(path).every((folder) => lstatIfAny(folder)?.isDirectory()) && isWritable(path);
}

function isWritable(path: string): boolean {
  return quietly(() => accessSync(path, constants.W_OK | constants.X_OK) ?? true) ?? false;
}

import { readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../debug.ts";
import { diskUsage } from "../../host/disk-usage.ts";
import { lstatIfAny } from "../../host/folder.ts";
import { isHomeFree } from "../../host/home-lock.ts";
import { MiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import type { Entry } from "../../supervisor/protocol/checkout/manifest.ts";
import type { CheckoutRoot, Idle } from "../../workspace/index.ts";

/** Present while a home is idle: how much room it takes. Its mtime is when the home was last used. */
const SIZE_FILE = "size";
const BLOCK_BYTES = 4096;

export function forgetSize(root: CheckoutRoot, home: string): void {
  rmSync(join(home, SIZE_FILE), { force: true });
  root.note(home);
}

/** Notes the room that a home takes, as its last user lets go of it. Files that the manifest's `known` has are not looked at. */
export async function recordSize(root: CheckoutRoot, home: string, known?: Entry): Promise<void> {
  const idle = { bytes: await measure(home, new Pacer(), known), usedAt: Date.now() };
  writeSize(home, idle);
  root.note(home, idle);
}

/** Undefined if it is in use. */
export async function sizeIfIdle(home: string, pacer: Pacer): Promise<Idle | undefined> {
  const file = join(home, SIZE_FILE);
  const stats = lstatIfAny(file);
  if (stats?.size) return { bytes: Number(readFileSync(file, "utf8")) || 0, usedAt: Number(stats.mtimeNs) / 1e6 };
  if (!isHomeFree(home)) return undefined;
  // A crash has left it. It is measured without the lock, which would send its next user to another slot.
  const usedAt = Number(lstatIfAny(join(home, "manifest"))?.mtimeMs ?? 0);
  const idle = { bytes: await measure(home, pacer), usedAt };
  writeSize(home, idle);
  return idle;
}

/** On a full disk it is measured again each time. */
function writeSize(home: string, { bytes, usedAt }: Idle): void {
  quietly(() => {
    writeFileSync(join(home, SIZE_FILE), String(bytes));
    utimesSync(join(home, SIZE_FILE), usedAt / 1000, usedAt / 1000);
  });
}

async function measure(home: string, pacer: Pacer, root?: Entry): Promise<number> {
  const known = { children: new Map(root && [["root", root]]), bytesOf };
  return (await diskUsage(home, pacer, [], known)).bytes;
}

/** A large file may have holes. */
function bytesOf({ type, role, stamp }: Entry): number | undefined {
  const isPlain = type === "file" && role === "tracked" && stamp.size < MiB;
  return isPlain ? Math.ceil(stamp.size / BLOCK_BYTES) * BLOCK_BYTES : undefined;
}

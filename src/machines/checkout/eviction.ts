// Checkout rule 11: idle checkouts go, those first that were used longest ago, unless they hold work that is nowhere else.

import { statfsSync } from "node:fs";
import { join } from "node:path";
import { logCaught, logging, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { isGone, systemCode } from "../../host/folder.ts";
import { GiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import { isSqliteFull } from "../../sqlite.ts";
import type { CheckoutRoot } from "../../workspace/index.ts";
import { sizeIfIdle } from "./home-size.ts";

/** How many of the homes in use each eviction looks at, in turn, to find those whose servers have died. */
const LOOKED_AT = 16;
/** A volume is nearly full with less than this share free, unless that is more than these. */
const RESERVE = { share: 0.05, bytes: GiB, files: 100_000 };

/** Until the rest fit in `checkoutBytes`. */
export async function evict(root: CheckoutRoot): Promise<void> {
  if (root.maxBytes === Infinity) await root.emptyTrash();
  else await evictWhile(root, ({ idleBytes }) => idleBytes > root.maxBytes);
}

/** Before a command, whose own `ENOSPC` could not be tried again. If this fails, the command may still fit. */
export async function keepReserve(root: CheckoutRoot): Promise<void> {
  const isShort = (): boolean => isNearlyFull(root.path);
  if (isShort()) await evictWhile(root, isShort).catch(logCaught);
}

/** Does `work` again whenever it meets a full disk, for as long as a checkout can go: first one, then two, then four. */
export async function withRoom<T>(root: CheckoutRoot, work: () => Promise<T>): Promise<T> {
  for (let wanted = 1; ; wanted *= 2) {
    try {
      return await work();
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      logCaught(error);
      if ((await evictWhile(root, ({ count }) => count < wanted).catch(logging(() => 0))) === 0) throw error;
    }
  }
}

/** Resolves to how many went. */
async function evictWhile(
  root: CheckoutRoot,
  isWanted: (state: { idleBytes: number; count: number }) => boolean,
): Promise<number> {
  const pacer = new Pacer();
  let count = 0;
  await root.emptyTrash();
  await root.withIndex(async (index) => {
    for (const name of index.doubtful(LOOKED_AT)) {
      if (pacer.isDue) await pacer.pause();
      const idle = await sizeIfIdle(join(root.path, name), pacer).catch((error) => {
        if (!isGone(error) && !isDiskFull(error)) throw error;
        return logCaught(error);
      });
      index.note(name, idle);
    }
    for (
      let last = index.oldest();
      last && isWanted({ idleBytes: index.idleBytes, count });
      last = index.oldest(last)
    ) {
      if (pacer.isDue) await pacer.pause();
      const outcome = await root.removeIfIdle(join(root.path, last.name));
      if (outcome !== "holds work") index.note(last.name);
      if (outcome !== "removed") continue;
      count++;
      await root.emptyTrash();
    }
  });
  return count;
}

function isNearlyFull(path: string): boolean {
  const volume = quietly(() => statfsSync(path));
  if (!volume) return false;
  const { blocks, bavail, bsize, files, ffree } = volume;
  return (
    bavail < Math.min(blocks * RESERVE.share, RESERVE.bytes / bsize) ||
    ffree < Math.min(files * RESERVE.share, RESERVE.files)
  );
}

/** Our own `EDQUOT` is the workspace's quota, and our `EIO` may be that of a store in a folder. */
function isDiskFull(error: unknown): boolean {
  return !(error instanceof FsError) && (["ENOSPC", "EDQUOT"].includes(systemCode(error) ?? "") || isSqliteFull(error));
}

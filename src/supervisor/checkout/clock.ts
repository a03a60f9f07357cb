import { lutimesSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { logCaught } from "../../debug.ts";
import { lstatIfAny } from "../../host/folder.ts";
import type { Stamp } from "../protocol/checkout/stamp.ts";

/** Longer than a tick of any kernel's clock. A disk that counts in seconds is not waited for. */
const TICK_MS = 25;

/**
 * Checkout rule 3: a change within the tick of the last one would leave its stamp as it is, so that tick is waited out,
 * if that is soon. Returns the disk's clock, read on `probe`. A stamp that is not older than that proves nothing.
 */
export async function clockAfter(probe: string, stamps: Stamp[]): Promise<bigint> {
  if (stamps.length === 0) return 0n;
  const { ctimeNs: newest } = stamps.reduce((a, b) => (a.ctimeNs > b.ctimeNs ? a : b));
  try {
    for (let waited = 0; ; waited++) {
      lutimesSync(probe, 0, waited);
      const now = lstatIfAny(probe)?.ctimeNs ?? 0n;
      if (now > newest || newest - now > BigInt(TICK_MS * 1e6) || waited === TICK_MS) return now;
      await sleep(1);
    }
  } catch (error) {
    logCaught(error);
    return 0n;
  }
}

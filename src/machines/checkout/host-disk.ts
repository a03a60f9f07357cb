import { join } from "node:path";
import { checkoutHandlers } from "../../supervisor/checkout/service.ts";
import { NO_GUESTS } from "../../supervisor/guests.ts";
import { connectInProcess } from "../../supervisor/protocol/in-process.ts";
import type { Disk } from "./exchange.ts";

/** For a checkout on which no sandbox runs: the copy of an attached folder, or one whose machine has ended. */
export function hostDisk(home: string): Disk {
  const place = { root: join(home, "root"), drafts: join(home, "drafts") };
  return { peer: connectInProcess(checkoutHandlers(place, NO_GUESTS, null)) };
}

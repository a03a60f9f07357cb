import { readSync, writeSync } from "node:fs";
import type { GuestCgroups } from "../config.ts";

export type FreezerFiles = NonNullable<GuestCgroups["freezer"]>;

const WORDS = {
  1: { freeze: "FROZEN", thaw: "THAWED", frozen: /^FROZEN/ },
  2: { freeze: "1", thaw: "0", frozen: /^frozen 1/m },
};

/** Whether all in the cgroup stand still by now. On version 1, asking again also tries again. */
export function freeze({ version, state, events }: FreezerFiles): boolean {
  writeSync(state, WORDS[version].freeze, 0);
  const bytes = Buffer.alloc(256);
  return WORDS[version].frozen.test(bytes.toString("latin1", 0, readSync(events, bytes, 0, bytes.length, 0)));
}

export function thaw({ version, state }: FreezerFiles): void {
  writeSync(state, WORDS[version].thaw, 0);
}

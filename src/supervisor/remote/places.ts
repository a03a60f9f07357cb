import { join } from "node:path";
import { readJson } from "../../host/home-records.ts";
import type { ProcessIdentity } from "../../host/process-identity.ts";
import type { GuestCgroups } from "../config.ts";
import { BASE_VARIABLE, KEEP_FILE, type Visit } from "../protocol/remote.ts";

/** Where one checkout's files lie on a remote machine. */
export interface Places {
  base: string;
  /** All but the root of a machine that is not shared lies in it. */
  home: string;
  root: string;
  drafts: string;
  state: string;
  /** What `settle` has found, once the checkout is made. */
  settled: string;
  /** A `Holder`, for as long as a supervisor runs or has left guests. */
  holder: string;
  keep: string;
}

export interface Holder {
  process: ProcessIdentity;
  prefix: string;
  cgroups?: GuestCgroups;
}

/** Relative to the home, since an address may have only about a hundred bytes. */
export const SOCKET = "socket";

export function placesOf({ name, isShared }: Visit): Places {
  const base = process.env[BASE_VARIABLE] as string;
  const home = join(base, isShared ? name : "checkout");
  return {
    base,
    home,
    root: isShared ? join(home, "root") : "/",
    drafts: join(home, "drafts"),
    state: join(home, "state"),
    settled: join(home, "settled.json"),
    holder: join(home, "supervisor.json"),
    keep: join(base, KEEP_FILE),
  };
}

export function readHolder({ holder }: Places): Holder | undefined {
  return readJson<Holder>(holder);
}

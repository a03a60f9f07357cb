import { logCaught } from "../../debug.ts";
import { holdsWork } from "../../host/holds-work.ts";
import { lockHome } from "../../host/home-lock.ts";
import { readRemote } from "../../host/remote-home.ts";
import type { OpenMount } from "../../workspace/index.ts";
import { Journal } from "../journal/journal.ts";
import { settleLost } from "../journal/recovery.ts";
import type { Layout } from "../layout.ts";
import type { Losses } from "../losses.ts";
import type { ProviderConfig } from "../sandbox/types.ts";
import { Observer } from "./observer.ts";
import { enrol } from "./site.ts";

/** Whether the machine of `home` has work that no server is seeing to. What went with an earlier machine is told as lost. */
export async function isAdoptable(
  mount: OpenMount,
  home: string,
  config: ProviderConfig,
  mayStart: boolean,
  losses: Losses,
): Promise<boolean> {
  const sight = await Observer.of(home, config)?.look(unsettledIn(home), mayStart);
  const lock = sight === "held" || sight === "stopped" ? undefined : lockHome(home);
  if (!sight || !lock) return false;
  try {
    await mount.catchUp();
    const loss = await settleLost(home, mount, readRemote(home)?.boot);
    if (loss) losses.tell(mount, loss);
  } finally {
    lock.release();
  }
  return sight === "free" && holdsWork(home);
}

/** Brings the journals of a workspace's remote machines to this host: those that it knows, and the one of `layout`. */
export async function lookAround(mount: OpenMount, layout: Layout): Promise<void> {
  const { checkoutRoot } = mount.closeHooks;
  const name = `${mount.key}.${layout.variant}`;
  if (layout.isRemote && !layout.readonly && checkoutRoot.homes(`${name}.`).length === 0) {
    await enrol(checkoutRoot.makeHome(`${name}.0`), layout, layout.config);
  }
  const own = checkoutRoot.homes(`${name}.`);
  const looks = checkoutRoot.homes(`${mount.key}.`).map(async (home) => {
    const isOwn = own.includes(home);
    // A machine that only a shell of another kind has used must not fail this one.
    if (!isOwn && !holdsWork(home)) return;
    const look = Observer.of(home, isOwn ? layout.config : undefined)?.look([], holdsWork(home));
    await (isOwn ? look : look?.catch(logCaught));
  });
  await Promise.all(looks);
}

function unsettledIn(home: string): string[] {
  return new Journal(home).uncommitted().map(({ record }) => record.id);
}

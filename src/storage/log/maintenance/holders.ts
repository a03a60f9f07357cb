import { listForks } from "../fork.ts";
import type { Writer } from "../writer/writer.ts";

/** What keeps older data in the store once all history has been dropped. */
export interface Holders {
  snapshots: string[];
  /** By prefix. */
  forks: string[];
  /** By prefix, the forks for whose next merge this workspace keeps a base. */
  merges?: string[];
  /** The prefix of the workspace that this one is a fork of. What it began with is stored there. */
  parent?: string;
  /** The keys of damaged packs and fork markers, and of packs that a running command or batch uses. */
  objects?: string[];
  /** The folders under `checkoutRoot` that are in use, or hold unsaved work or a running process. */
  checkouts?: string[];
}

/** Undefined if nothing does. `left` names the objects that should have gone. */
export async function holdersOfOldData({ store, replica }: Writer, left: string[]): Promise<Holders | undefined> {
  const { prefixes, nameless } = await listForks(store);
  const holders: Holders = {
    snapshots: replica.snapshots().map(({ name }) => name),
    forks: prefixes,
  };
  const merges = Array.from(replica.namespace.bases.sources().values(), ({ prefix }) => prefix);
  if (merges.length > 0) holders.merges = merges.sort();
  const parent = replica.head.fork?.ancestors.at(-1)?.prefix;
  if (parent !== undefined) holders.parent = parent;
  const objects = [...left.map((name) => store.root + name), ...nameless];
  if (objects.length > 0) holders.objects = objects.sort();
  const count = holders.snapshots.length + holders.forks.length + merges.length + objects.length;
  return parent !== undefined || count > 0 ? holders : undefined;
}

import { FsError } from "../../errors.ts";
import { abortSignal, aFunction, check, optionsOf } from "../../options.ts";
import type { Connection } from "../../storage/log/connection.ts";
import { copy } from "../../storage/log/copy/copy.ts";
import type { CopyOptions } from "../../storage/log/copy/types.ts";
import { type PruneOptions, prune } from "../../storage/log/fleet/prune.ts";
import { type ListedWorkspace, listWorkspaces } from "../../storage/log/fleet/survey.ts";
import type { MountConfig } from "../types.ts";
import type { ManagerResources } from "./manager-resources.ts";
import { type MountRequest, mountRequest, settingsOf } from "./mount-config.ts";

// A manager's calls that work on a store and mount nothing.

const COPY_OPTIONS = optionsOf({ signal: abortSignal, onProgress: aFunction });

export async function* listAt(resources: ManagerResources, place: MountConfig): AsyncGenerator<ListedWorkspace> {
  const connection = await connect(resources, await mountRequest(place));
  try {
    yield* listWorkspaces(connection.store);
  } finally {
    connection.close();
  }
}

export async function pruneAt(resources: ManagerResources, place: MountConfig, options: PruneOptions): Promise<void> {
  const connection = await connect(resources, await mountRequest(place));
  // What is about to be deleted should not push anything out of the cache.
  const store = connection.store.uncached();
  await prune({ ...connection, store }, options, async ({ scopePrefix }) => {
    await connection.store.cache.drop(scopePrefix);
    await resources.checkoutRoot.destroy(scopePrefix);
  }).finally(connection.close);
}

export async function copyBetween(
  resources: ManagerResources,
  from: MountConfig,
  to: MountConfig,
  options: CopyOptions,
): ReturnType<typeof copy> {
  const [source, target] = [await mountRequest(from), await mountRequest(to)];
  check<unknown>(COPY_OPTIONS, options, "the options of copy");
  if (source.at !== undefined) {
    throw new FsError("EINVAL", "a copy is of the whole workspace, and takes no 'at'", {
      cure: "fork or export the past",
    });
  }
  if (target.readonly) throw new FsError("EROFS", "a read-only configuration cannot be the target of a copy");
  if (source.place === target.place)
    throw new FsError("EINVAL", "the source and the target of a copy are the same place");
  const reading = await connect(resources, source);
  try {
    const writing = await connect(resources, target);
    const place = {
      connection: { ...writing, store: writing.store.uncached() },
      // Only a bucket has keys.
      policy: target.store.bucket === undefined ? { ...target.policy, kmsKeyId: null } : target.policy,
    };
    return await copy(reading.store.uncached(), place, options).finally(writing.close);
  } finally {
    reading.close();
  }
}

function connect(resources: ManagerResources, request: MountRequest): Promise<Connection> {
  const settings = settingsOf(request);
  return resources.connect(request, () => settings);
}

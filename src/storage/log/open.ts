import { logCaught } from "../../debug.ts";
import { damaged, FsError } from "../../errors.ts";
import { pages } from "../store/list-all.ts";
import type { Connection } from "./connection.ts";
import { prepareOrigin, withdrawUnused } from "./fork.ts";
import { firstHead, type Head, readHead, swapHead } from "./format/head.ts";
import { COPY_NOTE } from "./format/names.ts";
import type { WorkspaceStore } from "./workspace-store.ts";

export function noWorkspace(store: WorkspaceStore): FsError {
  const cure = "check the prefix, or mount it read-write";
  return new FsError("ENODEV", `there is no workspace at ${store.description}`, { cure });
}

/** The head, or `undefined` where no workspace has ever been. With `likelyNew`, both questions are asked at once. */
export async function findHead(store: WorkspaceStore, likelyNew = false): Promise<Head | undefined> {
  const early = likelyNew ? hasRemains(store) : undefined;
  early?.catch(logCaught);
  const head = await readHead(store);
  if (head || !(await (early ?? hasRemains(store)))) return head;
  // Either somebody has just created it, or this is rule 11: never take a workspace that lost its head for a new one.
  const created = await readHead(store);
  if (created) return created;
  if (await store.objects.get(store.root + COPY_NOTE)) {
    throw new FsError("EBADMSG", `the copy to ${store.description} is unfinished`, {
      cure: "run it again, which resumes",
    });
  }
  throw damaged(`${store.root}head`, "is missing, although the workspace has other objects");
}

/** Returns the head that stands afterwards, which is another's if that one came first. */
export async function createHead(connection: Connection): Promise<Head> {
  const { store } = connection;
  const origin = await prepareOrigin(connection);
  const { head } = await swapHead(store, undefined, firstHead(store.runtime.id(), 0, origin));
  await withdrawUnused(store, origin.fork, head);
  return head;
}

async function hasRemains(store: WorkspaceStore): Promise<boolean> {
  for await (const { objects } of pages(store.objects, store.root)) {
    if (objects.some(({ key }) => /^(log|data|checkpoints)\//.test(key.slice(store.root.length)))) return true;
  }
  return false;
}

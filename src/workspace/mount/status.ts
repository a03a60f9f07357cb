import type { HeadContent } from "../../storage/log/format/head.ts";
import { listAll } from "../../storage/store/list-all.ts";
import { call, type HandleBackend } from "./backend.ts";
import type { CallContext } from "./call-context.ts";

export interface Status {
  revision: number;
  files: number;
  /** The size of the files. */
  bytes: number;
  /** What the workspace takes up in the store, history included. */
  storedBytes: number;
  storedObjects: number;
  snapshots: number;
  /** Absent once it is released or has lapsed. */
  lease?: { holder: string; expiresInMs: number };
  forkOf?: { prefix: string; snapshot: string };
  /** The latest failure in the background whose task has not succeeded since. */
  lastFailure?: { task: string; time: Date; code: string; message: string };
}

export function workspaceStatus(backend: HandleBackend): Promise<Status> {
  return call(backend, status);
}

async function status(context: CallContext): Promise<Status> {
  const { log } = context;
  const [{ objects }] = await Promise.all([listAll(log.store.objects, log.store.root), log.catchUp()]);
  return context.read((view) => {
    const present = log.present;
    const { head, position } = present;
    const left = log.leaseLeftMs;
    const holder = (head.tenure === position.tenure ? head.writer : undefined) ?? "a writer that is still mounting";
    const parent = head.fork?.ancestors.at(-1);
    return {
      revision: view.position.revision,
      files: view.namespace.tree.totals.files,
      bytes: view.namespace.tree.totals.bytes,
      storedBytes: objects.reduce((bytes, { size }) => bytes + size, 0),
      storedObjects: objects.length,
      snapshots: present.snapshots().length,
      lease: left > 0 ? { holder, expiresInMs: Math.ceil(left) } : undefined,
      forkOf: head.fork && parent && { prefix: parent.prefix, snapshot: head.fork.snapshot },
      lastFailure: lastFailure(head),
    };
  });
}

function lastFailure({ failures = {} }: HeadContent): Status["lastFailure"] {
  const [latest] = Object.entries(failures).sort(([, a], [, b]) => b.time - a.time);
  if (!latest) return undefined;
  const [task, { time, code, message }] = latest;
  return { task, time: new Date(time), code, message };
}

import { FsError } from "../../errors.ts";
import { noSuchSnapshot } from "../../storage/log/replay/revisions.ts";
import { call, type HandleBackend } from "../mount/backend.ts";
import type { Revision } from "../types.ts";

export function ancestor(backend: HandleBackend, start: Revision, steps: number): Promise<number> {
  return call(backend, ({ log }) => {
    const { present, store } = log;
    const { horizon, revision: newest } = present.position;
    const from = typeof start === "number" ? start : present.snapshot(start)?.revision;
    if (from === undefined) throw noSuchSnapshot(store, start as string);
    const kept = `history runs from ${horizon} to ${newest}`;
    if (steps === 0 && present.snapshots().some(({ revision }) => revision === from)) return from;
    if (!present.retains(from)) {
      const fault = from < horizon ? "has been collected" : "is unknown";
      throw new FsError("EINVAL", `revision ${from} of ${store.description} ${fault}; its ${kept}`);
    }
    const earlier = present.commits(from, Math.min(steps, from)).map(({ revision }) => revision);
    const line = [from, ...earlier, ...(horizon < (earlier.at(-1) ?? from) ? [horizon] : [])];
    const found = line[steps];
    if (found !== undefined) return found;
    throw new FsError("EINVAL", `there is no revision ${steps} before revision ${from}; ${kept}`);
  });
}

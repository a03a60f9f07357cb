import { FsError } from "../../errors.ts";
import { noSuchSnapshot } from "../../log/replay/revisions.ts";
import { backendKey, call, type Handle } from "../backend.ts";
import type { Revision } from "../types.ts";

/** The number of the revision that lies `steps` commits before `start`. Reads nothing from the store. */
export function ancestor(fs: Handle, start: Revision, steps: number): Promise<number> {
  return call(fs[backendKey](), ({ log }) => {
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

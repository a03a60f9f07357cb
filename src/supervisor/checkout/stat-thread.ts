import { parentPort } from "node:worker_threads";
import { hasStamp } from "./quick-check.ts";

interface Batch {
  root: string;
  /** Joined by NUL characters. */
  paths: string;
  /** Five fields for each path. */
  stamps: BigInt64Array;
}

/** A thread of stat-threads.ts. It answers each batch with the indexes of the paths whose status is not their stamp. */
export function serveStats(): void {
  parentPort?.on("message", ({ root, paths, stamps }: Batch) => {
    const differing: number[] = [];
    for (const [index, path] of paths.split("\0").entries()) {
      const field = (at: number): bigint => stamps[5 * index + at] as bigint;
      const stamp = {
        ino: BigInt.asUintN(64, field(0)),
        ctimeNs: field(1),
        mtimeNs: field(2),
        size: Number(field(3)),
        mode: Number(field(4)),
      };
      if (!hasStamp(root, { path, stamp })) differing.push(index);
    }
    parentPort?.postMessage(differing);
  });
}

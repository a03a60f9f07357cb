import pLimit from "p-limit";
import { StaleReference } from "../../../errors.ts";
import type { Namespace } from "../../namespace/namespace.ts";
import { bareEtag } from "../../store/conditions.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import type { Findings } from "./findings.ts";

const PARALLEL_OBJECTS = 32;

/** Asks for the first byte of each object that a file refers to. */
export async function checkReferences(
  { objects }: WorkspaceStore,
  { references, tree }: Namespace,
  findings: Findings,
): Promise<void> {
  const stale = new Map<number, string>();
  await pLimit(PARALLEL_OBJECTS).map(references.live(), async ({ chunk, key, etag }) => {
    const object = await objects.get(key, { range: { start: 0, end: 0 }, ifMatch: etag });
    if (!object || bareEtag(object.etag) !== bareEtag(etag)) stale.set(chunk, key);
  });
  for (const [path, inode] of stale.size > 0 ? tree.walk("/") : []) {
    const key = inode.type === "file" ? stale.get(tree.extents(inode)[0]?.[0] ?? 0) : undefined;
    if (key !== undefined) findings.add(`${new StaleReference(key).reason}; it affects '${path}'`);
  }
}

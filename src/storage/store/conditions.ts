import { FsError } from "../../errors.ts";

/** A put with this `ifMatch` must be refused. */
export const NO_SUCH_ETAG: string = `"${"0".repeat(32)}"`;

export function bareEtag(etag: string): string {
  return etag.replaceAll('"', "");
}

export function ignoresConditions(place: string, condition: "If-Match" | "If-None-Match"): FsError {
  return new FsError(
    "ENOTSUP",
    `the store of ${place} ignores conditional writes (${condition}), so two writers could overwrite each other`,
    { cure: "use a store that supports them, or mount it read-only" },
  );
}

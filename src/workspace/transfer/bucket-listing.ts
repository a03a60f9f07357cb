import { FsError } from "../../errors.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import { listAll } from "../../storage/store/list-all.ts";
import type { ListedObject, ObjectStore } from "../../storage/store/object-store.ts";
import type { BucketPlace } from "../../storage/store/plain-bucket.ts";
import { keysAsTree } from "./bucket-keys.ts";
import type { Excluded } from "./exclude.ts";
import { onlyWorkspaces } from "./failures.ts";
import type { SourceEntry } from "./source.ts";

/** The folders that the keys under a prefix imply, and what `toEntry` makes of each object. */
export async function listBucket(
  { store, bucket, prefix }: BucketPlace & { store: ObjectStore },
  { excluded, signal }: { excluded: Excluded; signal?: AbortSignal | undefined },
  toEntry: (path: string, object: ListedObject) => SourceEntry,
): Promise<SourceEntry[]> {
  const url = `s3://${bucket}/${prefix}`;
  const listed = await listAll(store, prefix, { signal });
  const objects = listed.objects.map((object) => ({
    object,
    size: object.size,
    name: object.key.slice(prefix.length),
  }));
  if (objects.length === 0 && prefix !== "") {
    throw new FsError("ENOENT", `there are no objects under '${url}'`, { path: url });
  }
  const { folders, files } = keysAsTree(objects, excluded, url);
  if (files.length === 0 && objects.some(({ name }) => `/${name}`.endsWith(`/${FOLDER}/head`)))
    throw onlyWorkspaces(url);
  return [
    ...folders.map((path): SourceEntry => ({ type: "directory", path })),
    ...files.map(({ name, object }) => toEntry(name, object)),
  ];
}

export function asReference(path: string, { key, size, etag, modified }: ListedObject): SourceEntry {
  return { type: "reference", path, key, size, etag, mtime: modified };
}

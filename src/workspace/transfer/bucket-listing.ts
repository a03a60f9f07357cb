import { FsError } from "../../errors.ts";
import type { Excluded } from "../../regex/exclude.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import { pages } from "../../storage/store/list-all.ts";
import type { ListedObject, ObjectStore } from "../../storage/store/object-store.ts";
import type { BucketPlace } from "../../storage/store/plain-bucket.ts";
import { KeyTree } from "./bucket-keys.ts";
import { onlyWorkspaces } from "./failures.ts";
import type { SourceEntry } from "./source.ts";

/** The entries of one page. None counts unless the listing then comes to its end. */
export interface EntryPage {
  entries: SourceEntry[];
  more: boolean;
}

/** The folders that the keys under a prefix imply, and what `toEntry` makes of each object. */
export async function* listBucket(
  { store, bucket, prefix }: BucketPlace & { store: ObjectStore },
  { excluded, signal }: { excluded: Excluded; signal?: AbortSignal | undefined },
  toEntry: (path: string, object: ListedObject) => SourceEntry,
): AsyncGenerator<EntryPage> {
  const url = `s3://${bucket}/${prefix}`;
  const tree = new KeyTree(excluded, url);
  let [isFirst, isEmpty, hasWorkspace] = [true, true, false];
  for await (const { objects, more } of pages(store, prefix, { signal })) {
    const keys = objects.map((object) => ({ object, size: object.size, name: object.key.slice(prefix.length) }));
    isEmpty &&= keys.length === 0;
    hasWorkspace ||= keys.some(({ name }) => `/${name}`.endsWith(`/${FOLDER}/head`));
    const { folders, files } = tree.add(keys);
    if (!more) {
      if (isEmpty && prefix !== "") throw new FsError("ENOENT", `there are no objects under '${url}'`, { path: url });
      tree.check();
      if (!tree.hasFiles && hasWorkspace) throw onlyWorkspaces(url);
    }
    const entries = [
      ...(isFirst ? ["", ...folders] : folders).map((path): SourceEntry => ({ type: "directory", path })),
      ...files.map(({ name, object }) => toEntry(name, object)),
    ];
    isFirst = false;
    yield { entries, more };
  }
}

export async function allEntries(listing: AsyncIterable<EntryPage>): Promise<SourceEntry[]> {
  return (await Array.fromAsync(listing)).flatMap(({ entries }) => entries);
}

export function asReference(path: string, { key, size, etag, modified }: ListedObject): SourceEntry {
  return { type: "reference", path, key, size, etag, mtime: modified };
}

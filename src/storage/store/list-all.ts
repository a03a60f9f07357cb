import { FsError } from "../../errors.ts";
import type { ListOptions, ListPage, ObjectStore } from "./object-store.ts";

/** The pages of a listing. One that stands still, goes backwards or goes in a circle is refused. */
export async function* pages(store: ObjectStore, prefix: string, options: ListOptions = {}): AsyncGenerator<ListPage> {
  const cursors = new Set<string>();
  for (let { after } = options; ; ) {
    const page = await store.list(prefix, { ...options, after });
    const last = page.objects.at(-1)?.key ?? "";
    if (page.more && (cursors.has(last) || !follows(last, after ?? ""))) {
      const cure = "it must list after a given key";
      throw new FsError("ENOTSUP", `the store's listing of '${prefix}' does not advance`, { cure });
    }
    yield page;
    if (!page.more) return;
    cursors.add(last);
    after = last;
  }
}

export async function listAll(...listing: Parameters<typeof pages>): Promise<Pick<ListPage, "objects">> {
  return { objects: (await Array.fromAsync(pages(...listing))).flatMap(({ objects }) => objects) };
}

/** In the order of S3, or folder by folder as SeaweedFS lists. */
function follows(key: string, earlier: string): boolean {
  const bytes = (text: string, slash: string): Buffer => Buffer.from(text.replaceAll("/", slash));
  return ["/", "\0"].some((slash) => bytes(key, slash).compare(bytes(earlier, slash)) > 0);
}

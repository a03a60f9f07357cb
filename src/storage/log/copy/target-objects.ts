import { FsError } from "../../../errors.ts";
import { bareEtag } from "../../store/conditions.ts";
import { listAll } from "../../store/list-all.ts";
import type { ListedObject } from "../../store/object-store.ts";
import { seqOfRecord, tenureOfObject } from "../format/names.ts";
import type { WorkspaceStore } from "../workspace-store.ts";

/** The objects at a copy's target, by name. */
export class TargetObjects {
  readonly #store: WorkspaceStore;
  readonly #checkOwned: () => Promise<void>;
  readonly #present = new Map<string, Pick<ListedObject, "size" | "etag">>();

  /** `checkOwned` is called before an object is replaced. */
  constructor(store: WorkspaceStore, checkOwned: () => Promise<void>) {
    this.#store = store;
    this.#checkOwned = checkOwned;
  }

  async list(): Promise<void> {
    const { objects, root } = this.#store;
    for (const { key, size, etag } of (await listAll(objects, root)).objects) {
      this.#present.set(key.slice(root.length), { size, etag });
    }
  }

  seen(name: string): Pick<ListedObject, "size" | "etag"> | undefined {
    return this.#present.get(name);
  }

  /** Whether the object is here already, by an ETag that is a hash of its content. */
  has(name: string, { size, etag }: ListedObject): boolean {
    const here = this.#present.get(name);
    return here?.size === size && bareEtag(here.etag) === bareEtag(etag) && /^[0-9a-f]{32}$/.test(bareEtag(etag));
  }

  /** The keys of the workspace's objects that are not among `kept`. */
  strays(kept: Set<string>): string[] {
    const names = [...this.#present.keys()].filter((name) => isOwnObject(name) && !kept.has(name));
    return names.map((name) => this.#store.root + name);
  }

  /** What an earlier run left under that name is kept only if it has these very bytes. */
  async put(name: string, body: Uint8Array): Promise<void> {
    const { objects, root } = this.#store;
    let result = this.#present.has(name) ? undefined : await objects.put(root + name, body, { ifAbsent: true });
    while (!result?.stored) {
      const here = await objects.get(root + name);
      if (here && Buffer.compare(here.body, body) === 0) {
        result = { stored: true, etag: here.etag };
      } else if (result && here && this.#present.get(name)?.etag === here.etag) {
        throw new FsError("ENOTSUP", `the store refuses to replace '${root + name}' with the ETag that it gave itself`);
      } else {
        await this.#checkOwned();
        if (here) this.#present.set(name, { size: here.body.length, etag: here.etag });
        else if (result) throw new FsError("EIO", `the store refuses to create '${root + name}' and does not have it`);
        result = await objects.put(root + name, body, here ? { ifMatch: here.etag } : { ifAbsent: true });
      }
    }
    this.#present.set(name, { size: body.length, etag: result.etag });
  }
}

export function isOwnObject(name: string): boolean {
  return (seqOfRecord(name) ?? tenureOfObject(name)) !== undefined;
}

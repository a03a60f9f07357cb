import { logging } from "../../debug.ts";
import { USE_TRACE } from "./format/names.ts";
import type { WorkspaceStore } from "./workspace-store.ts";

const DAY_MS = 24 * 60 * 60 * 1000;
const RETRY_MS = 60_000;

async function putTrace(store: WorkspaceStore, kmsKeyId: string | undefined): Promise<void> {
  await store.objects.put(store.root + USE_TRACE, Buffer.from(`${store.runtime.id()}\n`), { kmsKeyId });
}

/**
 * Makes `wanted` the key of the store's puts. One that is not `stored` yet is tried first, on an object that does no harm,
 * so that a workspace never remembers a key under which nobody can write.
 */
export async function useKey(
  store: WorkspaceStore,
  stored: string | undefined,
  wanted: string | undefined,
): Promise<void> {
  if (wanted !== undefined && wanted !== stored) await putTrace(store, wanted);
  store.kmsKeyId = wanted;
}

interface Used {
  /** When the last record that counts as use was written, on our clock. Undefined if there is none. */
  lastWrite(): number | undefined;
  kmsKeyId(): string | undefined;
}

/** Lets a prune see that a mount reads: it puts one small object once the last use is a day old. It takes no lease. */
export class UseTrace {
  readonly #store: WorkspaceStore;
  readonly #used: Used;
  #dueAt: number;
  #running: Promise<void> | undefined;

  constructor(store: WorkspaceStore, used: Used, isNew: boolean) {
    this.#store = store;
    this.#used = used;
    this.#dueAt = isNew ? store.runtime.now() + DAY_MS : Number.NEGATIVE_INFINITY;
  }

  /** Returns at once. */
  note(): void {
    const { runtime, background } = this.#store;
    const now = runtime.now();
    if (now < this.#dueAt || this.#running) return;
    const lastWrite = this.#used.lastWrite();
    this.#dueAt = (lastWrite ?? Number.NEGATIVE_INFINITY) + DAY_MS;
    if (now < this.#dueAt) return;
    this.#dueAt = now + RETRY_MS;
    this.#running = this.#refresh(lastWrite === undefined)
      .then(
        () => background.succeeded("trace"),
        logging((error) => background.failed("trace", error)),
      )
      .finally(() => {
        this.#running = undefined;
      });
  }

  /** Never rejects. */
  async settled(): Promise<void> {
    await this.#running;
  }

  /** Until a workspace has a record, its head tells when it was made. */
  async #refresh(headCounts: boolean): Promise<void> {
    const { objects, root, runtime } = this.#store;
    const found = await Promise.all(
      [USE_TRACE, ...(headCounts ? ["head"] : [])].map((name) => objects.get(root + name)),
    );
    const ageMs = Math.min(...found.map((one) => (one ? one.now.getTime() - one.modified.getTime() : Infinity)));
    if (ageMs >= DAY_MS) await putTrace(this.#store, this.#used.kmsKeyId());
    this.#dueAt = runtime.now() + DAY_MS - (ageMs >= DAY_MS ? 0 : Math.max(0, ageMs));
  }
}

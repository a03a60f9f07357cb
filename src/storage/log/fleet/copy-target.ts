import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { bareEtag } from "../../store/conditions.ts";
import { listAll, pages } from "../../store/list-all.ts";
import type { ListedObject } from "../../store/object-store.ts";
import { type Head, type HeadContent, readHead, swapHead } from "../format/head.ts";
import { COPY_NOTE, recordName, seqOfRecord, tenureOfObject } from "../format/names.ts";
import { Follower } from "../replay/follower.ts";
import type { WorkspaceStore } from "../workspace-store.ts";

/** What stands at `COPY_NOTE` while a copy is unfinished. */
interface Note {
  /** The ids of the source, of the copy, and of the destroyed workspace whose place it takes. */
  source: string;
  workspace: string;
  replaces?: string;
  /** The next slot of the log that was here. */
  slot: number;
  fences: number[];
  /** The source's, once all objects are there. */
  revision?: number;
}

const PLACEHOLDER = Buffer.from("A copy is being made here.\n");
const KEYS_PER_DELETE = 1000;

/**
 * The place that a copy goes to (rule 17). A note says whose copy it is, a placeholder in the log's next slot keeps
 * writers out, and the head comes last. A later run takes the note over, and the earlier one then fails.
 */
export class CopyTarget {
  readonly store: WorkspaceStore;
  readonly #note: Note;
  #noteEtag: string | undefined;
  /** By name, what is known to be here. */
  readonly #present = new Map<string, Pick<ListedObject, "size" | "etag">>();
  /** The bytes for the placeholder's slot. */
  #heldBack: Uint8Array | undefined;

  private constructor(store: WorkspaceStore, note: Note, noteEtag: string | undefined) {
    this.store = store;
    this.#note = note;
    this.#noteEtag = noteEtag;
  }

  /** Gives `undefined` if the copy of `source` was complete but for its note. A refusal writes nothing. */
  static async take(
    store: WorkspaceStore,
    source: { workspace: string; revision: number },
  ): Promise<CopyTarget | undefined> {
    const [head, stored] = await Promise.all([readHead(store), store.objects.get(store.root + COPY_NOTE)]);
    const found = stored && parseNote(stored.body);
    if (found?.source === source.workspace && found.workspace === head?.workspace) {
      if (found.revision !== source.revision) throw notEmpty(store, `a copy as of revision ${found.revision}`);
      await tidy(store, found);
      return undefined;
    }
    const isResumed = found !== undefined && (await mayBeReplaced(store, head, found));
    if (isResumed && found.source !== source.workspace) {
      throw notEmpty(store, "an unfinished copy of another workspace", "finish that one");
    }
    const note = isResumed
      ? found
      : { source: source.workspace, workspace: store.runtime.id(), ...(await vacancy(store, head)) };
    const target = new CopyTarget(store, note, stored?.etag);
    await target.#writeNote();
    await target.#lock();
    for (const { key, size, etag } of (await listAll(store.objects, store.root)).objects) {
      target.#present.set(key.slice(store.root.length), { size, etag });
    }
    return target;
  }

  /** The copy's log must reach this far, so that no writer of a destroyed workspace finds its next slot free. */
  get slot(): number {
    return this.#note.slot;
  }

  /** Whether the object is here already, by an ETag that is a hash of its content. */
  has(name: string, { size, etag }: ListedObject): boolean {
    const here = name === recordName(this.slot) ? undefined : this.#present.get(name);
    return here?.size === size && bareEtag(here.etag) === bareEtag(etag) && /^[0-9a-f]{32}$/.test(bareEtag(etag));
  }

  /** What an earlier run left under that name is kept only if it has these very bytes. */
  async put(name: string, body: Uint8Array): Promise<void> {
    if (name === recordName(this.slot)) this.#heldBack = body;
    else await this.#put(name, body);
  }

  async checkOwned(): Promise<void> {
    const [head, note] = await Promise.all([readHead(this.store), this.store.objects.get(this.store.root + COPY_NOTE)]);
    if (note?.etag !== this.#noteEtag || !(await mayBeReplaced(this.store, head, this.#note))) throw this.#overtaken();
  }

  /** Makes the objects `names`, which have all been put, a workspace. */
  async finish(content: HeadContent, names: Set<string>, revision: number): Promise<void> {
    const { store } = this;
    const { workspace, fences, slot } = this.#note;
    const head = await readHead(store);
    if (!(await mayBeReplaced(store, head, this.#note))) throw this.#overtaken();
    this.#note.revision = revision;
    await this.#writeNote();

    const kept = new Set([...names, ...fences.map(recordName), recordName(slot)]);
    const strays = [...this.#present.keys()].filter((name) => isOwnObject(name) && !kept.has(name));
    for (let start = 0; start < strays.length; start += KEYS_PER_DELETE) {
      await store.objects.delete(strays.slice(start, start + KEYS_PER_DELETE).map((name) => store.root + name));
    }
    if (this.#heldBack && names.has(recordName(slot))) await this.#put(recordName(slot), this.#heldBack);

    // A fenced writer deletes its last record if it finds its workspace destroyed, unless that is a fence too.
    const spared = fences.flatMap((fence) => (fence > 1 ? [fence - 1, fence] : [fence]));
    const swap = await swapHead(store, head, { ...content, workspace, fences: spared, unmark: head?.unmark ?? [] });
    if (swap.head.workspace !== workspace) throw this.#overtaken();
    await tidy(store, this.#note);
  }

  async #put(name: string, body: Uint8Array): Promise<void> {
    const { objects, root } = this.store;
    let result = this.#present.has(name) ? undefined : await objects.put(root + name, body, { ifAbsent: true });
    while (!result?.stored) {
      const here = await objects.get(root + name);
      if (here && Buffer.compare(here.body, body) === 0) {
        result = { stored: true, etag: here.etag };
      } else if (result && here && this.#present.get(name)?.etag === here.etag) {
        throw new FsError("ENOTSUP", `the store refuses to replace '${root + name}' with the ETag that it gave itself`);
      } else {
        await this.checkOwned();
        if (here) this.#present.set(name, { size: here.body.length, etag: here.etag });
        else if (result) throw new FsError("EIO", `the store refuses to create '${root + name}' and does not have it`);
        result = await objects.put(root + name, body, here ? { ifMatch: here.etag } : { ifAbsent: true });
      }
    }
    this.#present.set(name, { size: body.length, etag: result.etag });
  }

  async #writeNote(): Promise<void> {
    const { objects, root, runtime } = this.store;
    const body = Buffer.from(JSON.stringify({ ...this.#note, nonce: runtime.id() }));
    const condition = this.#noteEtag ? { ifMatch: this.#noteEtag } : { ifAbsent: true };
    const result = await objects.put(root + COPY_NOTE, body, condition);
    const here = result.stored ? { body, etag: result.etag } : await objects.get(root + COPY_NOTE);
    if (!here || !body.equals(here.body)) throw this.#overtaken();
    this.#noteEtag = here.etag;
  }

  /** Rule 1. An earlier run that got as far as its `revision` may have filled the slot with the real record. */
  async #lock(): Promise<void> {
    const { objects, root } = this.store;
    const key = root + recordName(this.slot);
    if (this.#note.revision !== undefined || (await objects.put(key, PLACEHOLDER, { ifAbsent: true })).stored) return;
    if (await isLocked(this.store, this.#note)) return;
    await objects.delete([root + COPY_NOTE]);
    throw notEmpty(this.store, "a workspace that has just been created");
  }

  #overtaken(): FsError {
    return new FsError("ESTALE", `another copy or writer has taken over ${this.store.description}`);
  }
}

/** Whether `head` is what the note's copy found there, or that of a mount which raced it and could never claim. */
async function mayBeReplaced(store: WorkspaceStore, head: Head | undefined, note: Note): Promise<boolean> {
  if (head?.workspace === note.replaces) return true;
  return head !== undefined && head.workspace !== note.workspace && head.tenure === 0 && isLocked(store, note);
}

/** A placeholder that still stands lies below `floor`, where the log has no use for its slot. */
async function tidy(store: WorkspaceStore, note: Note): Promise<void> {
  if (await isLocked(store, note)) await store.objects.delete([store.root + recordName(note.slot)]);
  await store.objects.delete([store.root + COPY_NOTE]);
}

async function isLocked(store: WorkspaceStore, { slot }: Note): Promise<boolean> {
  const object = await store.objects.get(store.root + recordName(slot));
  return object !== undefined && PLACEHOLDER.equals(object.body);
}

/** Throws unless nothing is there, or only what a finished `destroy` leaves. */
async function vacancy(
  store: WorkspaceStore,
  head: Head | undefined,
): Promise<Pick<Note, "replaces" | "slot" | "fences">> {
  if (!head) {
    for await (const { objects } of pages(store.objects, store.root)) {
      const found = objects.find(({ key }) => isOwnObject(key.slice(store.root.length)));
      if (found) throw notEmpty(store, `objects of a workspace without a head, such as '${found.key}'`, "delete those");
    }
    return { slot: 1, fences: [] };
  }
  if (!head.destroyed) throw notEmpty(store, "a workspace");
  const { replica } = await Follower.open(store, head);
  try {
    const { destroyed, last, seq } = replica.position;
    if (!destroyed) throw notEmpty(store, "a workspace");
    if (last !== "release") throw notEmpty(store, "a workspace that is being destroyed", "run destroy again");
    return { replaces: replica.head.workspace, slot: seq + 1, fences: replica.fences() };
  } finally {
    replica.release();
  }
}

function isOwnObject(name: string): boolean {
  return (seqOfRecord(name) ?? tenureOfObject(name)) !== undefined;
}

function parseNote(body: Uint8Array): Note | undefined {
  try {
    const note: Note = JSON.parse(new TextDecoder().decode(body));
    return /^[0-9a-f]{32}$/.test(note.workspace) && [note.slot, ...note.fences].every(Number.isSafeInteger)
      ? note
      : undefined;
  } catch (error) {
    logCaught(error);
    return undefined;
  }
}

function notEmpty(store: WorkspaceStore, what: string, remedy = "destroy that first"): FsError {
  const cure = `copy to another place, or ${remedy}`;
  return new FsError("EEXIST", `${store.description} is not empty: it already holds ${what}`, { cure });
}

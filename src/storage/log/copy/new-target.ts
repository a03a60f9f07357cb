import { logCaught } from "../../../debug.ts";
import { pages } from "../../store/list-all.ts";
import type { StoredObject } from "../../store/object-store.ts";
import { type Head, type HeadContent, readHead, swapHead } from "../format/head.ts";
import { COPY_NOTE, recordName } from "../format/names.ts";
import { deleteAll } from "../maintenance/sweep.ts";
import { Follower } from "../replay/follower.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { isOwnObject, TargetObjects } from "./target-objects.ts";
import { notEmpty, overtaken, type Target, withPredecessors } from "./types.ts";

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
  /** Once nothing else is left to do. Its run may put it at any moment, so a later one does the same. */
  head?: HeadContent;
}

const PLACEHOLDER = Buffer.from("A copy is being made here.\n");

/**
 * An empty place that a copy goes to. A note says whose copy it is, a placeholder in the log's next slot keeps
 * writers out, and the head comes last. A later run takes the note over, and the earlier one then fails.
 */
export class NewTarget implements Target {
  readonly store: WorkspaceStore;
  readonly objects: TargetObjects;
  readonly #note: Note;
  #noteEtag: string | undefined;
  /** The bytes for the placeholder's slot. */
  #heldBack: Uint8Array | undefined;

  private constructor(store: WorkspaceStore, note: Note, noteEtag: string | undefined) {
    this.store = store;
    this.objects = new TargetObjects(store, () => this.checkOwned());
    this.#note = note;
    this.#noteEtag = noteEtag;
  }

  /** `stored` is the note that is there. A refusal writes nothing. */
  static async take(
    store: WorkspaceStore,
    source: string,
    head: Head | undefined,
    stored: StoredObject | undefined,
  ): Promise<NewTarget> {
    const found = stored && parseNote(stored.body);
    const isResumed = found !== undefined && (await mayBeReplaced(store, head, found));
    if (isResumed && found.source !== source) {
      throw notEmpty(store, "an unfinished copy of another workspace", "finish that one");
    }
    const note = isResumed ? found : { source, workspace: store.runtime.id(), ...(await vacancy(store, head, stored)) };
    const target = new NewTarget(store, note, stored?.etag);
    await target.#writeNote();
    await target.#holdSlot();
    await target.objects.list();
    return target;
  }

  async lock(): Promise<number> {
    return this.#note.slot;
  }

  async put(name: string, body: Uint8Array): Promise<void> {
    if (name === recordName(this.#note.slot)) this.#heldBack = body;
    else await this.objects.put(name, body);
  }

  async checkOwned(): Promise<void> {
    const [head, note] = await Promise.all([readHead(this.store), this.store.objects.get(this.store.root + COPY_NOTE)]);
    if (note?.etag !== this.#noteEtag || !(await mayBeReplaced(this.store, head, this.#note)))
      throw overtaken(this.store);
  }

  async finish(content: HeadContent, names: Set<string>, revision: number): Promise<void> {
    const { store } = this;
    const { workspace, fences, slot } = this.#note;
    const head = await readHead(store);
    if (!(await mayBeReplaced(store, head, this.#note))) throw overtaken(this.store);
    this.#note.revision = revision;
    await this.#writeNote();

    await deleteAll(store, this.objects.strays(new Set([...names, ...fences.map(recordName), recordName(slot)])));
    if (this.#heldBack && names.has(recordName(slot))) await this.objects.put(recordName(slot), this.#heldBack);

    const kept = { workspace, fences: withPredecessors(fences), unmark: head?.unmark ?? [] };
    this.#note.head = { ...content, ...kept, filled: kept.fences };
    await this.#writeNote();
    await putHead(store, head, this.#note.head);
    await tidy(store, this.#note);
  }

  async #writeNote(): Promise<void> {
    const { objects, root, runtime } = this.store;
    const body = Buffer.from(JSON.stringify({ ...this.#note, nonce: runtime.id() }));
    const condition = this.#noteEtag ? { ifMatch: this.#noteEtag } : { ifAbsent: true };
    const result = await objects.put(root + COPY_NOTE, body, condition);
    const here = result.stored ? { body, etag: result.etag } : await objects.get(root + COPY_NOTE);
    if (!here || !body.equals(here.body)) throw overtaken(this.store);
    this.#noteEtag = here.etag;
  }

  /** Rule 1. An earlier run that got as far as its `revision` may have filled the slot with the real record. */
  async #holdSlot(): Promise<void> {
    const { objects, root } = this.store;
    const key = root + recordName(this.#note.slot);
    if (this.#note.revision !== undefined || (await objects.put(key, PLACEHOLDER, { ifAbsent: true })).stored) return;
    if (await isLocked(this.store, this.#note)) return;
    await objects.delete([root + COPY_NOTE]);
    throw notEmpty(this.store, "a workspace that has just been created");
  }
}

/** Whether `head` is what the note's copy found there, or that of a mount which raced it and could never claim. */
async function mayBeReplaced(store: WorkspaceStore, head: Head | undefined, note: Note): Promise<boolean> {
  if (head?.workspace === note.replaces) return true;
  return head !== undefined && head.workspace !== note.workspace && head.tenure === 0 && isLocked(store, note);
}

/** The head of a copy of `source` that lacks nothing else. */
export async function pendingHead(
  store: WorkspaceStore,
  source: string,
  head: Head | undefined,
  stored: StoredObject | undefined,
): Promise<HeadContent | undefined> {
  const note = stored && parseNote(stored.body);
  return note?.head && note.source === source && (await mayBeReplaced(store, head, note)) ? note.head : undefined;
}

export async function putHead(store: WorkspaceStore, expected: Head | undefined, content: HeadContent): Promise<Head> {
  const { head } = await swapHead(store, expected, content);
  if (head.workspace !== content.workspace) throw overtaken(store);
  return head;
}

/** Removes the note of a copy that was complete but for that. */
export async function tidyFinished(store: WorkspaceStore, head: Head, stored: StoredObject | undefined): Promise<void> {
  const note = stored && parseNote(stored.body);
  if (note?.workspace === head.workspace) await tidy(store, note);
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
  note: StoredObject | undefined,
): Promise<Pick<Note, "replaces" | "slot" | "fences">> {
  if (!head) {
    for await (const { objects } of pages(store.objects, store.root)) {
      const found = objects.find(({ key }) => isOwnObject(key.slice(store.root.length)));
      if (!found) continue;
      // In this order, since a copy removes its note only when its head stands.
      const noteNow = await store.objects.get(store.root + COPY_NOTE);
      if (noteNow?.etag !== note?.etag || (await readHead(store))) throw overtaken(store);
      throw notEmpty(store, `objects of a workspace without a head, such as '${found.key}'`, "delete those");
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

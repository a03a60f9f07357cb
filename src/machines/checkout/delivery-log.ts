import { appendFileSync, existsSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { quietly } from "../../debug.ts";
import { Pacer } from "../../pacer.ts";
import { unnamed } from "../../supervisor/protocol/checkout/manifest.ts";
import type { StepRecord } from "../../supervisor/protocol/checkout/messages.ts";
import type { Step } from "./compare.ts";
import { toRecord } from "./delivery.ts";

const NOTES_PER_LINE = 500;

/** A step that is about to be sent; a path at which a scan has found programs' work; or null, for a save of the manifest. */
type Note = StepRecord | string | null;

/**
 * What has been sent to a checkout that may hold programs' work, since its manifest was last saved on confirmed writes.
 * Without it, the next server would take what arrived before a crash for their work.
 */
export class DeliveryLog {
  readonly #path: string;
  #exists: boolean;

  constructor(path: string) {
    this.#path = path;
    this.#exists = existsSync(path);
  }

  /** Before they are sent. Their chunks are left unnamed, since the writes may be unconfirmed. */
  add(steps: Step[]): Promise<void> {
    return this.#append(steps, (step) => withoutChunks(toRecord(step)));
  }

  /** Programs have changed these since. */
  async forget(paths: string[]): Promise<void> {
    if (this.#exists) await this.#append(paths, (path) => path);
  }

  /** The next server drops those rows of an unconfirmed manifest that the workspace does not have, and so still needs this. */
  async noteSave(isConfirmed: boolean): Promise<void> {
    if (!this.#exists) return;
    if (!isConfirmed) return this.#append([null], () => null);
    rmSync(this.#path, { force: true });
    this.#exists = false;
  }

  /** What may be on disk: at each path, the last step before the manifest's last save, and all since. */
  async read(): Promise<StepRecord[]> {
    const lines = this.#exists ? (await readFile(this.#path, "utf8")).split("\n") : [];
    const notes = lines.flatMap((line): Note[] => (line && quietly(() => JSON.parse(line))) || []);
    const lastSave = notes.lastIndexOf(null);
    const byPath = new Map<string, StepRecord[]>();
    for (const [index, note] of notes.entries()) {
      if (typeof note === "string") byPath.delete(note);
      else if (note && index > lastSave && byPath.has(note.path)) byPath.get(note.path)?.push(note);
      else if (note) byPath.set(note.path, [note]);
    }
    return [...byPath.values()].flat();
  }

  async #append<T>(items: T[], toNote: (item: T) => Note): Promise<void> {
    const pacer = new Pacer();
    for (let at = 0; at < items.length; at += NOTES_PER_LINE) {
      const notes = items.slice(at, at + NOTES_PER_LINE).map(toNote);
      // The break comes first, so that a line which a crash has cut short spoils no other.
      appendFileSync(this.#path, `\n${JSON.stringify(notes)}`, { mode: 0o600 });
      this.#exists = true;
      if (pacer.isDue) await pacer.pause();
    }
  }
}

function withoutChunks({ stored, ...step }: StepRecord): StepRecord {
  return { ...step, stored: stored && { ...stored, extents: unnamed(stored.extents) } };
}

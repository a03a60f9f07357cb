import { createHash } from "node:crypto";
import { existsSync, mkdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { journalFolders } from "../../host/home-records.ts";
import { ENDED_KEPT } from "../../provider/process-outcome.ts";
import { JournalEntry, type ProcessRecord } from "./entry.ts";

export interface Listed {
  entry: JournalEntry;
  record: ProcessRecord;
}

export function findInJournals(homes: string[], id: string): Listed[] {
  return homes.flatMap((home) => new Journal(home).find(id) ?? []);
}

/** The spawned processes of one checkout. Anyone may read it; only the holder of the checkout's lock changes it. */
export class Journal {
  readonly #folder: string;

  constructor(home: string) {
    this.#folder = join(home, "journal");
  }

  get exists(): boolean {
    return existsSync(this.#folder);
  }

  /** An id is only ever hashed, so none leads anywhere else. */
  entry(id: string): JournalEntry {
    return new JournalEntry(join(this.#folder, createHash("sha256").update(id).digest("hex")));
  }

  find(id: string): Listed | undefined {
    const entry = this.entry(id);
    const record = entry.read("process");
    return record?.id === id ? { entry, record } : undefined;
  }

  /** Those that have started, oldest first. */
  list(): Listed[] {
    const listed = this.#entries().flatMap((entry) => {
      const record = entry.read("process");
      return record ? [{ entry, record }] : [];
    });
    return listed.sort((a, b) => a.record.startedAt - b.record.startedAt);
  }

  /** Those whose work may be nowhere but in the checkout. */
  uncommitted(): Listed[] {
    return this.list().filter(({ entry }) => !entry.has("result"));
  }

  add(record: ProcessRecord): JournalEntry {
    const entry = this.entry(record.id);
    mkdirSync(entry.folder, { recursive: true, mode: 0o700 });
    entry.write("process", record);
    return entry;
  }

  /** Removes the oldest ended processes, and what a crash has left of any that was being added. */
  async prune(kept: number = ENDED_KEPT): Promise<void> {
    const ended = this.list().flatMap(({ entry }) => (entry.has("result") ? [entry] : []));
    const unstarted = this.#entries().filter((entry) => !entry.has("process"));
    for (const { folder, files } of [...ended.slice(0, Math.max(0, ended.length - kept)), ...unstarted]) {
      await files?.remove();
      await rm(join(folder, "process.json"), { force: true });
      await rm(folder, { recursive: true, force: true });
    }
  }

  #entries(): JournalEntry[] {
    return journalFolders(dirname(this.#folder)).map((folder) => new JournalEntry(folder));
  }
}

import { createHash } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { quietly } from "../../debug.ts";
import { ENDED_KEPT } from "../../provider/process-outcome.ts";
import { JournalEntry, type ProcessRecord } from "./entry.ts";

const ENTRY_NAME = /^[0-9a-f]{64}$/;

export interface Listed {
  entry: JournalEntry;
  record: ProcessRecord;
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

  /** Removes the oldest ended processes, and what a crash has left of any that never started, but for `starting`. */
  async prune(starting: JournalEntry[]): Promise<void> {
    const ended = this.list().flatMap(({ entry }) => (entry.has("result") ? [entry] : []));
    const unstarted = this.#entries().filter(
      (entry) => !entry.has("process") && !starting.some(({ folder }) => folder === entry.folder),
    );
    for (const { folder } of [...ended.slice(0, -ENDED_KEPT), ...unstarted]) {
      await rm(join(folder, "process.json"), { force: true });
      await rm(folder, { recursive: true, force: true });
    }
  }

  /** The tenures of the servers that have had this checkout. Their commits are no other writer's. */
  claims(): Set<string> {
    return new Set(quietly(() => readFileSync(join(this.#folder, "claims"), "utf8").split("\n")));
  }

  noteClaim(claim: string): void {
    if (this.claims().has(claim)) return;
    mkdirSync(this.#folder, { recursive: true });
    appendFileSync(join(this.#folder, "claims"), `${claim}\n`);
  }

  /** Whether the manifest on disk is older than the processes, and so cannot tell their work from the workspace's. */
  get lacksManifest(): boolean {
    return existsSync(join(this.#folder, "lacks-manifest"));
  }

  set lacksManifest(lacks: boolean) {
    if (lacks) mkdirSync(this.#folder, { recursive: true });
    if (lacks) writeFileSync(join(this.#folder, "lacks-manifest"), "");
    else rmSync(join(this.#folder, "lacks-manifest"), { force: true });
  }

  #entries(): JournalEntry[] {
    if (!this.exists) return [];
    const names = readdirSync(this.#folder).filter((name) => ENTRY_NAME.test(name));
    return names.map((name) => new JournalEntry(join(this.#folder, name)));
  }
}

/** Empty where the system has none. */
export function bootId(): string {
  return quietly(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()) ?? "";
}

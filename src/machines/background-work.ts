import { sqliteUnit } from "../sqlite-files.ts";
import type { ScanStart } from "../supervisor/protocol/checkout/messages.ts";

/** Stands for every command, and for what commands have left running, among the ids of spawned processes. */
export const UNSPAWNED = "";

const SAVES_REMEMBERED = 3;
const PATHS_HANDED_ON = 200;
/** Machine rule 3: pauses stay under a twentieth of the time. */
const REST_PER_PAUSE = 20;

interface Save {
  paths: Set<string>;
  /** Those of `paths` that the next server hears of. */
  handedOn: string[];
  /** Those that outlived it. */
  jobs: string[];
}

/** What is known of the work that no call waits for: who does it, and where (machine rule 4). */
export class BackgroundWork {
  /** The jobs that may have written since the last scan that was taken. */
  #jobs = new Set<string>();
  #lastScan: ScanStart | undefined;
  /** The last saves that found something. */
  #saves: Save[] = [];
  /** Where it had written when its last save failed. */
  #unsaved: Set<string> | undefined;
  #hasFoundChanges = false;
  /** How many scans there have been. */
  scans = 0;

  get jobs(): string[] {
    return [...this.#jobs];
  }

  /** The job that has run alone, if one has. */
  get soleJob(): string | undefined {
    return this.#jobs.size === 1 ? this.jobs[0] : undefined;
  }

  /** A dev server that only waits need never be paused. */
  get isLikelyIdle(): boolean {
    return !this.#hasFoundChanges;
  }

  /** The last scan found no process. */
  get wasQuiet(): boolean {
    return this.#lastScan?.isQuiet ?? false;
  }

  get hasFailedToSave(): boolean {
    return this.#unsaved !== undefined;
  }

  /** Of the files that the last scan found changed. */
  get scannedBytes(): number {
    return this.#lastScan?.bytes ?? 0;
  }

  /** Where the last saves found something, for the next server. */
  get recentPaths(): string[] {
    const newest = this.#saves.toReversed().flatMap(({ handedOn }) => handedOn);
    return [...new Set(newest)].slice(0, PATHS_HANDED_ON);
  }

  inherit({ jobs, paths = [] }: { jobs: string[]; paths?: string[] }): void {
    for (const job of jobs) this.#jobs.add(job);
    this.#remember(paths, jobs);
  }

  intervalMs(autosaveMs: number): number {
    return Math.max(autosaveMs, REST_PER_PAUSE * (this.#lastScan?.pauseMs ?? 0));
  }

  noteJob(id: string): void {
    this.#jobs.add(id);
  }

  noteScan(start: ScanStart): void {
    this.scans++;
    this.#lastScan = start;
    for (const job of start.jobs) this.#jobs.add(job);
  }

  /** The last scan has been taken. `paths` are those of a background save. */
  noteCommit(paths: string[] | undefined): void {
    const { jobs = [] } = this.#lastScan ?? {};
    this.#jobs = new Set(jobs);
    this.#unsaved = undefined;
    if (paths) this.#hasFoundChanges = paths.length > 0;
    this.#remember(paths ?? [], jobs);
    this.#saves = this.#saves.filter((save) => save.jobs.some((job) => this.#jobs.has(job))).slice(-SAVES_REMEMBERED);
  }

  noteFailure(dirt: string[]): void {
    this.#unsaved = new Set(dirt);
  }

  /** All of it has been stopped and discarded. */
  forget(): void {
    this.#jobs.clear();
    this.#saves = [];
    this.#unsaved = undefined;
  }

  /** Those of `paths` that the last scan found open for writing, or that the background has changed of late. */
  among(paths: string[]): string[] {
    const open = new Set(this.#lastScan?.openFiles.map(({ path }) => path));
    const known = [open, this.#unsaved ?? new Set(), ...this.#saves.map((save) => save.paths)].filter(
      ({ size }) => size > 0,
    );
    if (known.length === 0) return [];
    return [...new Set(paths)].filter((path) => sqliteUnit(path).some((each) => known.some((set) => set.has(each))));
  }

  #remember(paths: string[], jobs: string[]): void {
    if (paths.length > 0) this.#saves.push({ paths: new Set(paths), handedOn: paths.slice(0, PATHS_HANDED_ON), jobs });
  }
}

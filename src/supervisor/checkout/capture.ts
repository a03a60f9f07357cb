import { statfsSync } from "node:fs";
import { logCaught, quietly } from "../../debug.ts";
import { lstatIfAny } from "../../host/folder.ts";
import { LIMITS, MiB } from "../../limits.ts";
import type { Guests } from "../guests.ts";
import type { Entry } from "../protocol/checkout/manifest.ts";
import {
  type ChangeRecord,
  FEW_BYTES,
  type ScanEnd,
  type ScanRequest,
  type ScanStart,
} from "../protocol/checkout/messages.ts";
import type { RecordWriter } from "../protocol/checkout/records.ts";
import { toRow } from "../protocol/checkout/rows.ts";
import { type Stamp, typeOf } from "../protocol/checkout/stamp.ts";
import type { ChunkShelf } from "./chunk-shelf.ts";
import { clockAfter } from "./clock.ts";
import { type Change, Gatherer } from "./gather.ts";
import { type Finding, type Pass, type Scan, scan } from "./scan.ts";
import { describeUnsupported } from "./unsupported-entries.ts";

/** More than this is read between two pauses, and not in one. A file costs about as much as 20 KB of it. */
const READ_AHEAD = { bytes: 16 * MiB, bytesPerFile: 20_000, rounds: 2 };
const TMPFS = 0x01021994;

/** The checkout at one moment: what differs from the manifest, and who could write to what. */
interface Survey {
  start: ScanStart;
  scan: Scan;
  gatherer: Gatherer;
  /** The changed files that no process can write to without moving their stamps. */
  closed: Finding[];
}

class Flood extends Error {
  readonly newEntries: number;

  constructor(newEntries: number) {
    super("too many new entries");
    this.newEntries = newEntries;
  }
}

/** Machine rule 2: one scan of a checkout, which shows it at one instant whatever runs there. */
export class Capture {
  readonly #pass: Pass;
  readonly #guests: Guests;
  readonly #request: ScanRequest;
  readonly #shelf: ChunkShelf;
  readonly #read = new Map<bigint, Entry>();
  /** A write through a mapping moves no time there. */
  readonly #isInMemory: boolean;
  #pauseMs = 0;

  constructor(pass: Pass, guests: Guests, request: ScanRequest, shelf: ChunkShelf) {
    this.#pass = pass;
    this.#guests = guests;
    this.#request = request;
    this.#shelf = shelf;
    this.#isInMemory = quietly(() => statfsSync(pass.root).type) === TMPFS;
  }

  /** Nothing is sent, or waited for, while processes stand still. */
  async sendTo(writer: RecordWriter): Promise<void> {
    const { isAlone } = this.#request;
    const isQuiet = isAlone && (await this.#guests.jobs()).length === 0;
    const { survey, changes } = isQuiet ? { survey: await this.#survey(true) } : await this.#besideGuests();
    const { start, scan, gatherer } = survey;
    writer.value({ ...start, pauseMs: this.#pauseMs });
    if (start.excess) return writer.flush();
    let count = 0;
    for await (const { path, after, hasIncidentalTime } of changes ?? gatherer.changes()) {
      writer.value([toRow([path, after]), hasIncidentalTime] satisfies ChangeRecord);
      // The server uploads one batch while the next is read.
      if (writer.isFull || ++count % 256 === 0 || (after?.extents.length ?? 0) > 16) await writer.flush();
    }
    // Checkout rule 4.
    this.#pass.check?.();
    writer.value({
      unsupported: await describeUnsupported(this.#pass, scan.unsupported),
      linked: Array.from(scan.linked, ([ino, path]) => [`${ino}`, path]),
      incomplete: [...gatherer.incomplete],
      chunks: this.#request.sendsFew ? this.#shelf.ifFew(FEW_BYTES) : undefined,
    } satisfies ScanEnd);
    await writer.flush();
  }

  async #besideGuests(): Promise<{ survey: Survey; changes?: Change[] }> {
    if (this.#request.looksFirst) {
      // What has not changed by the time that it is looked at had not when the look began, so that is one instant too.
      const survey = await this.#survey(false);
      if (survey.scan.findings.length === 0 && !survey.start.excess) return { survey };
    }
    for (let round = 1; ; round++) {
      const began = performance.now();
      const { survey, changes } = await this.#guests.whilePaused(async () => {
        const survey = await this.#survey(false);
        if (survey.start.excess) return { survey, changes: [] };
        if (round <= READ_AHEAD.rounds && costOf(survey.closed) > READ_AHEAD.bytes) return { survey };
        const changes: Change[] = [];
        for await (const change of survey.gatherer.changes()) changes.push(change);
        // It gives back the modes that it has widened.
        this.#pass.cursor.close();
        return { survey, changes };
      });
      this.#pauseMs += performance.now() - began;
      if (changes) return { survey, changes };
      for await (const _ of survey.gatherer.changes(survey.closed));
    }
  }

  async #survey(isQuiet: boolean): Promise<Survey> {
    const { maxFileBytes, maxNewEntries, resend } = this.#request;
    const pass = { ...this.#pass, isQuiet };
    // A folder that it holds from an earlier look may have been moved since.
    pass.cursor.close();
    const jobs = isQuiet ? [] : await this.#guests.jobs();
    const { files: openFiles, isComplete } = isQuiet ? { files: [], isComplete: true } : await this.#guests.openFiles();
    const inodesOf = (files: { path: string }[]): Set<bigint | undefined> =>
      new Set(files.map(({ path }) => quietly(() => lstatIfAny(pass.root + path)?.ino)));
    const [open, mapped] = [inodesOf(openFiles), inodesOf(openFiles.filter(({ isMapped }) => isMapped))];
    const isSuspect = ({ stamp }: Entry): boolean => this.#isInMemory || mapped.has(stamp.ino);

    const start: ScanStart = { isQuiet, jobs, openFiles, pauseMs: 0, files: 0, bytes: 0 };
    let found: Scan = { findings: [], unsupported: [], linked: new Map() };
    try {
      const onGrowth = (entries: number): void => {
        if (entries > maxNewEntries) throw new Flood(entries);
      };
      found = await scan(pass, { depth: "all", onGrowth, isSuspect });
    } catch (error) {
      if (!(error instanceof Flood)) throw error;
      logCaught(error);
      start.excess = { newEntries: error.newEntries };
    }

    const stamps = found.findings.flatMap(({ stamp }) => stamp ?? []);
    const now = await clockAfter(pass.drafts, stamps);
    for (const { mode, size } of stamps) {
      if (typeOf(mode) !== "directory") start.files++;
      if (typeOf(mode) !== "file" || size > LIMITS.scannedFileBytes) continue;
      start.bytes += size;
      if (size > maxFileBytes) start.excess = { fileBytes: size };
    }
    const isUnsettled = ({ ctimeNs, ino, mode }: Stamp): boolean =>
      ctimeNs >= now || mapped.has(ino) || (!isComplete && typeOf(mode) === "file");
    const closed = found.findings.filter(
      ({ stamp }) =>
        stamp &&
        typeOf(stamp.mode) === "file" &&
        !(this.#isInMemory || isUnsettled(stamp) || open.has(stamp.ino)) &&
        this.#read.get(stamp.ino)?.stamp.ctimeNs !== stamp.ctimeNs,
    );
    const options = { shelf: this.#shelf, resend: new Set(resend), read: this.#read, isUnsettled, isSuspect };
    return { start, scan: found, gatherer: new Gatherer(pass, found, options), closed };
  }
}

function costOf(files: Finding[]): number {
  return files.reduce((bytes, { stamp }) => bytes + READ_AHEAD.bytesPerFile + (stamp?.size ?? 0), 0);
}

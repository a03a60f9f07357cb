import type { BigIntStats } from "node:fs";
import { logCaught } from "../../debug.ts";
import type { Cursor } from "../../host/cursor.ts";
import { isGone, type Name, systemCode } from "../../host/folder.ts";
import { LIMITS } from "../../limits.ts";
import type { Pacer } from "../../pacer.ts";
import { baseName, childPath, exceeds, parentPath } from "../../paths.ts";
import type { Entry, Manifest } from "../protocol/checkout/manifest.ts";
import type { Fault, NoteKind } from "../protocol/checkout/messages.ts";
import type { PathRules } from "../protocol/checkout/path-rules.ts";
import { matches, type Stamp, stampOf, typeOf } from "../protocol/checkout/stamp.ts";
import { hasStamp, QuickCheck } from "./quick-check.ts";

/** What every step of one pass over a checkout works with. */
export interface Pass {
  readonly root: string;
  readonly manifest: Manifest;
  readonly rules: PathRules;
  readonly cursor: Cursor;
  readonly pacer: Pacer;
  /** No guest process exists, so nothing changes during the pass. */
  readonly isQuiet: boolean;
  /** For files that are not finished yet. */
  readonly drafts: string;
  /** See `SupervisorConfig`. */
  readonly apart: string[];
  /** The program for threads that share a large scan, where there may be any. */
  readonly threadFile: string | undefined;
  /** Throws if the checkout has vanished. */
  readonly check: (() => void) | undefined;
  note(kind: NoteKind, path: string): void;
}

/** A path that is not surely as the manifest has it. Without a stamp it was seen to be absent. */
export interface Finding {
  path: string;
  before: Entry | undefined;
  stamp: Stamp | undefined;
  linked: boolean;
  /** A folder's time is that of the last change to its entries, and was not set on purpose. */
  hasIncidentalTime: boolean;
}

/** What is on disk and cannot go into the workspace. */
export interface UnsupportedEntry {
  folder: string;
  name: Name;
  fault: Fault;
}

export interface Scan {
  /** Each folder before its contents. What is under an absent folder is not listed. */
  findings: Finding[];
  unsupported: UnsupportedEntry[];
  /** The unchanged files that have several names, by inode. */
  linked: Map<bigint, string>;
}

export interface ScanOptions {
  top?: string;
  /**
   * `all` lists what is in new folders too, and `known` does not. `folders` also trusts the files of a folder that has
   * not changed, and so finds all that was added or removed at a fraction of the cost.
   */
  depth: "all" | "known" | "folders";
  /** Called for each thousand new entries with how many there are, and may end the scan by throwing. */
  onGrowth?(entries: number): void;
  /** Machine rule 12: whether a file may have changed and kept its stamp, and so is a finding in any case. */
  isSuspect?(file: Entry): boolean;
}

/** Compares what lies under a folder with the manifest, by status alone. */
export async function scan(pass: Pass, { top = "/", ...options }: ScanOptions): Promise<Scan> {
  const scanner = new Scanner(pass, options);
  await scanner.visit(top, pass.manifest.get(top), true);
  return scanner.finish();
}

class Scanner {
  readonly #result: Scan = { findings: [], unsupported: [], linked: new Map() };
  readonly #pass: Pass;
  readonly #options: ScanOptions;
  readonly #quick: QuickCheck;
  #added = 0;

  constructor(pass: Pass, options: ScanOptions) {
    this.#pass = pass;
    this.#options = options;
    this.#quick = new QuickCheck(pass.root, pass.manifest.size, pass.threadFile);
  }

  /** A folder whose stamp is the same has the same names, and is not listed. */
  async visit(folder: string, known: Entry | undefined, hasChanged: boolean): Promise<void> {
    const { root, pacer, rules } = this.#pass;
    const children = known?.children;
    const { depth } = this.#options;
    if (!children && depth !== "all") return;
    const trustsFiles = depth === "folders" && !hasChanged;
    const names = hasChanged ? await this.#list(folder) : children?.keys();
    if (!names) return;
    // The listing decides, since on some disks a name also finds the file whose name has another letter case.
    if (names instanceof Set) {
      for (const [name, before] of children ?? []) if (!names.has(name)) this.#absent(childPath(folder, name), before);
    }
    for (const name of names) {
      const before = children?.get(name);
      if (before?.role === "local" || (trustsFiles && !before?.children)) continue;
      if (pacer.isDue) await pacer.pause();
      const path = childPath(folder, name);
      if (!before && rules.isReserved(path)) continue;
      const plain = before && this.#trusts(before) && !before.linked && { path, stamp: before.stamp };
      if (plain && !before.children) {
        this.#quick.add(plain);
      } else if (plain && hasStamp(root, plain)) {
        await this.visit(path, before, false);
      } else {
        const outcome = this.#examine(folder, name, path, before);
        if (outcome) await this.visit(path, before, outcome === "changed folder");
      }
    }
  }

  /** Looks closely at the files that the quick check could not confirm. Their folders' findings have come before. */
  async finish(): Promise<Scan> {
    const { manifest, pacer } = this.#pass;
    for (const path of await this.#quick.finish(pacer)) {
      if (pacer.isDue) await pacer.pause();
      const before = manifest.get(path);
      if (this.#examine(parentPath(path), baseName(path), path, before)) await this.visit(path, before, true);
    }
    return this.#result;
  }

  #examine(folder: string, name: string, path: string, before?: Entry): "folder" | "changed folder" | undefined {
    let stats: BigIntStats | undefined;
    try {
      stats = this.#pass.cursor.folder(folder).lstat(name);
    } catch (error) {
      logCaught(error);
      return this.#unseen(folder, name, error);
    }
    const type = stats && typeOf(stats.mode);
    if (!stats || !type) return before && this.#absent(path, before);
    if (!before && this.#isSystems(folder, stats)) return undefined;
    const isFolder = type === "directory";
    if (before?.type !== type && this.#pass.rules.isLocal(path, isFolder)) return before && this.#absent(path, before);
    if (!before && exceeds(path, LIMITS.pathBytes)) {
      this.#result.unsupported.push({ folder, name, fault: "path" });
      return undefined;
    }
    const linked = !isFolder && stats.nlink > 1n;
    if (before && this.#trusts(before) && matches(before.stamp, stats)) {
      if (linked) this.#result.linked.set(stats.ino, path);
      return isFolder ? "folder" : undefined;
    }
    if (!before && ++this.#added % 1000 === 0) this.#options.onGrowth?.(this.#added);
    // `touch` sets both times; any other way to set one leaves it apart from the time of the change.
    const hasIncidentalTime = stats.mtimeNs === stats.ctimeNs && stats.mtimeNs !== stats.atimeNs;
    this.#result.findings.push({ path, before, stamp: stampOf(stats), linked, hasIncidentalTime });
    return isFolder ? "changed folder" : undefined;
  }

  /** What another user has put in a folder such as the machine's /tmp. It could not be removed. */
  #isSystems(folder: string, { uid }: BigIntStats): boolean {
    const { rules, manifest } = this.#pass;
    const isSticky = rules.isFixed(folder) && ((manifest.get(folder)?.stamp.mode ?? 0) & 0o1000) !== 0;
    return isSticky && Number(uid) !== process.getuid?.();
  }

  #trusts(entry: Entry): boolean {
    return !entry.unsettled && !(entry.type === "file" && this.#options.isSuspect?.(entry));
  }

  #absent(path: string, before: Entry): undefined {
    if (before.role === "local") return;
    this.#result.findings.push({ path, before, stamp: undefined, linked: false, hasIncidentalTime: false });
  }

  async #list(folder: string): Promise<Set<string> | undefined> {
    let names: Name[];
    try {
      names = await this.#pass.cursor.folder(folder).names();
    } catch (error) {
      logCaught(error);
      return this.#unseen(folder, ".", error);
    }
    const usable: string[] = [];
    for (const name of names) {
      if (typeof name === "string") usable.push(name);
      else this.#result.unsupported.push({ folder, name, fault: "name" });
    }
    // In order, so that the files of one folder share blocks.
    return new Set(usable.sort());
  }

  /** Checkout rule 4: what could not be looked at is not absent. A folder that has just gone is seen to be so next time. */
  #unseen(folder: string, name: string, error: unknown): undefined {
    if (isGone(error)) return;
    if (!isForbidden(error)) throw error;
    this.#result.unsupported.push({ folder, name, fault: "unreadable" });
  }
}

export function isForbidden(error: unknown): boolean {
  return systemCode(error) === "EACCES" || systemCode(error) === "EPERM";
}

import { FsError } from "../errors.ts";
import { childPath } from "../paths.ts";
import type { UnsupportedEntry } from "./checkout/scan.ts";

/** A command or process, from just before its start until its changes have been scanned. */
export interface Author {
  /** Gives it exit code 74 and this message. */
  fail(error: FsError): void;
}

const NAMED_AT_MOST = 20;

/**
 * Who may have made the changes in a checkout. Nothing tells one program's writes from another's, so what goes wrong
 * with any of them is told to all that are unfinished, or else to the next one.
 */
export class ConflictTracker {
  /** When each began, and the paths at which the workspace has won since. */
  readonly #unscanned = new Map<Author, { began: number; conflicts: Set<string> }>();
  #pendingConflicts = new Set<string>();
  /** When the checkout followed the workspace at each path, while somebody was running. */
  readonly #delivered = new Map<string, number>();
  #moment = 0;
  /** When the last of those began who have run since the last scan. */
  #newest = 0;

  isAnyUnscanned(but?: Author): boolean {
    return this.#unscanned.size > (but && this.#unscanned.has(but) ? 1 : 0);
  }

  has(author: Author): boolean {
    return this.#unscanned.has(author);
  }

  add(author: Author): void {
    this.#newest = ++this.#moment;
    this.#unscanned.set(author, { began: this.#newest, conflicts: this.#pendingConflicts });
    this.#pendingConflicts = new Set();
  }

  /** Its changes have been taken, or never will be. It is told where the workspace has won. */
  scanned(author: Author): void {
    const conflicts = this.#unscanned.get(author)?.conflicts;
    if (!this.#unscanned.delete(author)) return;
    this.#newest = Math.max(0, ...Array.from(this.#unscanned.values(), ({ began }) => began));
    if (this.#unscanned.size === 0) this.#delivered.clear();
    if (conflicts?.size) author.fail(conflictError([...conflicts]));
  }

  failUnscanned(error: FsError): void {
    for (const author of this.#unscanned.keys()) author.fail(error);
  }

  /** Fails those whose work is about to be discarded, and who are then not scanned. Returns whether there were any. */
  dismiss(error: FsError): boolean {
    const wereAny = this.#unscanned.size > 0;
    this.failUnscanned(error);
    this.#unscanned.clear();
    this.#delivered.clear();
    this.#pendingConflicts.clear();
    this.#newest = 0;
    return wereAny;
  }

  noteDelivery(path: string): void {
    if (this.#unscanned.size > 0) this.#delivered.set(path, ++this.#moment);
  }

  /** Checkout rule 5: whoever changed this path began before a file call did, and cannot be taken to have seen that. */
  cameLate(path: string): boolean {
    return (this.#delivered.get(path) ?? 0) > this.#newest;
  }

  noteConflict(path: string): void {
    if (this.#unscanned.size === 0) this.#pendingConflicts.add(path);
    for (const { conflicts } of this.#unscanned.values()) conflicts.add(path);
  }
}

function conflictError(paths: string[]): FsError {
  const reason = `a file call or a restore changed ${listed(paths.map(quoted))} meanwhile, and the workspace has kept that`;
  return new FsError("ESTALE", `${reason}; what programs did there was not saved, and the rest was`, {
    path: paths[0],
  });
}

export function unsupportedError(unsupported: UnsupportedEntry[]): FsError {
  const named = unsupported.map(({ folder, name, fault }) => {
    const path = name === "." ? folder : childPath(folder, typeof name === "string" ? name : escaped(name));
    return `${quoted(path)} (${fault})`;
  });
  return new FsError("EINVAL", `the workspace cannot hold ${listed(named)}; the rest was saved`, {
    cure: "rename or remove it, since it is only on this machine",
  });
}

export function unreadableError(files: { path: string; key: string }[]): FsError | undefined {
  if (files.length === 0) return undefined;
  const named = listed(files.map(({ path, key }) => `${quoted(path)} (the object ${quoted(key)})`).sort());
  const reason = `these files are left out, since the objects that they refer to have changed or gone: ${named}`;
  return new FsError("ESTALE", reason, { cure: "import them again", path: files[0]?.path });
}

export function unseenError(paths: string[]): FsError {
  const reason = `programs could not see ${listed(paths.map(quoted))}, whose objects have changed or gone`;
  return new FsError("ESTALE", `${reason}; what they put there was not saved, nor was any removal, and the rest was`, {
    cure: "import them again, or replace or remove them with a file call",
    path: paths[0],
  });
}

export function listed(items: string[]): string {
  const rest = items.length > NAMED_AT_MOST ? ` and ${items.length - NAMED_AT_MOST} more` : "";
  return items.slice(0, NAMED_AT_MOST).join(", ") + rest;
}

/** A guest chose this name, so it must not reach a terminal raw. */
export function quoted(path: string): string {
  const short = path.length > 300 ? `${path.slice(0, 200)}…${path.slice(-100)}` : path;
  return `'${short.toWellFormed().replace(/\p{Cc}/gu, hex)}'`;
}

function escaped(name: Buffer): string {
  return name.toString("latin1").replace(/[\x80-\xff]/g, hex);
}

function hex(character: string): string {
  return `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
}

import { FsError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import type { Fault, ScanEnd } from "../supervisor/protocol/checkout/messages.ts";

/** A command or process, from just before its start until its changes have been scanned. */
export interface Author {
  /** A call waits for it. Otherwise it is spawned, and its work is the background's. */
  readonly isCommand: boolean;
  /** Gives it exit code 74 and this message. */
  fail(error: FsError): void;
}

const FAULTS: Record<Fault, string> = {
  name: "its name is not UTF-8",
  target: "its target is not UTF-8",
  path: `its path is longer than ${LIMITS.pathBytes} bytes`,
  size: `it has more than ${LIMITS.scannedFileBytes} bytes`,
  unreadable: "it cannot be read",
};

const NAMED_AT_MOST = 20;

/**
 * Who may have made the changes in a checkout. Nothing tells one program's writes from another's, so what goes wrong
 * with any of them is told to all that are unfinished, or else to the next one.
 */
export class ConflictTracker {
  /** When each began, and the paths at which the workspace has won since. */
  readonly #unscanned = new Map<Author, { began: number; conflicts: Set<string> }>();
  #pendingConflicts = new Set<string>();
  /** When the checkout followed the workspace at each path, while a command was running. */
  readonly #delivered = new Map<string, number>();
  #moment = 0;
  /** When the last of the commands began that have run since the last scan. */
  #newest = 0;

  /** Whether a command is running, other than `but`. */
  hasCommand(but?: Author): boolean {
    return [...this.#unscanned.keys()].some((author) => author.isCommand && author !== but);
  }

  get isEmpty(): boolean {
    return this.#unscanned.size === 0;
  }

  has(author: Author): boolean {
    return this.#unscanned.has(author);
  }

  add(author: Author): void {
    if (author.isCommand) this.#newest = ++this.#moment;
    this.#unscanned.set(author, { began: author.isCommand ? this.#newest : 0, conflicts: this.#pendingConflicts });
    this.#pendingConflicts = new Set();
  }

  /** Its changes have been taken, or never will be. It is told where the workspace has won. */
  scanned(author: Author): void {
    const conflicts = this.#unscanned.get(author)?.conflicts;
    if (!this.#unscanned.delete(author)) return;
    this.#newest = Math.max(0, ...Array.from(this.#unscanned.values(), ({ began }) => began));
    if (!this.hasCommand()) this.#delivered.clear();
    if (conflicts?.size) author.fail(conflictError([...conflicts]));
  }

  failUnscanned(error: FsError): void {
    for (const author of this.#unscanned.keys()) author.fail(error);
  }

  /** Fails those whose work is about to be discarded, and who are then not scanned. */
  dismiss(error: FsError): void {
    this.failUnscanned(error);
    this.#unscanned.clear();
    this.#delivered.clear();
    this.#pendingConflicts.clear();
    this.#newest = 0;
  }

  noteDelivery(path: string): void {
    if (this.hasCommand()) this.#delivered.set(path, ++this.#moment);
  }

  /** Checkout rule 5: the command that changed this path began before a file call did, and cannot be taken to have seen that. */
  cameLate(path: string): boolean {
    return (this.#delivered.get(path) ?? 0) > this.#newest;
  }

  noteConflict(path: string): void {
    if (this.#unscanned.size === 0) this.#pendingConflicts.add(path);
    for (const { conflicts } of this.#unscanned.values()) conflicts.add(path);
  }
}

export function conflictError(paths: string[]): FsError {
  const reason = `a file call or a restore changed ${listed(paths.map(quoted))} meanwhile, and the workspace has kept that`;
  return new FsError("ESTALE", `${reason}; what programs did there was not saved, and the rest was`, {
    path: paths[0],
  });
}

export function unsupportedError(unsupported: ScanEnd["unsupported"]): FsError {
  const named = unsupported.map(({ path, fault }) => `${quoted(path)} (${FAULTS[fault]})`);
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

function hex(character: string): string {
  return `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
}

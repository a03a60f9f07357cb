import { FsError } from "../errors.ts";
import type { CloseHooks, OpenMount } from "../workspace/index.ts";
import { conflictError, listed, quoted } from "./conflict-tracker.ts";

/** A spawned process's `wait` tells of a loss as well as the next command could. */
interface Witness {
  readonly waits: number;
  readonly result: unknown;
}

const MOST_PENDING = 10;

/** By layout. They outlive an idle close, which may itself be what loses the work. */
const ofMounts = new WeakMap<CloseHooks, Map<string, Losses>>();

/** Machine rule 5: where background work must go, `onError` and the next command's stderr say so. */
export class Losses {
  #pending: { error: FsError; witnesses: Witness[] }[] = [];
  /** The paths at which file calls have just won, which are told of together. */
  readonly #conflicts = new Set<string>();

  static of({ closeHooks }: OpenMount, layout: string): Losses {
    const byLayout = ofMounts.get(closeHooks) ?? new Map<string, Losses>();
    const losses = byLayout.get(layout) ?? new Losses();
    ofMounts.set(closeHooks, byLayout.set(layout, losses));
    return losses;
  }

  /** Without `witnesses` nobody is running, and the next command fails for it anyway. */
  noteConflict(mount: OpenMount, path: string, witnesses: Witness[] | undefined): void {
    if (this.#conflicts.add(path).size > 1) return;
    setImmediate(() => {
      if (this.#conflicts.size === 0) return;
      const error = conflictError([...this.#conflicts]);
      this.#conflicts.clear();
      if (witnesses) this.tell(mount, error, witnesses);
      else mount.background.failed("process", error);
    });
  }

  tell(mount: OpenMount, error: FsError, witnesses: Witness[] = []): void {
    this.keep(error, witnesses);
    mount.background.failed("process", error);
  }

  /** For the next command's stderr. */
  keep(error: FsError, witnesses: Witness[]): void {
    this.#pending = [...this.#pending.slice(1 - MOST_PENDING), { error, witnesses }];
  }

  /** Those that no call has been told of. */
  take(): FsError[] {
    return this.#pending
      .splice(0)
      .flatMap(({ error, witnesses }) => (witnesses.some(({ waits, result }) => waits > 0 && result) ? [] : error));
  }
}

/** `cause`, with the paths at which it has cost work. */
export function lossAt({ code, reason, cure }: FsError, paths: string[]): FsError {
  return new FsError(code, `${reason}; what programs had done to ${listed(paths.map(quoted))} is lost`, {
    cure,
    path: paths[0],
  });
}

import { finishNow, type Pacer, type Work } from "../../pacer.ts";
import { childPath } from "../../paths.ts";
import type { Entry, Manifest } from "../../supervisor/protocol/checkout/manifest.ts";
import { isHole } from "../../supervisor/protocol/checkout/messages.ts";
import type { PathRules } from "../../supervisor/protocol/checkout/path-rules.ts";
import { mtimeOf } from "../../supervisor/protocol/checkout/stamp.ts";
import type { Located, Mirror, StoredEntry } from "../../workspace/index.ts";
import { agrees, sameContent } from "./agreement.ts";
import type { StaleNode } from "./stale-paths.ts";

interface Pass {
  readonly manifest: Manifest;
  readonly rules: PathRules;
  readonly pacer: Pacer;
}

/** One path of the checkout that must follow the workspace. Without `stored`, it must go. */
export interface Step {
  path: string;
  before: Entry | undefined;
  stored: StoredEntry | undefined;
  isLocal: boolean;
  /** Where a file's bytes lie, but for its holes. */
  located?: Located;
  /** Of all its extents. */
  hashes?: Located["hashes"];
  /** At most its mode and time differ. */
  keepsContent?: boolean;
  /** An earlier path of the same inode. */
  linkTo?: string;
}

export interface Differences {
  /** Each folder before its contents. */
  steps: Step[];
  /** The folders whose mode or time must be set afterwards, each after its contents. */
  folders: Step[];
}

const EVERYTHING: StaleNode = { deep: true, children: new Map() };

/** How the workspace differs from the manifest at the `stale` paths. No data is read, and the disk is not touched. */
export async function compare(pass: Pass, mirror: Mirror, stale: StaleNode): Promise<Differences> {
  const comparison = new Comparison(pass, mirror);
  await comparison.folder("/", pass.manifest.get("/"), stale, false);
  // Nothing leads from one name of a file to its others.
  return comparison.metLinks && !stale.deep ? compare(pass, mirror, EVERYTHING) : comparison;
}

class Comparison implements Differences {
  readonly steps: Step[] = [];
  readonly folders: Step[] = [];
  metLinks = false;
  readonly #pass: Pass;
  readonly #mirror: Mirror;
  /** For each of the workspace's inodes with several names: the first, and its inode on disk if that stays. */
  readonly #holders = new Map<number, { path: string; ino: bigint | undefined }>();
  /** The inodes on disk that stand for one of the workspace's already. */
  readonly #taken = new Set<bigint>();

  constructor(pass: Pass, mirror: Mirror) {
    this.#pass = pass;
    this.#mirror = mirror;
  }

  /** Returns whether any of the folder's own entries is to change. */
  async folder(folder: string, known: Entry | undefined, stale: StaleNode, inLocal: boolean): Promise<boolean> {
    const { rules, pacer } = this.#pass;
    const listed = stale.deep ? this.#mirror.list(folder) : undefined;
    const names = listed ? new Set([...listed.keys(), ...(known?.children?.keys() ?? [])]) : stale.children.keys();
    let changes = false;
    for (const name of names) {
      if (pacer.isDue) await pacer.pause();
      const path = childPath(folder, name);
      if (rules.isReserved(path)) continue;
      const before = known?.children?.get(name);
      let stored = listed ? listed.get(name) : this.#mirror.entry(path);
      if (stored?.type !== "directory" && rules.holdsReserved(path)) stored = undefined;
      if (!before && !stored) continue;
      const isLocal =
        before && before.type === (stored?.type ?? before.type)
          ? before.role === "local"
          : inLocal || rules.isLocal(path, stored?.type === "directory");
      const step: Step = { path, before, stored, isLocal };
      const below = stale.deep || !before?.children ? EVERYTHING : (stale.children.get(name) as StaleNode);
      if (stored ? stored.type === "directory" : this.#staysImplied(path, before)) {
        changes = (await this.#subfolder(step, stored ? below : EVERYTHING)) || changes;
      } else if (!stored || this.#differs(step, stored)) {
        const locating = stored?.type === "file" && this.#locateLatest(step, stored);
        while (locating && !locating.next().done) if (pacer.isDue) await pacer.pause();
        this.steps.push(step);
        changes = true;
      }
    }
    return changes;
  }

  #staysImplied(path: string, before: Entry | undefined): boolean {
    return before?.type === "directory" && (before.role === "implied" || this.#pass.rules.implied.includes(path));
  }

  async #subfolder(step: Step, stale: StaleNode): Promise<boolean> {
    const { path, before, stored, isLocal } = step;
    const isNew = before?.type !== "directory";
    if (isNew) this.steps.push(step);
    const entriesChange = await this.folder(path, before, stale, isLocal);
    const hasTime = !stored || (before?.mtime === stored.mtime && mtimeOf(before.stamp) === stored.mtime);
    if (isNew || entriesChange || !hasTime || !agrees(before, stored)) this.folders.push(step);
    return isNew;
  }

  #differs(step: Step, stored: StoredEntry): boolean {
    const { path, before } = step;
    const ino = before && sameContent(before, stored) ? before.stamp.ino : undefined;
    step.keepsContent = ino !== undefined;
    if (stored.nlink > 1 || before?.linked) {
      this.metLinks = true;
      const holder = this.#holders.get(stored.ino);
      step.keepsContent &&= holder ? holder.ino === ino : !this.#taken.has(ino as bigint);
      step.linkTo = holder?.path;
      if (step.keepsContent) this.#taken.add(ino as bigint);
      if (!holder) this.#holders.set(stored.ino, { path, ino: step.keepsContent ? ino : undefined });
    }
    return !(step.keepsContent && agrees(before, stored) && before?.linked === stored.nlink > 1);
  }

  *#locateLatest(step: Step, stored: StoredEntry): Work<void> {
    if (yield* this.#locate(step, stored)) return;
    // It has been replaced during a pause, and the feed has heard of that. Until then, it is not there to be read.
    const newer = this.#mirror.entry(step.path);
    step.stored = newer?.type === "directory" ? undefined : newer;
    step.keepsContent = false;
    step.linkTo = undefined;
    if (step.stored?.type === "file") finishNow(this.#locate(step, step.stored));
  }

  *#locate(step: Step, stored: StoredEntry): Work<boolean> {
    const whole = yield* this.#mirror.locate(step.path, stored);
    if (!whole) return false;
    const extents = stored.extents.filter(([, length], index) => !isHole(length, whole.hashes[index]));
    step.hashes = whole.hashes;
    step.located =
      extents.length < stored.extents.length ? yield* this.#mirror.locate(step.path, { ...stored, extents }) : whole;
    return true;
  }
}

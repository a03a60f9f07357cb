import { lstatSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../debug.ts";
import { openLockFile } from "../../host/file-lock.ts";
import { systemRuntime } from "../../runtime.ts";

const SUFFIX = ".s3cfs-lock";
const INSTANCE = /^[0-9a-f]{32}$/;
/** A dead instance's file is of use until its leases have lapsed, which this is far beyond. */
const KEEP_DEAD_MS = 24 * 60 * 60 * 1000;

interface Held {
  instance: string;
  holders: number;
  lock: { close(): void } | undefined;
}

/**
 * Lets a process that restarts on its predecessor's cache folder see that the predecessor is dead.
 * It only ever shortens a wait for a lease, so every failure here is the same as not knowing.
 */
export class ProcessLiveness {
  readonly #root: string;
  #held: Held | undefined;

  constructor(cacheRoot: string) {
    this.#root = cacheRoot;
  }

  hold(): { instance: string; release(): void } {
    this.#held ??= this.#appear();
    const held = this.#held;
    held.holders++;
    let released = false;
    return {
      instance: held.instance,
      release: () => {
        if (released) return;
        released = true;
        if (--held.holders === 0) this.#leave(held);
      },
    };
  }

  isDead(instance: string): boolean {
    if (!INSTANCE.test(instance) || instance === this.#held?.instance) return false;
    const path = this.#path(instance);
    const lock = quietly(() => (lstatSync(path).isFile() ? openLockFile(path) : undefined));
    quietly(() => lock?.close());
    return lock !== undefined;
  }

  #appear(): Held {
    const instance = systemRuntime.id();
    const path = this.#path(instance);
    const lock = quietly(() => {
      mkdirSync(this.#root, { recursive: true, mode: 0o700 });
      writeFileSync(path, "", { flag: "wx", mode: 0o600 });
      return openLockFile(path);
    });
    // A file that nobody holds would say that we are dead.
    if (!lock) quietly(() => rmSync(path));
    quietly(() => this.#removeLongDead());
    return { instance, holders: 0, lock };
  }

  #leave({ instance, lock }: Held): void {
    this.#held = undefined;
    quietly(() => lock?.close());
    quietly(() => rmSync(this.#path(instance)));
  }

  #removeLongDead(): void {
    for (const name of readdirSync(this.#root)) {
      if (!name.endsWith(SUFFIX)) continue;
      const path = join(this.#root, name);
      const old = Date.now() - lstatSync(path).mtimeMs > KEEP_DEAD_MS;
      if (old && this.isDead(name.slice(0, -SUFFIX.length))) rmSync(path, { force: true });
    }
  }

  #path(instance: string): string {
    return join(this.#root, instance + SUFFIX);
  }
}

import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../debug.ts";
import { bootId, UNSAVED_FILE } from "../host/home-records.ts";

/** What the next server needs to know of a checkout that may hold background work. */
export interface Unsaved {
  /** Nothing in a checkout is flushed, so after a restart its files may lack their bytes. */
  boot: string;
  /** The tenure of the server that had it, whose commits are no other writer's. */
  claim: string | undefined;
  /** Who may have written. */
  jobs: string[];
  /** Some of those that the last saves changed. */
  paths?: string[];
  /** The work has been refused, and may be half discarded. */
  isRefused?: boolean;
  /** A command was running, and its writes are among them. */
  hasCommand: boolean;
  /** The last release left it, so that `hasCommand` is only a suspicion. */
  isInherited?: boolean;
}

/** Machine rule 5: a file in a checkout's home, which is there for as long as background work may be unsaved. */
export class UnsavedMark {
  readonly #path: string;
  readonly #boot: string;
  readonly #onChange: (() => void) | undefined;
  /** Null until it has been written or removed. */
  #text: string | undefined | null = null;

  constructor(home: string, boot: string = bootId(), onChange?: () => void) {
    this.#boot = boot;
    this.#onChange = onChange;
    this.#path = join(home, UNSAVED_FILE);
  }

  read(): Unsaved | undefined {
    if (!existsSync(this.#path)) return undefined;
    const damaged: Unsaved = { boot: "unknown", claim: undefined, jobs: [], hasCommand: false };
    return quietly(() => JSON.parse(readFileSync(this.#path, "utf8"))) ?? damaged;
  }

  set(unsaved: Omit<Unsaved, "boot"> | undefined): void {
    const text = unsaved && JSON.stringify({ boot: this.#boot, ...unsaved });
    if (text === this.#text) return;
    if (text) {
      writeFileSync(`${this.#path}.draft`, text, { mode: 0o600 });
      renameSync(`${this.#path}.draft`, this.#path);
    } else {
      rmSync(this.#path, { force: true });
    }
    this.#text = text;
    this.#onChange?.();
  }
}

import { readFileSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../debug.ts";
import { Cursor } from "../../host/cursor.ts";
import { ACCESS } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { Pacer } from "../../pacer.ts";
import { baseName, parentPath } from "../../paths.ts";
import type { SandboxBind } from "../sandbox/types.ts";
import type { CopyPlace } from "./shared-copy.ts";

export interface Shown extends CopyPlace {
  at: string;
}

/** The binds by which a confined sandbox shows its attached folders. They are on record, for the server that adopts it. */
export class AttachedBinds {
  readonly #file: string;
  #shown: Shown[];

  constructor(home: string) {
    this.#file = join(home, "attached.json");
    this.#shown = quietly(() => JSON.parse(readFileSync(this.#file, "utf8"))) ?? [];
  }

  get binds(): SandboxBind[] {
    return this.#shown.map(({ at, source }) => ({ path: at, source, readonly: true }));
  }

  /** Before a start. */
  set(shown: Shown[]): void {
    this.#shown = shown;
    if (shown.length > 0) writeFileSync(this.#file, JSON.stringify(shown));
  }

  /** Where the running sandbox shows another copy than these. It gains no bind until its next start. */
  outdated(shown: Shown[]): string[] {
    const isBound = ({ at, source, ino }: Shown): boolean =>
      this.#shown.some((bound) => bound.at === at && bound.source === source && bound.ino === ino);
    return shown.flatMap((each) => (isBound(each) ? [] : each.at));
  }
}

/** Without walls there are no binds, so each place is a symlink. Returns those at which something else stood. */
export async function linkAttached(root: string, shown: Shown[]): Promise<string[]> {
  const replaced: string[] = [];
  for (const { at, source } of shown) {
    if (quietly(() => readlinkSync(root + at)) === source) continue;
    replaced.push(at);
    const cursor = new Cursor(root, ACCESS.write);
    try {
      // If a program has removed the parent, the next command's checkout makes it again.
      const parent = cursor.folderIfAny(parentPath(at));
      if (!parent) continue;
      await removeTree(parent, baseName(at), new Pacer());
      symlinkSync(source, parent.at(baseName(at)));
    } finally {
      cursor.close();
    }
  }
  return replaced;
}

import { LIMITS } from "../../limits.ts";
import type { Excluded } from "../../regex/exclude.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import { refuseAll } from "./failures.ts";

export interface Key {
  /** Without the source's prefix. */
  name: string;
  size: number;
}

/** Sorts the keys of a listing into the folders that they imply and the files. Refuses those that cannot be paths. */
export class KeyTree {
  readonly #excluded: Excluded;
  readonly #url: string;
  /** Each with a key that implies it. */
  readonly #folders = new Map([["", ""]]);
  readonly #files: string[] = [];
  readonly #faults: string[] = [];

  constructor(excluded: Excluded, url: string) {
    this.#excluded = excluded;
    this.#url = url;
  }

  get hasFiles(): boolean {
    return this.#files.length > 0;
  }

  /** Gives the folders that are new, parents first, and the files. They count only once `check` has passed. */
  add<K extends Key>(keys: K[]): { folders: string[]; files: K[] } {
    const folders: string[] = [];
    const files: K[] = [];
    for (const key of keys) {
      const isMarker = key.name === "" || key.name.endsWith("/");
      const segments = key.name.split("/").slice(0, isMarker ? -1 : undefined);
      if (segments.includes(FOLDER)) continue;
      const paths = segments.map((_, depth) => segments.slice(0, depth + 1).join("/"));
      const folderCount = isMarker ? paths.length : paths.length - 1;
      if (paths.some((path, depth) => this.#excluded(path, depth < folderCount))) continue;

      const fault = isMarker && key.size > 0 ? "ends in a slash but holds data" : segments.map(faultOf).find(Boolean);
      if (fault) this.#faults.push(`'${this.#url}${key.name}' ${fault}`);
      else if (!isMarker) files.push(key);
      for (const path of paths.slice(0, folderCount)) {
        if (!fault && !this.#folders.has(path)) folders.push(path);
        this.#folders.set(path, key.name);
      }
    }
    for (const { name } of files) this.#files.push(name);
    return { folders, files };
  }

  /** After the last key. */
  check(): void {
    const url = this.#url;
    const twofold = this.#files
      .filter((name) => this.#folders.has(name))
      .map((name) => `'${url}${name}' is a file, and also the folder of '${url}${this.#folders.get(name)}'`);
    refuseAll("nothing was imported; exclude or rename the keys that cannot be paths", this.#faults.concat(twofold));
  }
}

function faultOf(segment: string): string | undefined {
  if (segment === "") return "has an empty segment";
  if (segment === "." || segment === "..") return `has a '${segment}' segment`;
  if (segment.includes("\0")) return "has a NUL character";
  if (Buffer.byteLength(segment) > LIMITS.nameBytes) return `has a segment of more than ${LIMITS.nameBytes} bytes`;
  return undefined;
}

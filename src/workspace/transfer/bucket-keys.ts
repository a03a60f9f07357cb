import { LIMITS } from "../../limits.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import type { Excluded } from "./exclude.ts";
import { refuseAll } from "./failures.ts";

export interface Key {
  /** Without the source's prefix. */
  name: string;
  size: number;
}

/** Sorts keys into the folders that they imply, parents first, and the files. Refuses those that cannot be paths. */
export function keysAsTree<K extends Key>(
  keys: K[],
  excluded: Excluded,
  url: string,
): { folders: string[]; files: K[] } {
  // Each with a key that implies it.
  const folders = new Map([["", ""]]);
  const files: K[] = [];
  const faults: string[] = [];
  for (const key of keys) {
    const isMarker = key.name === "" || key.name.endsWith("/");
    const segments = key.name.split("/").slice(0, isMarker ? -1 : undefined);
    if (segments.includes(FOLDER)) continue;
    const paths = segments.map((_, depth) => segments.slice(0, depth + 1).join("/"));
    const folderCount = isMarker ? paths.length : paths.length - 1;
    if (paths.some((path, depth) => excluded(path, depth < folderCount))) continue;

    const fault = isMarker && key.size > 0 ? "ends in a slash but holds data" : segments.map(faultOf).find(Boolean);
    if (fault) faults.push(`'${url}${key.name}' ${fault}`);
    else if (!isMarker) files.push(key);
    for (const path of paths.slice(0, folderCount)) folders.set(path, key.name);
  }
  for (const { name } of files) {
    if (!folders.has(name)) continue;
    faults.push(`'${url}${name}' is a file, and also the folder of '${url}${folders.get(name)}'`);
  }
  refuseAll("nothing was imported; exclude or rename the keys that cannot be paths", faults);
  return { folders: [...folders.keys()], files };
}

function faultOf(segment: string): string | undefined {
  if (segment === "") return "has an empty segment";
  if (segment === "." || segment === "..") return `has a '${segment}' segment`;
  if (segment.includes("\0")) return "has a NUL character";
  if (Buffer.byteLength(segment) > LIMITS.nameBytes) return `has a segment of more than ${LIMITS.nameBytes} bytes`;
  return undefined;
}

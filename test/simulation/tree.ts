import type { CommitBody } from "../../src/storage/log/format/record.ts";

/** The files, by path. */
export type Files = Record<string, string>;

/** Stands for data that its own commit overwrote, and that was therefore never stored. */
export const UNSTORED = "\0";

/** The chunks of each file, with their text. Those of a merge's base stand under the fork's id and the path. */
type Held = Record<string, [number, string][]>;

/** For each state, what it holds. A later write may name those chunks. */
const heldBy = new WeakMap<Files, Held>();

function stateOf(held: Held): Files {
  const files = Object.entries(held).filter(([path]) => path.startsWith("/"));
  const state = Object.fromEntries(files.map(([path, chunks]) => [path, chunks.map(([, text]) => text).join("")]));
  heldBy.set(state, held);
  return state;
}

/** By number, the text of each chunk that the state's files and bases hold. */
export function chunksOf(state: Files) {
  return new Map(Object.values(heldBy.get(state) ?? {}).flat());
}

/** Without `sources`, it keeps no base at all. */
export function withoutBases(state: Files, sources?: string[]) {
  const stays = (path: string) => path.startsWith("/") || sources?.every((source) => !path.startsWith(`${source}/`));
  return stateOf(Object.fromEntries(Object.entries(heldBy.get(state) ?? {}).filter(([path]) => stays(path))));
}

/** `placed` has, for each chunk that the commit places, a text that starts with the chunk's. */
export function applyCommit(before: Files, { operations }: CommitBody, placed: Map<number, string>) {
  const held = { ...heldBy.get(before) };
  const effects = new Set<string>();
  /** The last text that it wrote to each path. */
  const written = new Map<string, string>();
  const under = (top: string) => Object.keys(held).filter((path) => path === top || path.startsWith(`${top}/`));
  // A chunk that the commit does not place keeps its place only for as long as some file has it.
  const kept = (chunk: number) =>
    Object.values(held)
      .flat()
      .find(([one]) => one === chunk)?.[1];
  const textsOf = (extents: [number, number][]) =>
    extents.map(([chunk, length]): [number, string] => [
      chunk,
      (placed.get(chunk) ?? kept(chunk))?.slice(0, length) ?? UNSTORED,
    ]);

  for (const operation of operations) {
    const { op, path } = operation;
    effects.add(`${op} ${path}`);
    if (op === "write" || op === "append") {
      if (op === "write") {
        const old = new Set(held[path]?.map(([chunk]) => chunk));
        const keeps = operation.extents.map(([chunk]) => old.has(chunk));
        if (keeps.includes(true) && keeps.includes(false)) effects.add(`reuse ${path}`);
        held[path] = [];
      }
      const added = textsOf(operation.extents);
      held[path] = [...held[path], ...added];
      const text = added.map(([, text]) => text).join("");
      written.set(path, text);
      for (const [entry] of text.matchAll(/<\d+>|\0/g)) effects.add(entry === UNSTORED ? "overwritten" : entry);
    }
    if (op === "copy" || op === "rename") {
      for (const from of under(operation.from)) held[path + from.slice(operation.from.length)] = held[from];
    }
    if (op === "rename" || op === "remove")
      for (const gone of under(op === "rename" ? operation.from : path)) delete held[gone];
    if (op === "merged" && !operation.from) for (const gone of under(operation.source)) delete held[gone];
    if (op === "base") {
      delete held[operation.source + path];
      held[operation.source + path] = textsOf(operation.extents ?? []);
    }
  }
  return { before, after: stateOf(held), effects, written };
}

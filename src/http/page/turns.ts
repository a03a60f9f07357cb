import type { Commit, Tags } from "../api-types.ts";

/** Commits that follow each other and have the same turn, or none. Background saves between them belong to it. */
export interface Group {
  tags?: Tags | undefined;
  commits: Commit[];
}

/** Its `turn` tag, as Flue sets it, or else all of its tags. */
export function turnOf({ tags, background }: Commit): Tags | undefined {
  if (background || !tags || Object.keys(tags).length === 0) return undefined;
  return tags.turn === undefined ? tags : { turn: tags.turn };
}

export function turnName(tags: Tags): string {
  const pairs = Object.entries(tags);
  if (pairs.length === 1 && tags.turn !== undefined) return `Turn ${tags.turn}`;
  return pairs.map(([name, value]) => `${name}: ${value}`).join(", ");
}

export function groupByTurn(commits: Commit[]): Group[] {
  const keyOf = (tags: Tags = {}): string => JSON.stringify(Object.entries(tags).sort());
  const groups: Group[] = [];
  let saves: Commit[] = [];
  const add = (tags: Tags | undefined, some: Commit[]): void => {
    const last = groups.at(-1);
    if (last && keyOf(last.tags) === keyOf(tags)) for (const commit of some) last.commits.push(commit);
    else if (some.length > 0) groups.push({ tags, commits: some });
  };
  for (const commit of commits) {
    if (commit.background) {
      saves.push(commit);
      continue;
    }
    const tags = turnOf(commit);
    add(keyOf(groups.at(-1)?.tags) === keyOf(tags) ? tags : undefined, saves);
    add(tags, [commit]);
    saves = [];
  }
  add(undefined, saves);
  return groups;
}

/** Each run of background saves as a list, and each other commit as itself. */
export function withSavesFolded(commits: Commit[]): (Commit | Commit[])[] {
  const rows: (Commit | Commit[])[] = [];
  for (const commit of commits) {
    const last = rows.at(-1);
    if (commit.background && Array.isArray(last)) last.push(commit);
    else rows.push(commit.background ? [commit] : commit);
  }
  return rows;
}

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
  const others = pairs.filter(([name]) => name !== "turn").map(([name, value]) => `${name}: ${value}`);
  return [tags.turn === undefined ? [] : `Turn ${tags.turn}`, others].flat().join(", ");
}

/** All that a turn's commits have in common, since two conversations may each have a turn 1. A tool call is only a part. */
function sharedTags(commits: Commit[], turn: Tags): Tags {
  const own = commits.filter(({ background }) => !background);
  const isShared = ([name, value]: [string, string]): boolean =>
    name !== "toolCall" && own.every(({ tags }) => tags?.[name] === value);
  return { ...Object.fromEntries(Object.entries(own[0]?.tags ?? {}).filter(isShared)), ...turn };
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
  return groups.map(({ tags, commits }) => ({ commits, tags: tags && sharedTags(commits, tags) }));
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

import { hash } from "node:crypto";
import type { Tables } from "../../namespace/database.ts";
import type { CommitBody, Tags } from "../format/record.ts";
import { tagKeys } from "./commit-filter.ts";

// Digests of each commit's tags, so that a turn's commits are found without a request. Those of collected commits stay
// for a while, so that a turn which history has only in part is told from a whole one.

const DIGEST_CHARACTERS = 12;
const MOST_COLLECTED = 4096;

/** What the index has of a commit. Both are null for one that it does not know. */
export interface IndexedTags {
  digests: string | null;
  /** Whether its labels tell all: it has no work of the background, and no untagged writes beside tagged ones. */
  plain: number | null;
}

function digestsOf(tags: Tags): string[] {
  return tagKeys(tags)
    .map((key) => hash("sha256", key, "base64url").slice(0, DIGEST_CHARACTERS))
    .sort();
}

export function indexTags(tables: Tables, revision: number, { labels, shared, background }: CommitBody): void {
  const digests = labels.map(({ tags = {} }) => digestsOf(tags).join(" ")).join("\n");
  const isPlain = !shared && !background && !labels.some((label) => label.background);
  tables.run("INSERT OR REPLACE INTO tags VALUES (?, ?, ?)", revision, digests, Number(isPlain));
}

/** A pattern for `GLOB` that the digests of each commit with these tags match. */
export function tagPattern(tags: Tags): string {
  return `*${digestsOf(tags).join("*")}*`;
}

/** For each label of a commit, whether it has all of `tags`. */
export function labelsWith(tags: Tags, digests: string): boolean[] {
  const wanted = digestsOf(tags);
  return digests.split("\n").map((label) => wanted.every((digest) => label.includes(digest)));
}

export function expireTags(tables: Tables, horizon: number): void {
  tables.run(
    `DELETE FROM tags WHERE revision < ? AND revision NOT IN
     (SELECT revision FROM tags WHERE revision < ? AND trim(digests, char(10)) <> '' ORDER BY revision DESC LIMIT ?)`,
    ...[horizon, horizon, MOST_COLLECTED],
  );
}

/** Whether a commit up to `horizon` had these tags. Undefined if the index began later. */
export function wereCollected(tables: Tables, horizon: number, tags: Tags): boolean | undefined {
  const found = tables.column<string>(
    "SELECT digests AS value FROM tags WHERE revision <= ? AND digests GLOB ?",
    ...[horizon, tagPattern(tags)],
  );
  if (found.some((digests) => labelsWith(tags, digests).includes(true))) return true;
  return horizon === 0 || tables.get("SELECT 1 FROM tags WHERE revision = ?", horizon) ? false : undefined;
}

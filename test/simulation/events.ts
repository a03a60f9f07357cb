/** What the runs are meant to bring about. They count each, so that none drops out of them unseen. */
export const EVENTS = [
  "a lazy writer",
  "a folder is copied",
  "a folder is moved",
  "a folder is removed",
  "a rewrite keeps some chunks",
  "reuse from history",
  "reuse from a snapshot",
  "reuse from a fork's origin",
  "reuse of several chunks",
  "reuse of what a collection has dropped meanwhile",
  "a policy changes within a tenure",
  "a field of the policy is cleared",
  "a PUT under a key that its writer did not name",
  "a quota refuses a write",
  "a command's text is left out",
  "a prune keeps a protected workspace",
  "a prune destroys a workspace",
  "a reference is read",
  "a reference is stale",
  "an append stores a reference whole",
  "an import mends a reference",
  "an upgrade",
  "an upgrade fences the last release",
  "the last release is refused",
  "a fork of a parent of format 1",
  "a parent of format 1 collects under a fork",
  "a parent collects under a fork of format 1",
  "a merge",
  "a merge on a stored base",
  "a copy",
  "a copy is brought up to date",
] as const;

export type Event = (typeof EVENTS)[number];
export type Tally = Partial<Record<Event, number>>;

/** Those that the effects of a commit show. */
export const EFFECTS: [RegExp, Event][] = [
  [/^copy \/d\d+$/, "a folder is copied"],
  [/^rename \/d\d+$/, "a folder is moved"],
  [/^remove \/d\d+$/, "a folder is removed"],
  [/^reuse \/book$/, "a rewrite keeps some chunks"],
];

export function addTo(total: Tally, tally: Tally) {
  for (const event of EVENTS) total[event] = (total[event] ?? 0) + (tally[event] ?? 0);
}

import { useEffect, useState } from "preact/hooks";
import type * as Api from "../api-types.ts";
import { get, urlOf } from "./api.ts";

const AT_ONCE = 25;

/** By time too, since a workspace that begins anew repeats its numbers. Null for one that the server has no size for. */
const known = new Map<string, Api.Size | null>();
const keyOf = ({ revision, time }: Api.Commit): string => `${revision} ${time}`;
const wanted = new Map<() => void, Api.Commit>();
let isAsking = false;

/** The size of a commit's change, which comes after the list that shows it. Null if it cannot be had. */
export function useSize(commit: Api.Commit): Api.Size | null | undefined {
  const key = keyOf(commit);
  const [isSettled, setSettled] = useState(false);
  useEffect(() => {
    if (known.has(key)) return;
    const wake = (): void => setSettled(true);
    wanted.set(wake, commit);
    if (!isAsking) void ask();
    return () => wanted.delete(wake);
  }, [key]);
  return known.get(key) ?? (isSettled || known.has(key) ? null : undefined);
}

async function ask(): Promise<void> {
  isAsking = true;
  // The other rows of a list come first.
  await new Promise((resolve) => setTimeout(resolve));
  while (wanted.size > 0) {
    const some = [...wanted].slice(0, AT_ONCE);
    const url = urlOf("sizes", { revisions: some.map(([, { revision }]) => revision).join() });
    const answer = await get<Api.Sizes>(url, new AbortController().signal).catch(() => undefined);
    for (const [wake, commit] of some) {
      if (answer) known.set(keyOf(commit), answer.sizes.find(({ revision }) => revision === commit.revision) ?? null);
      wanted.delete(wake);
      wake();
    }
  }
  isAsking = false;
}

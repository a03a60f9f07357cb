import { useEffect, useRef, useState } from "preact/hooks";
import type * as Api from "../api-types.ts";
import type { Params } from "./address.ts";
import { type Failure, get, urlOf } from "./api.ts";
import { useWorkspace } from "./workspace.ts";

/** One step goes on until it has so many commands, or has read so many pages of background saves or of misses. */
const STEP = { commands: 20, pages: 12 };
/** A page that stays open for days keeps the newest. */
const MOST_COMMITS = 2000;

interface State extends Api.Commits {
  /** The revision up to which it has all. Undefined until the first page has come. */
  upTo?: number | undefined;
  isLoading: boolean;
  failure?: Failure | undefined;
}

export interface CommitList extends State {
  loadOlder(): void;
}

/** The commits that match `filter`, newest first, with those that land later. Give its component the filter as a key. */
export function useCommits(filter: Params): CommitList {
  const workspace = useWorkspace();
  const { revision } = workspace;
  const [state, setState] = useState<State>({ commits: [], isLoading: true });
  const left = useRef(new AbortController()).current;
  const isBusy = useRef(false);
  const read = (params: Params): Promise<Api.Commits> => get(urlOf("commits", { ...filter, ...params }), left.signal);

  async function run(work: () => Promise<void>): Promise<void> {
    if (isBusy.current) return;
    isBusy.current = true;
    const failure = await work().then(
      () => undefined,
      (error: Failure) => error,
    );
    isBusy.current = false;
    setState((now) => ({ ...now, isLoading: false, failure }));
  }

  async function older(): Promise<void> {
    setState((now) => ({ ...now, isLoading: true, failure: undefined }));
    let before = state.upTo === undefined ? revision + 1 : state.next;
    for (let pages = 0, commands = 0; before !== undefined && pages < STEP.pages && commands < STEP.commands; pages++) {
      const { commits, next } = await read({ before });
      setState((now) => ({ ...now, commits: [...now.commits, ...commits], next, upTo: now.upTo ?? revision }));
      commands += commits.filter(({ background }) => !background).length;
      before = next;
    }
  }

  async function newer(after: number): Promise<void> {
    const page = await read({ before: revision + 1, after: after < revision ? after : undefined });
    setState((now) => {
      // After a gap, or in a workspace that has begun anew, the older ones do not follow.
      if (page.next !== undefined || after > revision) return { ...now, ...page, next: page.next, upTo: revision };
      const all = [...page.commits, ...now.commits];
      const last = all.length > Math.max(MOST_COMMITS, page.commits.length) ? all[now.commits.length - 1] : undefined;
      const commits = all.filter((commit) => commit.revision >= (last?.revision ?? 0));
      return { ...now, commits, next: last?.revision ?? now.next, upTo: revision };
    });
  }

  useEffect(() => {
    void run(older);
    return () => left.abort();
  }, []);
  const { upTo, failure } = state;
  const isBehind = upTo !== undefined && upTo !== revision;
  useEffect(() => {
    if (isBehind && !failure) void run(() => newer(upTo));
  }, [state, revision]);
  // After a failure it tries again whenever the server is heard from.
  useEffect(() => {
    if (isBehind && failure) void run(() => newer(upTo));
  }, [workspace]);
  return { ...state, loadOlder: () => void run(isBehind && failure ? () => newer(upTo) : older) };
}

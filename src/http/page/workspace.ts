import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type * as Api from "../api-types.ts";
import { type Failure, get, pause, urlOf, whileHidden } from "./api.ts";

const RETRY_MS = 2000;
/** A burst of commits is taken in a few at a time. */
const LEAST_GAP_MS = 250;

export const WorkspaceContext = createContext<Api.Summary | undefined>(undefined);

export function useWorkspace(): Api.Summary {
  return useContext(WorkspaceContext) as Api.Summary;
}

interface Followed {
  /** The last that was seen. */
  summary?: Api.Summary | Api.Place | undefined;
  failure?: Failure | undefined;
}

/** Follows the workspace's newest revision, and goes on trying while the server fails. */
export function useFollowed(): Followed {
  const [state, setState] = useState<Followed>({});
  useEffect(() => {
    const { signal } = new AbortController();
    async function follow(): Promise<void> {
      for (let after: number | undefined; ; await whileHidden()) {
        try {
          const summary = await get<Api.Summary | Api.Place>(urlOf("", { after }), signal);
          setState({ summary });
          if (!("revision" in summary)) return;
          await pause(after === undefined ? 0 : LEAST_GAP_MS);
          after = summary.revision;
        } catch (failure) {
          setState(({ summary }) => ({ summary, failure: failure as Failure }));
          after = undefined;
          await pause(RETRY_MS);
        }
      }
    }
    void follow();
  }, []);
  return state;
}

import { useEffect, useState } from "preact/hooks";
import type { Params } from "./address.ts";
import { type Failure, get, urlOf } from "./api.ts";

export interface Loaded<T> {
  data?: T | undefined;
  failure?: Failure | undefined;
  retry(): void;
}

/** Loads again when `version` changes, and shows the last answer meanwhile. Without a `call` it loads nothing. */
export function useLoaded<T>(call: string | undefined, params: Params = {}, version?: unknown): Loaded<T> {
  const url = call === undefined ? undefined : urlOf(call, params);
  const [state, setState] = useState<{ url?: string; data?: T; failure?: Failure; version?: unknown }>({});
  const [tries, setTries] = useState(0);
  // A stream of commits must not keep cancelling an answer that takes longer than the pause between them.
  const [wanted, setWanted] = useState(version);
  useEffect(() => {
    if (state.url === url && state.version === wanted) setWanted(version);
  }, [state, url, version, wanted]);
  useEffect(() => {
    if (url === undefined) return;
    const controller = new AbortController();
    const settle = (outcome: { data: T } | { failure: Failure }): void => {
      if (!controller.signal.aborted) setState({ url, version: wanted, ...outcome });
    };
    get<T>(url, controller.signal).then(
      (data) => settle({ data }),
      (failure) => settle({ failure }),
    );
    return () => controller.abort();
  }, [url, wanted, tries]);
  const retry = (): void => {
    setState({});
    setTries(tries + 1);
  };
  return state.url === url ? { data: state.data, failure: state.failure, retry } : { retry };
}

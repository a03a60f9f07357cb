import { useEffect, useState } from "preact/hooks";
import type { Tags } from "../api-types.ts";

// A view's address is the URL's fragment, such as #/files?path=/workspace/src. The query belongs to the server.

export type Params = Record<string, string | number | boolean | undefined>;

export interface Address {
  view: string;
  params: Record<string, string | undefined>;
}

export function queryOf(params: Params, start = ""): string {
  const query = new URLSearchParams(start);
  for (const [name, value] of Object.entries(params)) {
    if (value === undefined) query.delete(name);
    else query.set(name, String(value));
  }
  return query.size > 0 ? `?${String(query).replaceAll("%2F", "/")}` : "";
}

export function link(view: string, params: Params = {}): string {
  return `#/${view}${queryOf(params)}`;
}

function current(): Address {
  const [, view = "", query] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** The present view with some other parameters. */
export function changed(params: Params): string {
  const { view, params: now } = current();
  return link(view, { ...now, ...params });
}

/** The same, without a new entry in the browser's history. */
export function change(params: Params): void {
  history.replaceState(null, "", changed(params));
  dispatchEvent(new Event("hashchange"));
}

export function useAddress(): Address {
  const [address, setAddress] = useState(current);
  useEffect(() => {
    const update = (): void => setAddress(current());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return address;
}

export function tagParams(tags: Tags): Params {
  return Object.fromEntries(Object.entries(tags).map(([name, value]) => [`tag.${name}`, value]));
}

export function tagsIn(params: Address["params"]): Tags {
  const pairs = Object.entries(params).filter(([name]) => name.startsWith("tag."));
  return Object.fromEntries(pairs.map(([name, value = ""]) => [name.slice("tag.".length), value]));
}

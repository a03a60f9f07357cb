import type * as Api from "../api-types.ts";
import { type Params, queryOf } from "./address.ts";

export class Failure extends Error {
  /** The API's, or `OFFLINE`. */
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** It carries the page's own query, which may hold a token or name the workspace. */
export function urlOf(call: string, params: Params = {}): string {
  const given = Object.fromEntries(Object.entries(params).filter(([, value]) => value !== undefined));
  return `${location.origin}${location.pathname.replace(/\/?$/, "/")}api/${call}${queryOf(given, location.search)}`;
}

export function get<T>(url: string, signal: AbortSignal): Promise<T> {
  return request(url, { signal });
}

export function post<T>(call: string, body: object): Promise<T> {
  const headers = { "Content-Type": "application/json" };
  return request(urlOf(call), { method: "POST", headers, body: JSON.stringify(body) });
}

async function request<T>(url: string, init: RequestInit): Promise<T> {
  const unknown = init.method ? "; the change may have been made, so look at the timeline before you repeat it" : "";
  const response = await fetch(url, init).catch(() => {
    throw new Failure("OFFLINE", `the server does not answer; check that it is running${unknown}`);
  });
  const body: (T & Partial<Api.Failure>) | undefined = await response.json().catch(() => undefined);
  if (response.ok && body) return body;
  const { code = "EIO", message = `the server's answer (${response.status}) is not the API's${unknown}` } =
    body?.error ?? {};
  throw new Failure(code, message);
}

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** A tab in the background holds no connection, and lets the workspace go idle. */
export async function whileHidden(): Promise<void> {
  while (document.hidden)
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

import { html } from "hono/html";
import type * as Api from "./api-types.ts";

/** An answer that is no result. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string;
  /** More for the JSON body. */
  readonly details: object;

  constructor(status: number, code: string, message: string, details: object = {}) {
    super(message);
    this.status = status;
    this.code = code;
    this.details = details;
  }
}

/** For every response. Whatever a browser is made to open runs nothing, loads nothing, and has an origin of its own. */
export function safeHeaders(more: Record<string, string> = {}): Headers {
  return new Headers({
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    ...more,
  });
}

export function json<T>(body: T, status = 200): Response {
  return Response.json(body, { status, headers: safeHeaders() });
}

/** JSON, or a sentence for a person who has opened the address in a browser. */
export async function refuse(request: Request, { status, code, message, details }: Refusal): Promise<Response> {
  if (!request.headers.get("Accept")?.includes("text/html"))
    return json<Api.Failure>({ ...details, error: { code, message } }, status);
  const page = await html`<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>Cannot show this page</title><h1>Cannot show this page</h1>
<p>${message.charAt(0).toUpperCase() + message.slice(1)}.</p>`;
  return new Response(String(page), { status, headers: safeHeaders({ "Content-Type": "text/html; charset=utf-8" }) });
}

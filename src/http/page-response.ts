import { createHash } from "node:crypto";
import { safeHeaders } from "./responses.ts";

interface Page {
  html: string;
  headers: Record<string, string>;
}

let page: Promise<Page> | undefined;

/** One file, the same for everybody, which finds the API beside its own address. */
export async function pageResponse(request: Request): Promise<Response> {
  page ??= buildPage();
  const { html, headers } = await page;
  const isKnown = request.headers.get("If-None-Match") === headers.ETag;
  return new Response(isKnown ? null : html, { status: isKnown ? 304 : 200, headers: safeHeaders(headers) });
}

async function buildPage(): Promise<Page> {
  const { SCRIPT, STYLE, ICON } = await import("./page-bundle.js");
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Workspace</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${STYLE}</style>
<body><noscript>This page needs JavaScript. Allow it, and load the page again.</noscript>
<script type="module">${SCRIPT}</script>
`;
  const hash = (text: string): string => createHash("sha256").update(text).digest("base64");
  const policy = [
    "default-src 'none'",
    `script-src 'sha256-${hash(SCRIPT)}'`,
    `style-src 'sha256-${hash(STYLE)}'`,
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'self'",
    "require-trusted-types-for 'script'",
    "trusted-types colours",
    "worker-src blob:",
  ];
  const headers = {
    "Cache-Control": "private, no-cache",
    "Content-Security-Policy": policy.join("; "),
    "Content-Type": "text/html; charset=utf-8",
    ETag: `"${hash(html)}"`,
  };
  return { html, headers };
}

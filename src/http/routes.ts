import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { logCaught } from "../debug.ts";
import { KiB } from "../limits.ts";
import { changes, sizes } from "./api/changes.ts";
import { files } from "./api/files.ts";
import { commits, forks, snapshots, summary } from "./api/history.ts";
import { logs, processes } from "./api/processes.ts";
import { raw } from "./api/raw.ts";
import { apply, preview, REWRITES, snapshot } from "./api/writes.ts";
import { refusalFor } from "./failures.ts";
import { pageResponse } from "./page-response.ts";
import { Query } from "./query.ts";
import { json, Refusal, refuse } from "./responses.ts";
import type { Served } from "./served.ts";

const BODY_BYTES = 64 * KiB;

type Read = (served: Served, query: Query, signal: AbortSignal) => Promise<object>;
const READS: Record<string, Read> = {
  "/api": summary,
  "/api/commits": commits,
  "/api/sizes": sizes,
  "/api/changes": changes,
  "/api/files": files,
  "/api/snapshots": snapshots,
  "/api/forks": forks,
  "/api/processes": processes,
  "/api/logs": logs,
  ...Object.fromEntries(REWRITES.map((call) => [`/api/${call}`, preview(call)])),
};
const WRITES: Record<string, (served: Served, body: unknown) => Promise<object>> = {
  "/api/snapshots": snapshot,
  ...Object.fromEntries(REWRITES.map((call) => [`/api/${call}`, apply(call)])),
};

const app = new Hono<{ Bindings: { served: Served; path: string } }>({
  getPath: (_request, options) => options?.env?.path.replace(/\/$/, "") || "/",
});

app.use(async ({ req, env }, next) => {
  if (req.method !== "GET" && req.method !== "HEAD") checkWrite(req.raw, env.served);
  await next();
});
app.get("/", ({ req }) => pageResponse(req.raw));
app.get("/api/raw", ({ req, env }) => raw(env.served, req.raw));
for (const [path, read] of Object.entries(READS))
  app.get(path, async ({ req, env }) => json(await read(env.served, new Query(req.url), req.raw.signal)));

const tooLarge = (): never => {
  throw new Refusal(413, "EFBIG", `the body has more than ${BODY_BYTES} bytes`);
};
for (const [path, write] of Object.entries(WRITES)) {
  app.post(path, bodyLimit({ maxSize: BODY_BYTES, onError: tooLarge }), async ({ req, env }) => {
    // A form cannot send this type, and a script of another origin would have to ask first.
    if (!/^application\/json\s*(;|$)/i.test(req.header("Content-Type") ?? ""))
      throw new Refusal(415, "EINVAL", "send the body as application/json");
    const body = await req.json().catch((error) => {
      throw new Refusal(400, "EINVAL", `the body is no JSON: ${error.message}`);
    });
    return json(await write(env.served, body));
  });
}
app.notFound(({ req }) => {
  throw new Refusal(404, "ENOENT", `there is no ${req.method} ${req.path}`);
});
app.onError((error) => {
  throw error;
});

/** `path` is what follows the page's own. It rejects for a fault that is no failure of the workspace or the request. */
export async function respond(request: Request, path: string, served: Served): Promise<Response> {
  try {
    return await app.fetch(request, { served, path });
  } catch (error) {
    logCaught(error);
    const refusal = request.signal.aborted ? new Refusal(499, "EIO", "the client left") : refusalFor(error, served);
    if (!refusal) throw error;
    return refuse(request, refusal);
  }
}

function checkWrite(request: Request, served: Served): void {
  if (!isSameOrigin(request)) throw new Refusal(403, "EPERM", "a write from another origin is not taken");
  if (!served.write) throw new Refusal(403, "EROFS", "this access is read-only");
}

/**
 * Browsers send `Sec-Fetch-Site` to HTTPS and loopback, which also holds behind a proxy that changes the host, and else
 * `Origin`. A request with neither is not a page's.
 */
function isSameOrigin({ headers, url }: Request): boolean {
  const [site, origin] = [headers.get("Sec-Fetch-Site"), headers.get("Origin")];
  if (site !== null) return site === "same-origin";
  return origin === null || URL.parse(origin)?.origin === new URL(url).origin;
}

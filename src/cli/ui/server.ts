import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { logCaught } from "../../debug.ts";
import { refusalFor } from "../../http/failures.ts";
import { pageResponse } from "../../http/page-response.ts";
import { Query } from "../../http/query.ts";
import { json, Refusal, refuse } from "../../http/responses.ts";
import { respond } from "../../http/routes.ts";
import { InFlightCalls } from "../../in-flight-calls.ts";
import { UsageError } from "../failures.ts";
import { tell } from "../output.ts";
import type { Place } from "./place.ts";

/** With any port, since a tunnel may change that. A name that an outsider has pointed here is none of them. */
const LOOPBACK = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

export interface UiServer {
  /** With the token. It is in no cookie, which would also go to an agent's server on another port. */
  url: string;
  /** Lets a write that has begun finish. */
  close(): Promise<void>;
}

export async function listen(place: Place, port: number): Promise<UiServer> {
  const token = randomBytes(24).toString("base64url");
  const writes = new InFlightCalls();
  function handle(request: Request): Promise<Response> {
    const response = answer(request, place, token).catch((error) => {
      logCaught(error);
      const refusal = refusalFor(error, undefined);
      if (!refusal) tell(`s3cfs: ${error instanceof Error ? error.stack : error}`);
      return refuse(request, refusal ?? new Refusal(500, "EIO", "s3cfs ui has failed; its terminal has the reason"));
    });
    return request.method === "POST" ? writes.track(() => response) : response;
  }
  const server = createServer(getRequestListener(handle, { overrideGlobalObjects: false }));
  await once(server.listen(port, "127.0.0.1"), "listening").catch((error) => {
    throw error.code === "EADDRINUSE" ? new UsageError(`port ${port} is taken; give another --port, or none`) : error;
  });
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`,
    async close() {
      server.close();
      await writes.drain();
      server.closeAllConnections();
    },
  };
}

async function answer(request: Request, place: Place, token: string): Promise<Response> {
  if (!LOOPBACK.test(request.headers.get("Host") ?? ""))
    throw new Refusal(403, "EACCES", "s3cfs ui answers only as 127.0.0.1 or localhost");
  const query = new Query(request.url);
  const given = /^Bearer +(.*)/i.exec(request.headers.get("Authorization") ?? "")?.[1] ?? query.text("token") ?? "";
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  if (!timingSafeEqual(digest(given), digest(token)))
    throw new Refusal(403, "EACCES", "the token is missing or old; open the address that s3cfs ui has printed");

  const path = new URL(request.url).pathname.replace(/\/$/, "");
  const isRead = request.method === "GET" || request.method === "HEAD";
  if (isRead && path === "") return pageResponse(request);
  if (isRead && path === "/api/workspaces") return json(await place.listing.page(query));
  const served = await place.serve(query.text("workspace"));
  if (served) return respond(request, path, served);
  if (isRead && path === "/api") return json({ place: place.name });
  throw new Refusal(400, "EINVAL", "name a workspace by its prefix, as workspace=PREFIX; api/workspaces lists them");
}

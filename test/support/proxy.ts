import { hash } from "node:crypto";
import { once } from "node:events";
import {
  Agent,
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  request,
  type ServerResponse,
} from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Hash } from "@smithy/core/serde";
import { SignatureV4 } from "@smithy/signature-v4";
import { MINIO_CREDENTIALS } from "./minio-server.ts";

export interface ProxiedRequest {
  kind: "get" | "put" | "list" | "delete" | "other";
  method: string;
  url: string;
  /** The object's key or, for a listing, its prefix. */
  key: string;
  headers: IncomingHttpHeaders;
  requestBytes: number;
  responseBytes: number;
  /** Unset until the client has been answered. */
  status?: number;
  /** One more than the highest round of the requests that had been answered when this one arrived. */
  round: number;
}

export type Fault =
  /** Answer with an S3 error; the store sees nothing. */
  | { type: "status"; status: number; code?: string; message?: string; headers?: Record<string, string> }
  /** Close the connection; the store sees nothing. */
  | { type: "reset" }
  /** The store carries the request out, and then the connection closes. */
  | { type: "lose-reply" }
  /** Send the headers and half of the body; then nothing more, or close the connection. */
  | { type: "stall-body" | "cut-body" }
  /** Wait before the store sees the request, or before the client sees the reply. Without `until`, for ever. */
  | { type: "hold" | "hold-reply"; until?: Promise<unknown> }
  /** Pass the request on without If-Match and If-None-Match. */
  | { type: "strip-conditions" }
  /** Pass the request on without the headers of this pattern. */
  | { type: "strip-headers"; names: RegExp }
  /** Answer 200 at once, and send white space for `ms` before the store's reply. */
  | { type: "white-space"; ms: number }
  /** Of a bulk delete, pass on only the first `keys`, and answer SlowDown for each of the others. */
  | { type: "slow-down-keys"; keys: number };

export interface S3Proxy {
  /** Use as `{ ...bucket, endpoint: proxy.endpoint }`. */
  readonly endpoint: string;
  readonly requests: ProxiedRequest[];
  /** Added to each request. `roundTrips` needs some, so that parallel requests overlap. */
  latencyMs: number;
  /** Asked about each request, once its body has arrived. */
  fault: ((request: ProxiedRequest) => Fault | undefined) | undefined;
  count(kind?: ProxiedRequest["kind"]): number;
  /** The longest chain of requests in which each began after the one before was answered. */
  roundTrips(): number;
  openSockets(): number;
  /** Forgets the requests so far. */
  clear(): void;
  close(): Promise<void>;
}

const ERROR_CODES: Record<number, string> = {
  403: "AccessDenied",
  404: "NoSuchKey",
  408: "RequestTimeout",
  409: "ConditionalRequestConflict",
  412: "PreconditionFailed",
  501: "NotImplemented",
  503: "SlowDown",
};

/** A loopback proxy in front of a path-style S3 server. */
export async function startProxy(target: string, options: { latencyMs?: number } = {}): Promise<S3Proxy> {
  const agent = new Agent({ keepAlive: true });
  const sockets = new Set<Socket>();
  let answeredRound = 0;

  async function serve(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const entry = describe(incoming, answeredRound + 1);
    proxy.requests.push(entry);
    const body = await buffer(incoming);
    entry.requestBytes = body.length;
    const fault = proxy.fault?.(entry);
    if (proxy.latencyMs > 0) await sleep(proxy.latencyMs);
    if (fault?.type === "reset") return void incoming.socket.destroy();
    if (fault?.type === "hold") await (fault.until ?? new Promise(() => {}));
    const reply = await answer(target, agent, entry, body, fault);
    if (fault?.type === "lose-reply") return void incoming.socket.destroy();
    if (fault?.type === "hold-reply") await (fault.until ?? new Promise(() => {}));

    entry.status = reply.status;
    entry.responseBytes = reply.body.length;
    if (proxy.requests.includes(entry, -1000)) answeredRound = Math.max(answeredRound, entry.round);
    if (fault?.type === "white-space") return dribble(outgoing, reply, fault.ms);
    outgoing.writeHead(reply.status, reply.headers);
    if (fault?.type !== "stall-body" && fault?.type !== "cut-body") return void outgoing.end(reply.body);
    outgoing.write(reply.body.subarray(0, reply.body.length >> 1), () => {
      if (fault.type === "cut-body") incoming.socket.destroy();
    });
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, (incoming, outgoing) => {
    serve(incoming, outgoing).catch(() => incoming.socket.destroy());
  });
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");

  const proxy: S3Proxy = {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [],
    latencyMs: options.latencyMs ?? 0,
    fault: undefined,
    count: (kind) => proxy.requests.filter((entry) => kind === undefined || entry.kind === kind).length,
    roundTrips: () => proxy.requests.reduce((most, entry) => Math.max(most, entry.round), 0),
    openSockets: () => sockets.size,
    clear() {
      proxy.requests.length = 0;
      answeredRound = 0;
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      agent.destroy();
      await closed;
    },
  };
  return proxy;
}

interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

function describe({ method = "", url = "", headers }: IncomingMessage, round: number): ProxiedRequest {
  const [path = "", search] = url.split("?");
  const query = new URLSearchParams(search);
  const key = query.get("prefix") ?? decodeURIComponent(path.split("/").slice(2).join("/"));
  const kinds: Record<string, ProxiedRequest["kind"]> = { GET: "get", HEAD: "get", PUT: "put", DELETE: "delete" };
  const kind = query.has("list-type") ? "list" : query.has("delete") ? "delete" : (kinds[method] ?? "other");
  return { kind, method, url, key, headers, requestBytes: 0, responseBytes: 0, round };
}

async function answer(
  target: string,
  agent: Agent,
  entry: ProxiedRequest,
  body: Buffer,
  fault?: Fault,
): Promise<Reply> {
  const send = (headers: IncomingHttpHeaders, sent = body): Promise<Reply> =>
    forward(target, agent, entry, headers, sent);
  switch (fault?.type) {
    case "status":
      return errorReply(fault);
    case "strip-conditions":
      return send(await signedWithout(entry, /^if-(none-)?match$/));
    case "strip-headers":
      return send(await signedWithout(entry, fault.names));
    case "slow-down-keys": {
      const keys = `${body}`.match(/<Key>.*?<\/Key>/g) ?? [];
      const served = keys.slice(0, fault.keys).map((key) => `<Object>${key}</Object>`);
      const sent = Buffer.from(`<Delete>${served.join("")}</Delete>`);
      const digests = { "content-md5": hash("md5", sent, "base64"), "x-amz-content-sha256": hash("sha256", sent) };
      const headers = { ...entry.headers, ...digests, "content-length": `${sent.length}` };
      if (served.length > 0) await send(await signedWithout({ ...entry, headers }, /checksum/), sent);
      const errors = keys.slice(fault.keys).map((key) => `<Error>${key}<Code>SlowDown</Code></Error>`);
      return { status: 200, headers: {}, body: Buffer.from(`<DeleteResult>${errors.join("")}</DeleteResult>`) };
    }
    default:
      return send(entry.headers);
  }
}

async function dribble(outgoing: ServerResponse, { body }: Reply, ms: number): Promise<void> {
  outgoing.writeHead(200, { "content-type": "application/xml" });
  outgoing.write('<?xml version="1.0" encoding="UTF-8"?>');
  for (let waited = 0; waited < ms; waited += 50) await sleep(50).then(() => outgoing.write(" "));
  outgoing.end(`${body}`.replace(/^<\?xml.*?>/, ""));
}

function errorReply({ status, code, message = "injected by the test", headers }: Fault & { type: "status" }): Reply {
  const name = code ?? ERROR_CODES[status] ?? "InternalError";
  const body = Buffer.from(`<Error><Code>${name}</Code><Message>${message}</Message></Error>`);
  return {
    status,
    headers: { "content-type": "application/xml", "content-length": `${body.length}`, ...headers },
    body,
  };
}

async function forward(
  target: string,
  agent: Agent,
  { method, url }: ProxiedRequest,
  headers: IncomingHttpHeaders,
  body: Buffer,
): Promise<Reply> {
  const { hostname, port } = new URL(target);
  const upstream = request({ hostname, port, path: url, method, headers, agent });
  upstream.on("error", () => {});
  const [reply] = (await once(upstream.end(body), "response")) as [IncomingMessage];
  const { connection: _, "keep-alive": __, ...passed } = reply.headers;
  // MinIO drops a connection on which it has refused a body.
  if (method === "PUT" && (reply.statusCode ?? 0) >= 400) upstream.shouldKeepAlive = false;
  return { status: reply.statusCode ?? 502, headers: passed, body: await buffer(reply) };
}

/** Headers are part of the signature, so the request is signed again. */
async function signedWithout({ method, url, headers }: ProxiedRequest, names: RegExp): Promise<IncomingHttpHeaders> {
  const kept = Object.fromEntries(
    Object.entries(headers).filter(([name]) => name !== "authorization" && !names.test(name)),
  );
  const [path = "", search] = url.split("?");
  const signer = new SignatureV4({
    credentials: MINIO_CREDENTIALS,
    region: "us-east-1",
    service: "s3",
    sha256: Hash.bind(null, "sha256"),
    uriEscapePath: false,
  });
  const query = Object.fromEntries(new URLSearchParams(search));
  const signed = await signer.sign({ method, protocol: "http:", hostname: "", path, query, headers: kept as never });
  return signed.headers;
}

import { createServer, type IncomingMessage, type Server, ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { logCaught, logging } from "../../debug.ts";
import { headBytes, pairs, without } from "./headers.ts";
import { asSocket } from "./hops.ts";
import { Refusal } from "./refusal.ts";

/** One request of a guest's, and its answer. */
export interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
  /** The guest's connection, if it asks for a WebSocket. */
  upgrade?: Duplex;
}

export interface RequestHandlers {
  /** It may reject until the answer has begun. */
  request(exchange: Exchange): Promise<void>;
  /** For CONNECT. It may reject until it has written to the connection. */
  tunnel?(request: IncomingMessage, connection: Duplex): Promise<void>;
  /** Most programs drop the body of a failed CONNECT, so the same words should reach the command's stderr. */
  notify(notice: string): void;
}

export const HEAD_BYTES: number = 64 * 1024;
/** Requests that one connection may have sent ahead of their answers. apt sends 10. */
const PIPELINED = 16;

/** Reads the HTTP requests of one connection, which may be any stream. */
export function serveRequests(connection: Duplex, handlers: RequestHandlers): void {
  const refusalOf = (error: unknown): Refusal => {
    const refusal = error instanceof Refusal ? error : new Refusal(502, "the proxy could not pass a request on");
    if (refusal.status !== 400 && !connection.destroyed) handlers.notify(refusal.message);
    return refusal;
  };
  let unanswered = 0;
  const answer = (request: IncomingMessage, response: ServerResponse, upgrade?: Duplex): void => {
    if (++unanswered > PIPELINED) return void connection.destroy();
    response.once("close", () => unanswered--);
    handlers.request({ request, response, upgrade }).catch(logging((error) => refuse(response, refusalOf(error))));
  };

  const server = createServer({ maxHeaderSize: HEAD_BYTES, keepAliveTimeout: 0, ...ONLY_WEBSOCKETS });
  server.on("request", answer).on("checkContinue", answer).on("checkExpectation", answer);
  server.on("clientError", () => hangUp(connection, new Refusal(400, "that is not an HTTP request")));
  server.on("connect", (request, _, head) => {
    if (unanswered > 0 || !handlers.tunnel) return void connection.destroy();
    if (head.length > 0) connection.unshift(head);
    handlers.tunnel(request, connection).catch(logging((error) => hangUp(connection, refusalOf(error))));
  });
  server.on("upgrade", (request, _, head) => {
    if (unanswered > 0) return void connection.destroy();
    if (head.length > 0) connection.unshift(head);
    if (isWebSocket(request)) return answer(request, lastResponse(request, connection), connection);
    // Before Node 22.21 every upgrade comes here. It is read again as an ordinary request.
    const line = `${request.method} ${request.url} HTTP/${request.httpVersion}`;
    connection.unshift(headBytes(line, without(pairs(request.rawHeaders), /^upgrade$/i)));
    feed(server, connection);
  });
  feed(server, connection.on("error", logCaught));
}

const ONLY_WEBSOCKETS: object = { shouldUpgradeCallback: isWebSocket };

function isWebSocket({ method, headers }: IncomingMessage): boolean {
  const hasBody = "transfer-encoding" in headers || Number(headers["content-length"]) > 0;
  return method === "GET" && !hasBody && headers.upgrade?.toLowerCase() === "websocket";
}

function feed(server: Server, connection: Duplex): void {
  server.emit("connection", asSocket(connection));
  // With a second listener, the server reads the stream and not the handle under it, so `unshift` keeps its order.
  connection.once("data", () => {}).resume();
}

/** For an upgrade that does not come about. */
function lastResponse(request: IncomingMessage, connection: Duplex): ServerResponse {
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(asSocket(connection));
  connection.on("drain", () => response.emit("drain"));
  return response.once("finish", () => connection.end().resume());
}

function refuse(response: ServerResponse, { status, body }: Refusal): void {
  if (response.headersSent) return void response.destroy();
  const headers = { "Content-Type": "text/plain", "Content-Length": Buffer.byteLength(body), Connection: "close" };
  response.writeHead(status, STATUS_CODES[status], headers).end(body);
}

function hangUp(connection: Duplex, { status, body }: Refusal): void {
  if (!connection.writable) return;
  const head = headBytes(`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, [
    ["Content-Length", `${Buffer.byteLength(body)}`],
    ["Connection", "close"],
  ]);
  connection.end(Buffer.concat([head, Buffer.from(body)])).resume();
}

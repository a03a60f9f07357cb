import { Agent, type ClientRequest, type IncomingMessage, type ServerResponse, request as send } from "node:http";
import { Duplex, type Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { logCaught, logging } from "../../debug.ts";
import { splice } from "../splice.ts";
import { endToEnd, type Header, headBytes } from "./headers.ts";
import { asSocket } from "./hops.ts";
import { failure } from "./refusal.ts";
import { type Exchange, HEAD_BYTES } from "./requests.ts";
import type { Target } from "./targets.ts";

/** Changes a reply on its way to the guest. */
export interface ReplyFilter {
  /** For the status line, and the names and values of headers and trailers. */
  text(text: string): string;
  /** The streams that the body passes through, and the headers that fit their result. May throw a `Refusal`. */
  body(reply: IncomingMessage, headers: Header[]): { stages: Transform[]; headers: Header[] };
  /** For the frames of a WebSocket. */
  frames(): Transform;
}

/** A request's end-to-end headers as they are to be sent, and what is to be done to its reply. */
export interface Rewrite {
  headers: Header[];
  filter?: ReplyFilter;
}

export interface Forwarding extends Rewrite {
  target: Target;
  agent: Agent;
  /** As in the request line. */
  path: string;
}

/** The process's own agent would hand a kept connection from one tenant to the next. */
export function agentOf(connect: () => Promise<Duplex>, keepAlive: boolean): Agent {
  // An agent forgets a connection when it closes, which one that is half open never does.
  const closing = (connection: Duplex): Duplex => asSocket(connection).once("end", () => connection.destroy());
  const createConnection = (_: unknown, done: (error: unknown, socket?: Duplex) => void): void =>
    void connect().then((connection) => done(null, closing(connection)), logging(done));
  return Object.assign(new Agent({ keepAlive }), { createConnection });
}

/** Passes one request on, and its reply back. It follows no redirect. */
export async function forward(exchange: Exchange, forwarding: Forwarding): Promise<void> {
  const { request, response } = exchange;
  const { target, agent, path } = forwarding;
  if (request.socket.destroyed) return;
  const outgoing = send({ ...target, agent, method: request.method, path, setHost: false, maxHeaderSize: HEAD_BYTES });
  outgoing.on("error", logCaught);
  try {
    for (const [name, value] of [...forwarding.headers, ...framing(exchange)]) outgoing.appendHeader(name, value);
    const reply = await replyTo(outgoing, exchange);
    if (reply.statusCode === 407) throw failure(target, "the next proxy answered 407");
    if (reply.statusCode !== 101) await relayReply(reply, exchange, forwarding.filter);
    else if (exchange.upgrade) joinWebSocket(reply, exchange.upgrade, forwarding.filter);
    else throw failure(target, "it changed to another protocol");
  } catch (error) {
    outgoing.destroy();
    // A kept connection was closed just as it was used. Clients try again when they see that for themselves.
    const wasDropped = outgoing.reusedSocket && (error as NodeJS.ErrnoException).code === "ECONNRESET";
    if (!wasDropped && !response.headersSent) throw failure(target, "cannot be reached", error);
    logCaught(error);
    response.destroy();
  } finally {
    // The reply may have come before the whole request was sent.
    if (!outgoing.writableEnded) outgoing.destroy();
    request.unpipe(outgoing).resume();
  }
}

function framing({ request: { method = "", headers }, upgrade }: Exchange): Header[] {
  if (upgrade) return [["Connection", "Upgrade"] as Header, ["Upgrade", "websocket"]];
  const codings = headers["transfer-encoding"];
  if (codings) return [["Transfer-Encoding", codings]];
  // Node would send the empty body in chunks, which some servers refuse.
  return "content-length" in headers || /^(?:GET|HEAD|DELETE|OPTIONS|TRACE)$/.test(method)
    ? []
    : [["Content-Length", "0"]];
}

function replyTo(outgoing: ClientRequest, { request, response, upgrade }: Exchange): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    response.once("close", () => response.writableFinished || outgoing.destroy());
    outgoing.on("error", reject).once("response", resolve);
    outgoing.once("continue", () => request.headers.expect && response.writeContinue());
    outgoing.once("upgrade", (reply, socket, head) => {
      if (head.length > 0) socket.unshift(head);
      if (!upgrade) socket.destroy();
      resolve(reply);
    });
    if (upgrade) return void outgoing.end();
    outgoing.flushHeaders();
    request.once("end", () => outgoing.addTrailers(endToEnd(request.rawTrailers))).pipe(outgoing);
  });
}

async function relayReply(
  reply: IncomingMessage,
  { request, response }: Exchange,
  filter?: ReplyFilter,
): Promise<void> {
  const { statusCode = 0, statusMessage = "" } = reply;
  const isEmpty =
    request.method === "HEAD" || [204, 304].includes(statusCode) || reply.headers["content-length"] === "0";
  const given = shown(reply.rawHeaders, filter);
  const { stages, headers } = filter && !isEmpty ? filter.body(reply, given) : { stages: [], headers: given };
  response.sendDate = false;
  response.writeHead(statusCode, filter?.text(statusMessage) ?? statusMessage, headers.flat());
  response.flushHeaders();
  (stages.at(-1) ?? reply).once("end", () => addTrailers(response, shown(reply.rawTrailers, filter)));
  await pipeline([reply, ...stages, response]);
}

function addTrailers(response: ServerResponse, trailers: Header[]): void {
  if (trailers.length > 0) response.addTrailers(trailers);
}

function joinWebSocket(reply: IncomingMessage, guest: Duplex, filter?: ReplyFilter): void {
  const far = reply.socket;
  const headers: Header[] = [["Connection", "Upgrade"], ["Upgrade", "websocket"], ...shown(reply.rawHeaders, filter)];
  guest.write(headBytes("HTTP/1.1 101 Switching Protocols", headers));
  splice(guest, filter ? readThrough(far, filter.frames()) : far);
}

function readThrough(connection: Duplex, stage: Transform): Duplex {
  pipeline(connection, stage).catch(logCaught);
  return Duplex.from({ readable: stage, writable: connection }).on("error", logCaught);
}

function shown(raw: string[], filter?: ReplyFilter): Header[] {
  return endToEnd(raw).map((header) => (filter ? [filter.text(header[0]), filter.text(header[1])] : header));
}

import { once } from "node:events";
import { request } from "node:http";
import { connect, isIP, type LookupFunction, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { logCaught } from "../../debug.ts";
import { SPLICED_SOCKET } from "../splice.ts";
import { PacedTls } from "./paced-tls.ts";
import { failure } from "./refusal.ts";
import { authorityOf, type Target } from "./targets.ts";

/** Is given each connection as it is begun, in order to end it when it is no longer wanted. */
export type Owner = (connection: Duplex) => void;

/** The next step to a target: the target itself, or an HTTP proxy. */
export interface Hop {
  connect(own: Owner): Promise<Duplex>;
  /** Only a proxy has it. */
  proxy?: { authorization?: string };
}

/** With `addresses`, the name is not looked up again: a second query could be answered differently. */
export function directHop({ host, port }: Target, addresses?: string[]): Hop {
  return {
    async connect(own) {
      const lookup = addresses && answering(addresses);
      const socket = connect({ host, port, ...(lookup && { lookup }), ...SPLICED_SOCKET }).on("error", logCaught);
      own(socket);
      await once(socket, "connect");
      return socket;
    },
  };
}

/** A connection whose bytes reach the target. Rejects with a `Refusal`. */
export async function openTunnel(hop: Hop, target: Target, own: Owner): Promise<Duplex> {
  try {
    const connection = await hop.connect(own);
    if (hop.proxy) await askForTunnel(connection, target, hop.proxy.authorization);
    return connection;
  } catch (error) {
    throw failure(target, hop.proxy ? "cannot be reached through the next proxy" : "cannot be reached", error);
  }
}

/** Begins TLS as a client, and verifies the certificate whatever NODE_TLS_REJECT_UNAUTHORIZED says. */
export async function secure(socket: Duplex, host: string): Promise<Duplex> {
  const names = isIP(host) ? { host } : { host, servername: host };
  const secured = connectTls({ socket, ...names, rejectUnauthorized: true }).on("error", logCaught);
  socket.once("close", () => socket.readableEnded || secured.destroy(new Error("the connection was closed")));
  await once(secured, "secureConnect");
  // Given the socket itself, Node's HTTP client takes a session ticket that has just come for a reply out of turn.
  return new PacedTls(secured, socket).on("error", logCaught);
}

/** Adds what `node:http` asks of a socket, beyond being a stream. */
export function asSocket(stream: Duplex): Socket {
  for (const name of ["setTimeout", "setNoDelay", "setKeepAlive", "ref", "unref"]) {
    if (!(name in stream)) Object.assign(stream, { [name]: () => stream });
  }
  return stream as Socket;
}

async function askForTunnel(connection: Duplex, target: Target, authorization: string | undefined): Promise<void> {
  const path = authorityOf(target);
  const headers = {
    Host: path,
    Connection: "keep-alive",
    ...(authorization && { "Proxy-Authorization": authorization }),
  };
  const asking = request({ method: "CONNECT", path, headers, createConnection: () => asSocket(connection) });
  const status = await new Promise<number>((resolve, reject) => {
    asking.on("error", reject).end();
    asking.once("connect", ({ statusCode = 0 }, _, head) => {
      if (head.length > 0) connection.unshift(head);
      resolve(statusCode);
    });
  });
  if (status >= 200 && status < 300) return;
  connection.destroy();
  throw failure(target, `the next proxy answered ${status}`);
}

function answering(addresses: string[]): LookupFunction {
  const all = addresses.map((address) => ({ address, family: isIP(address) }));
  return (_, options, callback) =>
    process.nextTick(() => (options.all ? callback(null, all) : callback(null, addresses[0] ?? "", all[0]?.family)));
}

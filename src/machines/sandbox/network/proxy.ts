import dns from "node:dns";
import { once } from "node:events";
import { Agent, type Server as HttpServer, type IncomingMessage } from "node:http";
import { connect, isIP, type LookupFunction, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import pLimit from "p-limit";
import { type PrepareRequestFunctionResult, RequestError, Server } from "proxy-chain";
import { logCaught, logging } from "../../../debug.ts";
import { SPLICED_SOCKET, splice } from "../../../host/splice.ts";
import { type Allowlist, canonicalHost } from "./allowlist.ts";

/** Requests that one connection may have sent ahead of their answers. apt sends 10. */
const PIPELINED = 16;

/** What the server holds for one connection of a guest's. It all ends with that. */
interface Caller {
  /** The process's own agent would hand a kept connection from one tenant to the next. */
  agent: Agent;
  unanswered: number;
}

/** One sandbox's HTTP proxy. It listens nowhere, so no other tenant or user of the machine can reach it. */
export class AllowlistProxy {
  readonly #allowlist: Allowlist;
  readonly #notify: (notice: string) => void;
  readonly #proxy: Server;
  readonly #callers = new WeakMap<Duplex, Caller>();
  readonly #tunnels = new Set<Socket>();
  /** Lookups share a few threads with the server's own. */
  readonly #inTurn = pLimit(1);
  readonly #lookups = new Map<string, { askers: Set<Duplex>; addresses: Promise<string[]> }>();

  constructor(allowlist: Allowlist, notify: (notice: string) => void) {
    this.#allowlist = allowlist;
    this.#notify = notify;
    this.#proxy = new Server({
      prepareRequestFunction: ({ request, hostname, port, isHttp }) =>
        this.#prepare(request, canonicalHost(hostname), Number(port), isHttp),
    });
    this.#proxy.server.prependListener("request", ({ socket }, response) => {
      const caller = this.#callers.get(socket) as Caller;
      if (++caller.unanswered > PIPELINED) socket.destroy();
      response.once("close", () => caller.unanswered--);
    });
  }

  /** Takes a connection that a guest has made. */
  accept(connection: Duplex): void {
    const agent = new Agent();
    this.#callers.set(connection, { agent, unanswered: 0 });
    connection.once("close", () => agent.destroy());
    // What the library asks of a socket, beyond being a stream.
    this.#proxy.server.emit("connection", Object.assign(connection, { remoteAddress: "127.0.0.1", setTimeout() {} }));
  }

  close(): void {
    this.#proxy.closeConnections();
    for (const tunnel of this.#tunnels) tunnel.destroy();
  }

  async #prepare(
    { socket: guest }: IncomingMessage,
    host: string | undefined,
    port: number,
    isHttp: boolean,
  ): Promise<PrepareRequestFunctionResult> {
    if (!host) throw new RequestError("That is no host's name.\n", 400);
    const target = `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
    // Most programs drop the body of a failed CONNECT, so the command's stderr gets the same words.
    const refuse = (status: number, notice: string): never => {
      if (!guest.destroyed) this.#notify(notice);
      throw new RequestError(`sandbox: ${notice}\n`, status);
    };
    const failure = (what: string) => (error: NodeJS.ErrnoException) =>
      refuse(502, `${target} is allowed, but ${what} (${error.code ?? "no answer"})`);

    const verdict = await this.#allowlist
      .judge(host, port, (name) => this.#resolve(name, guest))
      .catch(logging(failure("its name was not found")));
    if ("refusal" in verdict) return refuse(403, `the connection to ${target} was refused: ${verdict.refusal}`);
    if (guest.destroyed) throw new RequestError("Nobody is waiting.\n", 400);
    const lookup = answering(verdict.addresses);
    if (isHttp) return { httpAgent: this.#callers.get(guest)?.agent, dnsLookup: lookup as typeof dns.lookup };

    // The library's own tunnel would leave the far side open for as long as that likes, also past the sandbox's end.
    const tunnel = connect({ host, port, lookup, ...SPLICED_SOCKET }).on("error", logCaught);
    this.#tunnels.add(tunnel);
    tunnel.once("close", () => this.#tunnels.delete(tunnel));
    const giveUp = (): void => void tunnel.destroy(new Error("the guest has gone"));
    guest.once("close", giveUp);
    await once(tunnel, "connect").catch(logging(failure("cannot be reached")));
    const emit = (): void => splice(guest.off("close", giveUp), tunnel);
    return { customConnectServer: { emit } as unknown as HttpServer };
  }

  /** Those who ask for one name at the same time share a lookup, which is skipped if they have all gone. */
  #resolve(name: string, guest: Duplex): Promise<string[]> {
    const askers = this.#lookups.get(name)?.askers ?? new Set();
    const addresses =
      this.#lookups.get(name)?.addresses ??
      this.#inTurn(async () => {
        if ([...askers].every((asker) => asker.destroyed)) return [];
        return (await dns.promises.lookup(name, { all: true })).map(({ address }) => address);
      }).finally(() => this.#lookups.delete(name));
    this.#lookups.set(name, { askers: askers.add(guest), addresses });
    return addresses;
  }
}

/** Gives the addresses that were judged. A second query could be answered differently. */
function answering(addresses: string[]): LookupFunction {
  const all = addresses.map((address) => ({ address, family: isIP(address) }));
  return (_, options, callback) =>
    process.nextTick(() => (options.all ? callback(null, all) : callback(null, addresses[0] ?? "", all[0]?.family)));
}

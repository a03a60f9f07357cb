import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { TLSSocket } from "node:tls";
import { logCaught } from "../../../../debug.ts";
import { agentOf, forward, type Rewrite } from "../../../../host/proxy/forward.ts";
import { endToEnd, type Header } from "../../../../host/proxy/headers.ts";
import { type Hop, secure } from "../../../../host/proxy/hops.ts";
import type { Route } from "../../../../host/proxy/http-proxy.ts";
import { PacedTls } from "../../../../host/proxy/paced-tls.ts";
import { failure } from "../../../../host/proxy/refusal.ts";
import { serveRequests } from "../../../../host/proxy/requests.ts";
import { authorityOf, matches, parseAbsoluteUrl, parseAuthority, type Target } from "../../../../host/proxy/targets.ts";
import { splice } from "../../../../host/splice.ts";
import { masking } from "../masking/reply-filter.ts";
import type { Authority } from "./authority.ts";
import { sniff } from "./sniff.ts";
import type { Vault } from "./vault.ts";

/** How requests travel from the server to a target. */
interface Leg {
  target: Target;
  isTls: boolean;
  isLoopback: boolean;
  /** Further texts that a reply must not show. */
  alsoHide: string[];
}

type Dial = () => Promise<Duplex>;

/** Reads the requests to the secrets' hosts, puts the values in, and masks them in the replies. */
export class Interceptor {
  readonly #authority: Authority;
  readonly #vault: Vault;
  readonly #notify: (notice: string) => void;

  constructor(vault: Vault, authority: Authority, notify: (notice: string) => void) {
    this.#vault = vault;
    this.#authority = authority;
    this.#notify = notify;
  }

  /** Undefined if no secret is for that target. */
  route(target: Target, hop: Hop, way: Pick<Leg, "isLoopback" | "alsoHide">): Route | undefined {
    if (!matches(this.#vault.hosts, target)) return undefined;
    const leg = { ...way, target, isTls: false };
    return {
      hop,
      rewrite: (request) => this.#rewrite(request, leg),
      join: (guest, far, redial) => this.#join(guest, far, redial, leg),
    };
  }

  async #join(guest: Duplex, far: Duplex, redial: Dial, leg: Leg): Promise<void> {
    const protocol = await sniff(guest, far);
    if (protocol === "other") splice(guest, far);
    else if (protocol === "http") this.#serve(guest, Promise.resolve(far), redial, leg);
    else await this.#openTls(guest, far, redial, { ...leg, isTls: true });
  }

  async #openTls(guest: Duplex, far: Duplex, redial: Dial, leg: Leg): Promise<void> {
    const { target } = leg;
    const verify = (connection: Duplex): Promise<Duplex> =>
      secure(connection, target.host).catch((error) => {
        throw failure(target, "TLS with it failed", error);
      });
    const first = verify(far);
    // After a failure the guest still gets its handshake, and then the reason as a 502.
    const [verified, secureContext] = await Promise.all([
      first.catch(logCaught),
      this.#authority.contextFor(target.host),
    ]);
    if (guest.destroyed) return;
    const tls = new TLSSocket(guest as TLSSocket, { isServer: true, secureContext, ALPNProtocols: ["http/1.1"] });
    const opened = new PacedTls(tls, guest).on("error", logCaught);
    guest.once("close", () => opened.destroy());
    if ((await sniff(opened, verified)) === "http") this.#serve(opened, first, () => redial().then(verify), leg);
    else if (verified) splice(opened, verified);
    else opened.destroy();
  }

  #serve(guest: Duplex, first: Promise<Duplex>, redial: Dial, leg: Leg): void {
    const unused = [first];
    const agent = agentOf(async () => {
      const far = await unused.pop();
      return far?.readable && far.writable ? far : redial();
    }, true);
    serveRequests(guest, {
      request: async (exchange) => {
        const rewrite = await this.#rewrite(exchange.request, leg);
        await forward(exchange, { ...rewrite, target: leg.target, agent, path: exchange.request.url ?? "/" });
      },
      notify: this.#notify,
    });
  }

  async #rewrite(request: IncomingMessage, leg: Leg): Promise<Rewrite> {
    const { target } = leg;
    const given = endToEnd(request.rawHeaders);
    const objection = objectionTo(request.url ?? "", given, leg);
    for (const name of objection ? this.#vault.wantedBy(target, given) : []) {
      this.#notify(`the secret ${name} was not sent to ${authorityOf(target)}: ${objection}`);
    }
    const { headers, sent } = objection ? { headers: given, sent: [] } : await this.#vault.fill(target, given);
    return masking(target, headers, [...sent, ...this.#vault.knownTo(target), ...leg.alsoHide]);
  }
}

/** Why this request may carry no secret. A shared front end routes by the host that a request names. */
function objectionTo(url: string, headers: Header[], { target, isTls, isLoopback }: Leg): string | undefined {
  if (!isTls && !isLoopback) return "plain HTTP gets a secret only on loopback";
  const hosts = headers.filter(([name]) => name.toLowerCase() === "host");
  const named = hosts.map(([, text]) => parseAuthority(text, isTls ? 443 : 80));
  if (!url.startsWith("/")) named.push(parseAbsoluteUrl(url)?.target);
  const isSame = hosts.length === 1 && named.every((each) => each?.host === target.host && each.port === target.port);
  return isSame ? undefined : "the request names another host";
}

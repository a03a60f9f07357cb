import dns from "node:dns";
import type { Duplex } from "node:stream";
import pLimit from "p-limit";
import { logCaught } from "../../../debug.ts";
import { endToEnd } from "../../../host/proxy/headers.ts";
import { directHop } from "../../../host/proxy/hops.ts";
import { HttpProxy, type Route } from "../../../host/proxy/http-proxy.ts";
import { proxyHop } from "../../../host/proxy/proxy-variables.ts";
import { failure, Refusal } from "../../../host/proxy/refusal.ts";
import { authorityOf, isLoopback, type Target } from "../../../host/proxy/targets.ts";
import type { Allowlist, Verdict } from "./allowlist.ts";
import { masking } from "./masking/reply-filter.ts";
import type { Interceptor } from "./secrets/interceptor.ts";

/** One sandbox's HTTP proxy. It listens nowhere, so no other tenant or user of the machine can reach it. */
export class AllowlistProxy extends HttpProxy {
  readonly #allowlist: Allowlist;
  readonly #interceptor: Interceptor | undefined;
  /** Lookups share a few threads with the server's own. */
  readonly #inTurn = pLimit(1);
  readonly #lookups = new Map<string, { askers: Set<Duplex>; addresses: Promise<string[]> }>();

  constructor(allowlist: Allowlist, notify: (notice: string) => void, interceptor?: Interceptor) {
    super((target, isTunnel, guest) => this.#route(target, isTunnel, guest), notify);
    this.#allowlist = allowlist;
    this.#interceptor = interceptor;
  }

  async #route(target: Target, isTunnel: boolean, guest: Duplex): Promise<Route> {
    const addresses = await this.#judge(target, isTunnel, guest);
    const isLocal = addresses?.every(isLoopback) ?? false;
    const hop = (isLocal ? undefined : proxyHop(process.env, target, isTunnel)) ?? directHop(target, addresses ?? []);
    // A proxy's error page may quote the request, with our login.
    const login = isTunnel ? [] : (hop.proxy?.authorization?.split(" ").slice(1) ?? []);
    const route = this.#interceptor?.route(target, hop, { isLoopback: isLocal, alsoHide: login });
    return route ?? { hop, rewrite: async ({ rawHeaders }) => masking(target, endToEnd(rawHeaders), login) };
  }

  /** The addresses that may be dialled. Undefined for a name that only the company's proxy may know. */
  async #judge(target: Target, isTunnel: boolean, guest: Duplex): Promise<string[] | undefined> {
    let verdict: Verdict;
    try {
      verdict = await this.#allowlist.judge(target.host, target.port, (name) => this.#resolve(name, guest));
    } catch (error) {
      if (!proxyHop(process.env, target, isTunnel)) throw failure(target, "its name was not found", error);
      return logCaught(error);
    }
    if ("addresses" in verdict) return verdict.addresses;
    throw new Refusal(403, `the connection to ${authorityOf(target)} was refused: ${verdict.refusal}`);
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

import type { Duplex } from "node:stream";
import { directHop, type Hop } from "../../host/proxy/hops.ts";
import { HttpProxy } from "../../host/proxy/http-proxy.ts";
import { proxyHop, type Variables } from "../../host/proxy/proxy-variables.ts";
import { failure } from "../../host/proxy/refusal.ts";
import { type HostPattern, isLoopback, matches, type Target } from "../../host/proxy/targets.ts";

/**
 * The proxy of a machine that has a network of its own. It sends the secrets' hosts to the server, and reaches all
 * others as the machine would. `toServer` gives undefined while there is no server.
 */
export function ownNetworkProxy(
  hosts: HostPattern[],
  variables: Variables,
  toServer: () => Duplex | undefined,
): HttpProxy {
  const serverHop = (target: Target): Hop => ({
    proxy: {},
    async connect(own) {
      const connection = toServer();
      if (!connection) throw failure(target, "its secret is with the server, and no server runs");
      own(connection);
      return connection;
    },
  });
  const hopTo = (target: Target, isTunnel: boolean): Hop => {
    if (matches(hosts, target)) return serverHop(target);
    const isLocal = target.host === "localhost" || isLoopback(target.host);
    return (isLocal ? undefined : proxyHop(variables, target, isTunnel)) ?? directHop(target);
  };
  // The server gives the notices about its hosts. Any other failure is the network's, which programs report themselves.
  return new HttpProxy(
    async (target, isTunnel) => ({ hop: hopTo(target, isTunnel) }),
    () => {},
  );
}

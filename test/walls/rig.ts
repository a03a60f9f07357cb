import dns from "node:dns";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished, vi } from "vitest";
import { PROXY_VARIABLES } from "../../src/supervisor/protocol/walls.ts";

export const MIB = 2 ** 20;

/** On the host's loopback, until the test ends. Resolves to its port. */
export async function serve(listener: RequestListener, server = createServer(listener)): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return (server.address() as AddressInfo).port;
}

/** Sets these variables of the server until the test ends, and clears any other that names a proxy. */
export function useVariables(variables: Record<string, string> = {}): void {
  for (const name of PROXY_VARIABLES) vi.stubEnv(name, "");
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Every name is the host's loopback, so that nothing else can be dialled. Returns the names that were asked for. */
export function resolveToLoopback(missing: string[] = []): string[] {
  const asked: string[] = [];
  useVariables();
  const spy = vi.spyOn(dns.promises, "lookup").mockImplementation((async (name: string) => {
    asked.push(name);
    if (missing.includes(name)) throw Object.assign(new Error("not found"), { code: "ENOTFOUND" });
    return [{ address: "127.0.0.1", family: 4 }];
  }) as never);
  onTestFinished(() => spy.mockRestore());
  return asked;
}

// Each of these has a cap of its own, so that it harms nothing if a limit fails.

/** Holds so many MiB, for so many seconds. */
export const hog = (mib: number, seconds = 0) =>
  `perl -e 'vec($x, ${mib} << 20, 8) = 1; $x =~ tr/\\0/a/; sleep ${seconds}; print "held\\n"'`;
export const takeUp = (mib: number, file: string) => `head -c ${mib * MIB} /dev/zero >${file}`;
/** Doubles for seven generations. */
export const BOMB = "b() { [ $1 -lt 7 ] && { b $(($1 + 1)) & b $(($1 + 1)) & }; sleep 30; }; b 0";

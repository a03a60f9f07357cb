import * as v from "valibot";
import { FsError } from "../../../../errors.ts";
import { BUNDLE_VARIABLES, MACHINE_VARIABLES, type SecretsOrder } from "../../../../supervisor/protocol/walls.ts";
import type { Inside } from "../../inside.ts";
import type { Authority } from "./authority.ts";

const text = v.pipe(v.string(), v.maxLength(8192), v.excludes("\0"));
const PREPARED = v.object({
  port: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(65_535)),
  bundle: text,
  extra: text,
  nodeOptions: text,
});

/** Has the supervisor offer the proxy, and write what guests need to trust it. Safe to repeat. */
export async function prepareMachine(
  { peer, spec }: Inside,
  authority: Authority,
  listen: SecretsOrder["listen"],
  options?: { background: boolean },
): Promise<{ port: number; env: Record<string, string> }> {
  const { FETCH_PRELOAD } = await import("../../supervisor-program.js");
  const passed = (spec.options.passEnv ?? []).filter((name) => MACHINE_VARIABLES.includes(name));
  const variables = Object.fromEntries(passed.map((name) => [name, process.env[name]]));
  const order: SecretsOrder = { listen, variables, certificate: await authority.certificate(), preload: FETCH_PRELOAD };
  const prepared = await peer.call("walls.secrets", order, options);
  if (!v.is(PREPARED, prepared)) throw new FsError("EIO", "the supervisor's answer about secrets is malformed");
  const { port, bundle, extra, nodeOptions } = prepared;
  const trust = Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, bundle]));
  return { port, env: { ...trust, NODE_EXTRA_CA_CERTS: extra, NODE_OPTIONS: nodeOptions } };
}

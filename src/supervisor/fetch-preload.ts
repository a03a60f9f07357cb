// Each Node program of a sandbox with secrets loads this first. scripts/build-supervisor.js makes one file of it.
// Before 22.21, Node's fetch ignores NODE_USE_ENV_PROXY, and this does that work.

import type { Duplex } from "node:stream";
import { logging } from "../debug.ts";
import type { Origin } from "./fetch-connector.ts";

/** Where every copy of undici, which is Node's fetch, looks for its agent. */
const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

function install(): void {
  // The first use of this class loads undici, which makes its agent.
  new Headers();
  const global = globalThis as unknown as Record<symbol, object | undefined>;
  const Agent = global[DISPATCHER]?.constructor as (new (options: object) => object) | undefined;
  if (Agent?.name !== "Agent") return;
  global[DISPATCHER] = new Agent({
    connect: (origin: Origin, done: (error: unknown, socket?: Duplex) => void) =>
      void import("./fetch-connector.ts")
        .then(({ reach }) => reach(origin))
        .then((socket) => done(null, socket), logging(done)),
  });
}

const knowsProxies = process.versions.bun || process.allowedNodeEnvironmentFlags.has("--use-env-proxy");
if (!knowsProxies && typeof fetch === "function" && "canParse" in URL) install();

// The requests about a sandbox's network and limits. A server makes all of them but `walls.proxy`.
//
//   walls.dial     a port      bytes both ways, with that port of the sandbox's loopback
//   walls.listen   a port      from now on, each connection to it opens `walls.proxy`
//   walls.secrets  SecretsOrder  listens likewise, and answers with TrustFiles and the port
//   walls.proxy                bytes both ways, between a guest and the server's proxy
//   walls.orders   Orders      what the supervisor needs for processes that may outlive the server
//   walls.notice   a text      for the spawned processes that are running
//   walls.sample               answers with a Sample
//   walls.removed  binds       answers with the bytes of files that are removed but still open
//   walls.purge    Purge       answers with how many guests it has killed

import type { Variables } from "../../host/proxy/proxy-variables.ts";
import type { HostPattern } from "../../host/proxy/targets.ts";

export const PROXY_VARIABLES: string[] = ["http_proxy", "https_proxy", "no_proxy"].flatMap((name) => [
  name,
  name.toUpperCase(),
]);

/** Each names a file with all the authorities that some programs trust. */
export const BUNDLE_VARIABLES: string[] = [
  ...["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT"],
  ...["AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO"],
];
/** With secrets, guests get other values for these, which build on the machine's own. */
export const MACHINE_VARIABLES: string[] = [
  ...PROXY_VARIABLES,
  ...BUNDLE_VARIABLES,
  "NODE_EXTRA_CA_CERTS",
  "NODE_OPTIONS",
];

/** It holds no secret, and no key. */
export interface SecretsOrder {
  /** `hosts` are the secrets', and mean that the machine has a network of its own. */
  listen: { port: number } | { hosts: HostPattern[] };
  /** The authority's, as PEM. */
  certificate: string;
  /** The program src/supervisor/fetch-preload.ts. */
  preload: string;
  /** Those of `MACHINE_VARIABLES` that `passEnv` lets in. */
  variables: Variables;
}

/** Paths are as guests see them. */
export interface TrustFiles {
  /** For `BUNDLE_VARIABLES`. */
  bundle: string;
  /** For NODE_EXTRA_CA_CERTS. */
  extra: string;
  nodeOptions: string;
}

export type CountedLimit = "memoryBytes" | "processes";

/** A sign that the kernel has enforced a limit: a cgroup's counter has risen, or a command has ended with this code. */
export type Sign = { notice: string } & ({ limit: CountedLimit } | { exitCode: number });

export interface Orders {
  signs: Sign[];
  /** `binds` are the writable ones, as guests see them. */
  disk?: { hasRoot: boolean; binds: string[]; asked?: number; notice: string };
}

export interface Sample {
  /** Of guests, as is `residentBytes`. */
  threads: number;
  residentBytes: number;
  /** The supervisor's, with the processes that hold it and its stream. */
  ownThreads: number;
}

/** Without `all`, spawned processes are spared. */
export interface Purge {
  all: boolean;
}

import { createHash } from "node:crypto";
import { dependsOnCwd, HOME, type PathRules, pathRules } from "../supervisor/protocol/checkout/path-rules.ts";
import { withoutSecretValues } from "./sandbox/options.ts";
import { keepsPaths, remoteProvider, reservedPaths, sandboxProvider } from "./sandbox/registry.ts";
import type { ProviderConfig } from "./sandbox/types.ts";

/** What a read-only mount's commands may write to, in folders of their own. */
const PRIVATE_PATHS = ["/tmp", `${HOME}/.cache`, `${HOME}/.npm`];

/** How one kind of shell lays a workspace out on disk. Shells of the same `variant` share a checkout and a sandbox. */
export interface Layout {
  readonly config: ProviderConfig;
  /** Eight hex digits. */
  readonly variant: string;
  /** Tells apart even two layouts whose variants collide. */
  readonly identity: string;
  readonly rules: PathRules;
  /** The places of attached folders. */
  readonly attached: string[];
  /** The checkout lies on a machine with a disk of its own. */
  readonly isRemote: boolean;
  /** It lies on this host, and the sandbox shows it, and attached folders, by binds. */
  readonly confines: boolean;
  readonly readonly: boolean;
  /** The guest cannot write to the checkout. */
  readonly isBoundReadonly: boolean;
  /** The guest's paths that lie outside the checkout, under its home's `private`. */
  readonly privatePaths: string[];
}

/** `attached` has, for each place, what tells the folder there from any other. */
export function layoutOf(
  config: ProviderConfig,
  cwd: string,
  readonly: boolean,
  attached: Record<string, string> = {},
): Layout {
  const isRemote = remoteProvider(config) !== undefined;
  const confines = !isRemote && keepsPaths(config);
  const isBoundReadonly = readonly && confines;
  const privatePaths = isBoundReadonly ? PRIVATE_PATHS : [];
  const reserved = [...reservedPaths(config), ...privatePaths, ...Object.keys(attached)];
  // Without those that the core reserves, so that a home keeps its name from one release to the next.
  const named = [...sandboxProvider(config.type).reservedPaths(config), ...privatePaths, ...Object.keys(attached)];
  const { localPaths = [] } = config;
  const identity = JSON.stringify([
    withoutSecretValues(config),
    named,
    readonly,
    dependsOnCwd(localPaths) && cwd,
    attached,
  ]);
  return {
    config,
    variant: createHash("sha256").update(identity).digest("hex").slice(0, 8),
    identity,
    rules: pathRules({
      reserved,
      localPaths: readonly && !isBoundReadonly ? [...localPaths, "/tmp"] : localPaths,
      cwd,
    }),
    attached: Object.keys(attached),
    isRemote,
    confines,
    readonly,
    isBoundReadonly,
    privatePaths,
  };
}

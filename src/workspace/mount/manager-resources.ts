import { resolve } from "node:path";
import envPaths from "env-paths";
import { LRUCache } from "lru-cache";
import { allSettled } from "../../debug.ts";
import { DEFAULT_TUNING, GiB, MiB, type Tuning } from "../../limits.ts";
import { aFunction, amount, check, optionsOf, rule } from "../../options.ts";
import { type Runtime, systemRuntime } from "../../runtime.ts";
import { Cache, createMemoryCache, type Disk, type MemoryCache } from "../../storage/blocks/cache.ts";
import { DiskCache } from "../../storage/blocks/disk-cache.ts";
import type { Connection } from "../../storage/log/connection.ts";
import { NamedPolicy } from "../../storage/log/named-policy.ts";
import { WorkspaceStore } from "../../storage/log/workspace-store.ts";
import { withCounts } from "../../storage/store/counting-store.ts";
import { openStore } from "../../storage/store/open-store.ts";
import { withPacing } from "../../storage/store/paced-store.ts";
import { withRetries } from "../../storage/store/retrying-store.ts";
import { KnownStores } from "../../storage/store/store-traits.ts";
import { withTelemetry } from "../../storage/store/traced-store.ts";
import type { ManagerConfig, Stats } from "../types.ts";
import { CheckoutRoot } from "./checkout-root.ts";
import { FailureReporter, type OnError } from "./failure-reporter.ts";
import { type MountRequest, mountRequest, type Settings } from "./mount-config.ts";
import { ProcessLiveness } from "./process-liveness.ts";

/** A key of `ManagerConfig` under which a simulation replaces the dependencies that touch the machine. */
export const simulated: unique symbol = Symbol("s3cfs.simulated");

export interface Dependencies {
  runtime: Runtime;
  tuning: Tuning;
  disk: Disk & { close?(): Promise<void> };
  memory: MemoryCache;
  liveness: Pick<ProcessLiveness, "hold" | "isDead">;
  checkoutRoot?: CheckoutRoot;
  /** Only a bucket takes a KMS key, and the simulation has none. */
  mountRequest?: typeof mountRequest;
}

/** What a mount keeps from one opening to the next. */
interface MountState {
  requests?: Stats["requests"];
  named?: NamedPolicy;
  ownHandler?: () => OnError | undefined;
}

const folder = rule("the path of a folder", (path) => typeof path === "string" && path !== "");
const MANAGER_CONFIG = optionsOf({
  cacheRoot: folder,
  cacheBytes: amount,
  checkoutRoot: folder,
  checkoutBytes: amount,
  onError: aFunction,
});

const LEAST_MEMORY = 16 * MiB;
const MOST_MEMORY = 128 * MiB;
const ABANDONED_CLAIMS = 1000;
const OWN_CLAIMS = 10_000;

export function checkManagerConfig(config: ManagerConfig): void {
  check(MANAGER_CONFIG, config, "the manager's configuration");
}

/** What the mounts of one manager share. */
export class ManagerResources {
  readonly runtime: Runtime;
  readonly cacheRoot: string;
  readonly checkoutRoot: CheckoutRoot;
  readonly mountRequest: typeof mountRequest;
  readonly #makeDependencies: () => Dependencies;
  readonly #reporter: FailureReporter;
  readonly #cacheBytes: number;
  #dependencies: Dependencies | undefined;
  #rested: Promise<unknown> | undefined;
  readonly #stores = new KnownStores();
  readonly #claims = new LRUCache<string, true>({ max: OWN_CLAIMS });
  readonly #abandoned = new LRUCache<string, true>({ max: ABANDONED_CLAIMS });

  constructor(config: ManagerConfig & { [simulated]?: Partial<Dependencies> }) {
    checkManagerConfig(config);
    const { cacheRoot = envPaths("s3cfs", { suffix: "" }).cache } = config;
    const cacheBytes = Math.floor(Math.min(config.cacheBytes ?? GiB, Number.MAX_SAFE_INTEGER));
    const root = resolve(cacheRoot);
    this.cacheRoot = root;
    this.mountRequest = config[simulated]?.mountRequest ?? mountRequest;
    this.#cacheBytes = cacheBytes;
    this.runtime = config[simulated]?.runtime ?? systemRuntime;
    this.#reporter = new FailureReporter(config.onError, this.runtime);
    this.checkoutRoot = config[simulated]?.checkoutRoot ?? new CheckoutRoot(config, this.#reporter.listener());
    this.#makeDependencies = () => ({
      runtime: this.runtime,
      tuning: DEFAULT_TUNING,
      disk: new DiskCache(root, cacheBytes),
      memory: createMemoryCache(Math.min(Math.max(cacheBytes, LEAST_MEMORY), MOST_MEMORY)),
      liveness: new ProcessLiveness(root),
      ...config[simulated],
    });
  }

  async connect(
    { store: config, storeIdentity: identity, prefix }: MountRequest,
    settings: () => Settings,
    { requests = { get: 0, put: 0, list: 0, delete: 0 }, named = new NamedPolicy(), ownHandler }: MountState = {},
  ): Promise<Connection> {
    this.#dependencies ??= this.#makeDependencies();
    const { runtime, tuning, disk, memory, liveness } = this.#dependencies;
    const traits = this.#stores.traitsOf(identity, config);
    const { store, description, queue, close } = await openStore(config, traits);
    const retrying = withRetries(withTelemetry(withCounts(store, requests), description), {
      timeoutMs: () => settings().storeTimeoutMs,
      runtime,
      queue,
    });
    const objects = withPacing(retrying, traits, runtime);
    const cache = new Cache(disk, memory, () => Math.min(settings().cacheBytes, this.#cacheBytes));
    const onOutcome = this.#reporter.listener(ownHandler);
    let held: ReturnType<ProcessLiveness["hold"]> | undefined;
    return {
      store: new WorkspaceStore({ objects, identity, traits, description, cache, runtime, tuning, onOutcome }, prefix),
      settings,
      named,
      instance() {
        held ??= liveness.hold();
        return held.instance;
      },
      ownClaims: this.#claims,
      onAbandoned: (claim) => this.#abandoned.set(claim, true),
      isGone: ({ claim, instance }) => this.#abandoned.has(claim) || liveness.isDead(instance),
      close() {
        held?.release();
        close();
      },
    };
  }

  /** Waits for the disk cache's writes, and gives back the memory. A later mount starts afresh. */
  async rest(): Promise<void> {
    const dependencies = this.#dependencies;
    this.#dependencies = undefined;
    dependencies?.memory.clear();
    this.#rested = allSettled([this.#rested, dependencies?.disk.close?.()]).then(() => {});
    await this.#rested;
  }
}

import { type ManagerConfig, type MountConfig, type ObjectStore, S3CachedFsManager } from "../../src/index.ts";
import { DEFAULT_TUNING, type Tuning } from "../../src/limits.ts";
import { createMemoryCache, type Disk } from "../../src/storage/blocks/cache.ts";
import type { Pruned } from "../../src/workspace/index.ts";
import { type Dependencies, simulated } from "../../src/workspace/mount/manager-resources.ts";
import { mountRequest } from "../../src/workspace/mount/mount-config.ts";
import { namedIn } from "./policy.ts";
import type { Release } from "./released.ts";
import { Sender } from "./sender.ts";
import type { World } from "./world.ts";

export interface Request {
  method: keyof ObjectStore;
  key: string;
}

/** What becomes of one request. By default it takes effect after 1 ms, and is answered 1 ms later. */
export interface Fate {
  /** When it takes effect. A promise holds it up until that resolves. */
  lands?: number | "never" | Promise<unknown>;
  /** How long the answer then takes. */
  answers?: number | "never" | Promise<unknown>;
  /** The caller gets this error at once, whatever else happens. */
  error?: string;
  pageSize?: number;
  /** A DELETE gets through only this share of its keys. */
  share?: number;
}

export interface MachineOptions {
  tuning?: Partial<Tuning>;
  memoryBytes?: number;
}

/** A clock, a cache folder and a way to the bucket. It runs one process at a time. */
export class Machine {
  readonly world: World;
  readonly name: string;
  readonly disk = new Map<string, Uint8Array>();
  readonly store: ObjectStore;
  skewMs = 0;
  fate: (request: Request) => Fate | undefined = () => undefined;
  manager!: S3CachedFsManager;
  sender!: Sender;
  readonly #options: MachineOptions;
  readonly #deadInstances = new Set<string>();
  /** The bodies of the PUTs that it has sent. */
  readonly #sent = new WeakSet<Uint8Array>();
  #process!: { dead: boolean; held?: (() => void)[]; instances: string[]; onCrash?: () => void };

  constructor(world: World, name: string, options: MachineOptions = {}) {
    this.world = world;
    this.name = name;
    this.#options = options;
    const { bucket, ledger } = world;
    this.store = {
      get: (key, options) => this.#send({ method: "get", key }, () => bucket.get(key, options)),
      put: (key, body, options) => {
        const { sender } = this;
        try {
          if (!this.#sent.has(body) && !this.#process.dead) ledger.onSend(key, sender, options?.kmsKeyId);
        } catch (error) {
          world.fail(error);
        }
        this.#sent.add(body);
        return this.#send({ method: "put", key }, () => bucket.put(key, body, { ...options, sender }));
      },
      list: (key, options) =>
        this.#send({ method: "list", key }, ({ pageSize }) => bucket.list(key, options?.after, pageSize)),
      delete: (keys) =>
        this.#send({ method: "delete", key: keys.join(" ") }, ({ share = 1 }) => {
          const gone = keys.filter(() => world.random.chance(share));
          for (const key of gone) ledger.onDelete(key);
          bucket.delete(gone);
        }),
    };
    this.start();
  }

  mount(config: MountConfig = {}) {
    const full = this.#configOf(config);
    if (config.mode !== "readonly" && config.at === undefined) this.sender.intend(full.prefix, namedIn(config));
    return this.manager.mount(full);
  }

  destroy(config: MountConfig = {}) {
    const full = this.#configOf(config);
    this.sender.intend(full.prefix);
    return this.manager.destroy(full);
  }

  /** Whatever is not being written counts as idle. */
  async prune(config: MountConfig = {}) {
    const full = this.#configOf(config);
    const results: Pruned[] = [];
    this.sender.intend(full.prefix);
    this.sender.prunes = true;
    await this.manager.prune(full, { idleMs: 0, dryRun: false, onResult: (result) => void results.push(result) });
    return results;
  }

  copy(config: MountConfig, to: string) {
    this.sender.intend(to);
    return this.manager.copyAndTell(this.#configOf(config), this.#configOf({ ...config, prefix: to }), {});
  }

  /** Starts a new process on the same cache folder. */
  start(onCrash?: () => void, release?: Release) {
    const { world } = this;
    const process = { dead: false, instances: [] as string[], onCrash };
    this.#process = process;
    this.sender = new Sender(release !== undefined);
    const parts: Dependencies = {
      runtime: {
        now: () => world.now + this.skewMs,
        random: () => world.random.fraction(),
        id: () => world.random.id(),
        after: (ms, task) => this.#after(ms, task, process),
      },
      tuning: { ...DEFAULT_TUNING, ...this.#options.tuning },
      checkoutRoot: { destroy: async () => {}, erase: async () => [] } as never,
      mountRequest: requestWithKey,
      disk: diskOf(this.disk),
      memory: createMemoryCache(this.#options.memoryBytes ?? 2 ** 20),
      liveness: {
        hold: () => {
          const instance = world.random.id();
          process.instances.push(instance);
          return { instance, release: () => void this.#deadInstances.add(instance) };
        },
        isDead: (instance) => this.#deadInstances.has(instance),
      },
    };
    const onError = (error, { task }) => world.note(`${this.name}: ${task} fails with ${error.code}`);
    this.manager = release
      ? new release.S3CachedFsManager({ [release.simulated]: parts })
      : new S3CachedFsManager({ [simulated]: parts, onError } as ManagerConfig);
  }

  /** The process gets no more answers or timers. What it has sent may still land. */
  crash() {
    this.world.note(`${this.name} crashes`);
    this.#process.dead = true;
    for (const instance of this.#process.instances) this.#deadInstances.add(instance);
    this.#process.onCrash?.();
  }

  /** As SIGSTOP does. Returns the function that lets the process go on. */
  pause() {
    const process = this.#process;
    if (process.held) return () => {};
    this.world.note(`${this.name} pauses`);
    const held: (() => void)[] = [];
    process.held = held;
    return () => {
      this.world.note(`${this.name} resumes`);
      process.held = undefined;
      for (const task of held) this.#after(0, task, process);
    };
  }

  sleep(ms: number) {
    return new Promise<void>((resolve) => this.#after(ms, resolve));
  }

  #configOf(config: MountConfig) {
    return { name: this.name, store: this.store, ...config, prefix: config.prefix ?? "a" };
  }

  #after(ms: number, task: () => void, process = this.#process) {
    let cancelled = false;
    const run = () => {
      if (cancelled || process.dead) return;
      if (process.held) process.held.push(run);
      else task();
    };
    const cancel = this.world.after(ms, run);
    return () => {
      cancelled = true;
      cancel();
    };
  }

  #send<T>(request: Request, effect: (fate: Fate) => T) {
    const { world } = this;
    const process = this.#process;
    return new Promise<T>((resolve, reject) => {
      if (process.dead) return;
      const fate = this.fate(request) ?? {};
      const { lands = 1, answers = 1, error } = fate;
      const what = `${this.name} ${request.method} ${request.key}`.replaceAll(/\.s3cfs\/|(?<=log\/)0+/g, "");
      const when = (delay: typeof lands, task: () => void) => {
        if (typeof delay === "number") world.after(delay, task);
        else if (delay !== "never") void delay.then(() => world.after(0, task));
      };
      if (error) this.#after(2, () => reject(new Error(error)), process);
      if (error || lands === "never" || answers === "never") world.note(`${what}: ${error ?? "no answer"}`);
      when(lands, () => {
        const result = effect(fate);
        const missing = request.method === "get" && !result;
        world.note(`${what} lands${missing ? " 404" : Object(result).stored === false ? " 412" : ""}`);
        if (!error) when(answers, () => this.#after(0, () => resolve(result), process));
      });
    });
  }
}

/** Takes a key for a store that is no bucket. */
async function requestWithKey({ kmsKeyId, ...config }: MountConfig) {
  const request = await mountRequest(config);
  return kmsKeyId === undefined ? request : { ...request, policy: { ...request.policy, kmsKeyId } };
}

function diskOf(entries: Map<string, Uint8Array>): Disk {
  return {
    get: async (scope, name) => entries.get(`${scope} ${name}`)?.slice(),
    has: (scope, name) => entries.has(`${scope} ${name}`),
    put: async (scope, name, bytes) => void entries.set(`${scope} ${name}`, new Uint8Array(bytes)),
    bytes: () => 0,
    drop: async (prefix) => {
      for (const key of entries.keys()) if (key.startsWith(prefix)) entries.delete(key);
    },
  };
}

import { FsError, type MountConfig, type ObjectStore, S3CachedFsManager } from "../../src/index.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { tempDir } from "../support/temp.ts";

type Kind = keyof ObjectStore;

/** A real local store, with its requests on record and a way to fail or hold them. */
export function newSite() {
  const directory = tempDir();
  const real = new DirectoryStore(directory);
  const pass =
    (kind: Kind) =>
    async (key, ...rest) => {
      site.requests.push({ kind, key });
      await site.before?.(kind, key);
      return real[kind](key, ...rest);
    };
  const store = { get: pass("get"), put: pass("put"), list: pass("list"), delete: pass("delete") } as ObjectStore;

  const site = {
    directory,
    store,
    requests: [] as { kind: Kind; key: string }[],
    before: undefined as ((kind: Kind, key: string) => unknown) | undefined,
    managerConfig: { cacheRoot: tempDir() },
    /** The lease outlasts any test, so requests can be counted, and one that is not released is noticed. */
    options: (mount: Partial<MountConfig> = {}) => ({
      mount: { store, leaseMs: 600_000, leaseWaitMs: 0, ...mount },
      managerConfig: site.managerConfig,
    }),
    tenants: (mount: Partial<MountConfig> = {}) => ({
      mount: ({ key }) => site.options({ prefix: `agents/${key}`, ...mount }).mount,
      managerConfig: site.managerConfig,
    }),
    refuse(...kinds: Kind[]) {
      site.before = (kind) => {
        if (kinds.includes(kind)) throw new FsError("EACCES", `the test refuses this ${kind}`);
      };
    },
    /** Mounts as another machine would, for the length of `work`. */
    async elsewhere(mount: Partial<MountConfig>, work) {
      const manager = new S3CachedFsManager({ cacheRoot: tempDir() });
      try {
        return await work(await manager.mount({ store, ...mount }));
      } finally {
        await manager.close();
      }
    },
    read: (path: string, prefix?: string) =>
      site.elsewhere({ mode: "readonly", prefix }, (fs) => fs.readFile(path, "utf8")),
    /** Whether another writer gets in at once. */
    isFree: (prefix?: string): Promise<boolean> =>
      site.elsewhere({ prefix }, () => true).catch((error) => (error.code === "EBUSY" ? false : Promise.reject(error))),
  };
  return site;
}

/** Whether `call` is still running after `meanwhile`, which stands for the time in which it would have ended. */
export function outlasts(call: Promise<unknown>, meanwhile: Promise<unknown>): Promise<boolean> {
  return Promise.race([call.then(() => false), meanwhile.then(() => true)]);
}

/** A custom command, `pause`, that runs until the test lets it end. */
export function pausingCommand() {
  const started = Promise.withResolvers<void>();
  const resumed = Promise.withResolvers<void>();
  const execute = async () => {
    started.resolve();
    await resumed.promise;
    return { stdout: "", stderr: "", exitCode: 0 };
  };
  const bashOptions = { customCommands: [{ name: "pause", trusted: true, execute }] };
  return { bashOptions, started: started.promise, resume: resumed.resolve };
}

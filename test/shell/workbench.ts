import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { S3CachedFsManager } from "../../src/index.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";

/** One workspace in a real folder store, whose calls can be made to fail or hang. Each mount has an empty cache. */
export function workbench() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "s3cfs-shell-")));
  const real = new DirectoryStore(join(root, "store"));
  const managers = [];
  let faults = {};
  let healed = Promise.withResolvers();

  const call =
    (method) =>
    async (...args) => {
      await faults[method]?.(...args);
      return real[method](...args);
    };
  const store = { get: call("get"), put: call("put"), list: call("list"), delete: call("delete") };

  const bench = {
    async mount(config = {}) {
      const manager = new S3CachedFsManager({ cacheRoot: join(root, `cache-${managers.length}`) });
      managers.push(manager);
      // A long lease keeps renewals out of the request counts.
      return manager.mount({ store, leaseMs: 600_000, ...config });
    },
    async shell(options = {}, config = {}) {
      const fs = await bench.mount(config);
      return { fs, shell: new AcceleratedJustBashShell({ filesystem: fs, ...options }) };
    },
    /** Runs `script` on a mount of its own, and closes that. */
    async seed(script) {
      const { fs, shell } = await bench.shell();
      const result = await shell.exec(script);
      if (result.exitCode !== 0) throw new Error(`seeding failed: ${result.stderr}`);
      await fs.close();
    },
    before(method, fault) {
      faults[method] = fault;
    },
    fail(method, error = new Error("the disk is on fire")) {
      faults[method] = () => Promise.reject(error);
    },
    hang(...methods) {
      for (const method of methods) faults[method] = () => healed.promise;
    },
    heal() {
      faults = {};
      healed.resolve();
      healed = Promise.withResolvers();
    },
  };

  onTestFinished(async () => {
    bench.heal();
    await Promise.allSettled(managers.map((manager) => manager.close()));
    rmSync(root, { recursive: true, force: true });
  });
  return bench;
}

export function ok(stdout = "") {
  return { stdout, stderr: "", exitCode: 0 };
}

/** A custom command that tells the test when the script has reached it, and holds the script until released. */
export function waypoint(name = "waypoint") {
  const reached = Promise.withResolvers();
  const released = Promise.withResolvers();
  async function execute() {
    reached.resolve();
    await released.promise;
    return ok();
  }
  return { command: { name, execute }, reached: reached.promise, release: released.resolve };
}

/** A custom command `stop`, which aborts `signal` as soon as the script waits. */
export function stopper() {
  const abort = new AbortController();
  async function execute() {
    setTimeout(() => abort.abort());
    return ok();
  }
  return { bashOptions: { customCommands: [{ name: "stop", execute }] }, signal: abort.signal };
}

import { execFileSync, spawnSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { expect, onTestFinished } from "vitest";
import { S3CachedFsManager } from "../../src/index.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { contents, digest } from "../workspace/helpers.ts";

export const PROVIDER = hasBubblewrap ? "bubblewrap" : "local";

export const hasPython = spawnSync("/usr/bin/python3", ["-c", "import mmap"]).status === 0;
export const SEED = "mkdir -p d/e; echo one > a; head -c 300000 /dev/urandom > d/b; echo three > d/e/c; ln -s a l";

/** In a script: tells the test that it has got this far, and waits to be resumed. */
export const PAUSE = "echo '<paused>' >&2; read -r _";

/** One workspace in a real folder store that counts what it is sent and can be made to fail, and one `checkoutRoot`. */
export function rig(type: string) {
  const top = tempDir();
  const checkoutRoot = join(top, "checkouts");
  const real = new DirectoryStore(join(top, "store"));
  const managers = [];
  const traffic = { requests: 0, puts: 0, sent: 0, received: 0 };
  const faults = {};
  const call =
    (method) =>
    async (...args) => {
      traffic.requests++;
      if (method === "put") Object.assign(traffic, { puts: traffic.puts + 1, sent: traffic.sent + args[1].length });
      await faults[method]?.(...args);
      const result = await real[method](...args);
      if (method === "get") traffic.received += result?.body.length ?? 0;
      return result;
    };
  const store = { get: call("get"), put: call("put"), list: call("list"), delete: call("delete") };

  onTestFinished(async () => {
    for (const method of Object.keys(faults)) delete faults[method];
    await Promise.allSettled(managers.map((manager) => manager.close()));
    remove(top);
  });

  const site = {
    top,
    store,
    checkoutRoot,
    /** By method: what to do before each call of the store. */
    faults,
    manager(config = {}) {
      const manager = new S3CachedFsManager({
        cacheRoot: join(top, `cache-${managers.length}`),
        checkoutRoot,
        ...config,
      });
      managers.push(manager);
      return manager;
    },
    /** As a new process with an empty cache would. A long lease keeps renewals out of the counts. */
    async open({ manager = {}, provider = {}, shell: options = {}, ...config } = {}) {
      const owner = site.manager(manager);
      const fs = await owner.mount({ store, leaseMs: 600_000, ...config });
      return { manager: owner, fs, ...shellOn(fs, { type, ...provider }, options) };
    },
    /** What the store holds, as another machine finds it. */
    async stored(config = {}) {
      return site.manager({ checkoutRoot: join(top, "elsewhere") }).mount({ store: real, mode: "readonly", ...config });
    },
    loseCheckouts: () => remove(checkoutRoot),
    homes: () => readdirSync(checkoutRoot).flatMap((name) => (name[0] === "." ? [] : join(checkoutRoot, name))),
    /** The host's path of `path` in the only checkout. */
    onDisk(path = "/") {
      expect(site.homes()).toHaveLength(1);
      return join(site.homes()[0], "root", path);
    },
    async measure(work) {
      const before = { ...traffic };
      await work();
      return Object.fromEntries(Object.entries(traffic).map(([name, value]) => [name, value - before[name]]));
    },
    /** The checkout, the mount and a fresh mount agree on all that is under /workspace. */
    async expectAgreement({ fs, sh }) {
      await sh("true");
      const inMount = await contents(fs, "/workspace");
      expect(diskContents(site.onDisk(), "/workspace")).toEqual(inMount);
      const fresh = await site.stored();
      expect(await contents(fresh, "/workspace")).toEqual(inMount);
      await fresh.close();
    },
  };
  return site;
}

export function remove(path: string): void {
  execFileSync("sh", ["-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', path]);
}

export function shellOn(fs, provider, options = {}) {
  const shell = new WorkspaceShell({ filesystem: fs, provider, ...options });
  return {
    shell,
    /** Its output, if it succeeds and complains of nothing. */
    async sh(script) {
      const { stdout, stderr, exitCode } = await shell.exec(script);
      expect({ stderr, exitCode }, script).toEqual({ stderr: "", exitCode: 0 });
      return stdout;
    },
    /** Resolves when the script has reached its PAUSE. */
    async start(script, options = {}) {
      const stdin = new PassThrough();
      const paused = Promise.withResolvers();
      const onOutput = ({ text }) => void (text.includes("<paused>") && paused.resolve(undefined));
      const ended = shell
        .run(script, { ...options, stdin, onOutput })
        .then(({ stdout, stderr, exitCode }) => ({ stdout, stderr: stderr.replace("<paused>\n", ""), exitCode }));
      const early = await Promise.race([paused.promise, ended]);
      if (early) throw new Error(`it ended before its pause: ${JSON.stringify(early)}`);
      return {
        ended,
        resume() {
          stdin.end("\n");
          return ended;
        },
      };
    },
  };
}

/** As `contents` describes a workspace. */
export function diskContents(root: string, path: string, firstNames = new Map()): Record<string, string> {
  const stats = lstatSync(join(root, path), { bigint: true });
  const type = stats.isDirectory() ? "directory" : stats.isSymbolicLink() ? "symlink" : "file";
  if (!firstNames.has(stats.ino)) firstNames.set(stats.ino, path);
  const facts = [type, (stats.mode & 0o7777n).toString(8), stats.mtimeMs, firstNames.get(stats.ino)];
  if (type === "symlink") facts.push(readlinkSync(join(root, path)));
  if (type === "file") facts.push(digest(readFileSync(join(root, path))));
  const all = { [path]: facts.join(" ") };
  for (const name of type === "directory" ? readdirSync(join(root, path)).sort() : []) {
    Object.assign(all, diskContents(root, join(path, name), firstNames));
  }
  return all;
}

export async function text(fs, path: string) {
  return Buffer.from(await fs.readFile(`/workspace/${path}`)).toString();
}

export function names(fs, path = "") {
  return fs.readdir(`/workspace/${path}`);
}

export function failed(...parts: (string | RegExp)[]) {
  const has = (part) => (typeof part === "string" ? expect.stringContaining(part) : expect.stringMatching(part));
  return {
    exitCode: 74,
    stderr: expect.toSatisfy((stderr) => parts.every((part) => has(part).asymmetricMatch(stderr))),
  };
}

/** Whether a process of this machine has `word` among its arguments. */
export function isRunning(word: string): boolean {
  return execFileSync("ps", ["-eo", "args"], { encoding: "utf8" })
    .split("\n")
    .some((line) => line.includes(word));
}

/** A command that sleeps for good, and that no other process looks like. */
export function sleeper(): string {
  return `sleep 1000.${process.pid}${Math.floor(Math.random() * 1e9)}`;
}

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { openLockFile } from "../../src/host/file-lock.ts";

const run = promisify(execFile);
const DAY_MS = 86_400_000;

export const checkout = fileURLToPath(new URL("../..", import.meta.url));
const builds = join(checkout, "node_modules/.cache/s3cfs-packed");
const INPUTS =
  "src flue deploy scripts package.json package-lock.json tsconfig.json tsdown.config.js README.md LICENSE".split(" ");

export interface Packed {
  /** What `npm pack` made. */
  tarball: string;
  /** The tarball's contents, in a place from which the checkout's dependencies and peers resolve. */
  unpacked: string;
  /** The `s3cfs` program in `unpacked`. */
  bin: string;
}

let result: Promise<Packed> | undefined;

/** The package as the sources stand, built once for each state of them. Give the first call two minutes. */
export function packed(): Promise<Packed> {
  result ??= findOrBuild(fingerprint());
  return result;
}

/** The package that is cached under `name`, built by the first process that asks. */
async function findOrBuild(name: string): Promise<Packed> {
  const home = join(builds, name);
  fs.mkdirSync(builds, { recursive: true });
  while (!fs.existsSync(home)) {
    const lock = openLockFile(`${builds}.lock`);
    if (lock) await build(home).finally(() => lock.close());
    else await sleep(100 + Math.random() * 100);
  }
  fs.utimesSync(home, new Date(), new Date());
  return {
    tarball: join(home, "package.tgz"),
    unpacked: join(home, "package"),
    bin: join(home, "package/dist/cli.js"),
  };
}

function fingerprint(): string {
  const hash = createHash("sha256");
  const add = (path: string): void => {
    const stats = fs.statSync(join(checkout, path), { throwIfNoEntry: false });
    if (stats?.isDirectory()) for (const name of fs.readdirSync(join(checkout, path)).sort()) add(join(path, name));
    else if (stats) hash.update(`${path} ${stats.size} `).update(fs.readFileSync(join(checkout, path)));
  };
  INPUTS.forEach(add);
  return hash.digest("hex").slice(0, 16);
}

function copyCheckout(copy: string): void {
  for (const name of fs.readdirSync(checkout)) {
    if (["node_modules", "dist", ".git", ".tools"].includes(name)) continue;
    const filter = (path: string): boolean => !path.endsWith("/node_modules");
    fs.cpSync(join(checkout, name), join(copy, name), { recursive: true, filter });
  }
}

/** In a private copy that is then renamed into place, so that nobody finds half a package. */
async function build(home: string): Promise<void> {
  if (fs.existsSync(home)) return;
  for (const name of fs.readdirSync(builds)) {
    const touched = fs.statSync(join(builds, name), { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
    if (Date.now() - touched > DAY_MS) fs.rmSync(join(builds, name), { recursive: true, force: true });
  }
  const draft = fs.mkdtempSync(join(builds, "draft-"));
  const copy = fs.mkdtempSync(join(tmpdir(), "s3cfs-pack-"));
  try {
    copyCheckout(copy);
    fs.symlinkSync(join(checkout, "node_modules"), join(copy, "node_modules"));
    await run("npm", ["pack", "--pack-destination", draft], { cwd: copy, env: userEnv() });
    fs.renameSync(join(draft, fs.readdirSync(draft)[0]), join(draft, "package.tgz"));
    await run("tar", ["-xzf", "package.tgz"], { cwd: draft });
    fs.renameSync(draft, home);
  } finally {
    for (const folder of [draft, copy]) fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** Our environment, less what `npm test` and `bun --bun` put in it: there `node` may really be Bun. */
export function userEnv(): NodeJS.ProcessEnv {
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_|VITEST|NODE$|NODE_ENV$)/.test(name)),
  );
  const path = (process.env.PATH ?? "").split(":").filter((folder) => !/bun-node|node_modules\/\.bin/.test(folder));
  return { ...env, PATH: path.join(":") };
}

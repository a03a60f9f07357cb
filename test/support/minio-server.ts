import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "./ports.ts";

/** Set for the tests by the global setup; empty if there is no MinIO. */
export const MINIO_ENDPOINT_VARIABLE = "S3CFS_TEST_ENDPOINT";
export const MINIO_CREDENTIALS = { accessKeyId: "s3cfs-test", secretAccessKey: "s3cfs-test-secret" };
/** The one key of the server's built-in KMS. */
export const MINIO_KMS_KEY = "tenant-key";
export const MINIO_NOTICE =
  "MinIO was not found. Put `minio` on PATH, or `micromamba`, with which the tests install it into .tools/ " +
  "(micromamba create -p .tools/minio -c conda-forge minio-server).";

export const TOOLS = join(import.meta.dirname, "../../.tools");

export interface Server {
  endpoint: string;
  stop(): Promise<void>;
}

function onPath(program: string): string | undefined {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find((path) => existsSync(path));
}

/** A program from PATH, or else from conda-forge, installed once into `.tools/<program>`. */
export function findProgram(program: string, condaPackage: string): string | undefined {
  const installed = join(TOOLS, program, "bin", program);
  const found = onPath(program) ?? (existsSync(installed) ? installed : undefined);
  if (found || !onPath("micromamba")) return found;
  console.warn(`Installing ${condaPackage} from conda-forge into .tools/${program}`);
  mkdirSync(TOOLS, { recursive: true });
  // Built aside and then renamed, so that runs which start together never see half an install.
  const aside = mkdtempSync(join(TOOLS, "install-"));
  try {
    const args = ["create", "-qy", "-p", join(aside, "env"), "--override-channels", "-c", "conda-forge", condaPackage];
    const { status } = spawnSync("micromamba", args, { stdio: ["ignore", 2, 2] });
    if (status === 0) renameSync(join(aside, "env"), join(TOOLS, program));
  } catch (error) {
    if (!existsSync(installed)) throw error;
  } finally {
    rmSync(aside, { recursive: true, force: true });
  }
  return existsSync(installed) ? installed : undefined;
}

export function findMinio(): string | undefined {
  return findProgram("minio", "minio-server");
}

/** Runs a server with a data folder of its own. Both go when this process does, even by SIGKILL. */
export function runServer(program: string, args: (data: string) => string[], env: Record<string, string>) {
  const data = mkdtempSync(join(tmpdir(), "s3cfs-server-"));
  const guard = 'trap "" INT HUP; "$@" & server=$!; read _; kill -9 $server; wait; rm -rf "$0"';
  const child = spawn("sh", ["-c", guard, data, program, ...args(data)], {
    env: { PATH: process.env.PATH, HOME: data, ...env },
    cwd: data,
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  const ended = once(child, "exit");
  child.unref();
  (child.stdin as { unref?(): void }).unref?.();
  return async (): Promise<void> => {
    child.ref();
    child.stdin.end();
    await ended;
  };
}

export async function answers(url: string, withinMs: number): Promise<boolean> {
  for (const deadline = Date.now() + withinMs; Date.now() < deadline; await sleep(25)) {
    const reply = await fetch(url, { signal: AbortSignal.timeout(5000) }).catch(() => undefined);
    await reply?.arrayBuffer();
    if (reply?.ok) return true;
  }
  return false;
}

/** Each caller gets a server of its own, on loopback. */
export async function startMinio(program: string, env: Record<string, string> = {}): Promise<Server> {
  // Another process can take the port between our look and MinIO's start.
  for (let tries = 0; tries < 3; tries++) {
    const address = `127.0.0.1:${await freePort()}`;
    const stop = runServer(program, (data) => ["server", "--quiet", "--address", address, join(data, "buckets")], {
      MINIO_ROOT_USER: MINIO_CREDENTIALS.accessKeyId,
      MINIO_ROOT_PASSWORD: MINIO_CREDENTIALS.secretAccessKey,
      MINIO_KMS_SECRET_KEY: `${MINIO_KMS_KEY}:${Buffer.alloc(32, 7).toString("base64")}`,
      MINIO_UPDATE: "off",
      MINIO_BROWSER: "off",
      // The default depends on the free memory, and turns requests away with 503.
      MINIO_API_REQUESTS_MAX: "1000",
      ...env,
    });
    if (await answers(`http://${address}/minio/health/cluster`, 30_000)) return { endpoint: `http://${address}`, stop };
    await stop();
  }
  throw new Error(`${program} did not start`);
}

// The home of a checkout that lies on a remote machine holds only the server's records of it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { LRUCache } from "lru-cache";
import { logCaught } from "../debug.ts";
import { asFailure, FsError } from "../errors.ts";
import { lastWords } from "./dial.ts";
import { bootId, readJson } from "./home-records.ts";

const FILE = "remote.json";
const DESTROY_MS = 120_000;

/** A command line of the host, which gets this process's variables. It is stored, so it must hold no secret. */
export interface Destruction {
  argv: string[];
  input?: string;
  /** What it prints if it has worked, where its exit code does not say. */
  success?: string;
}

export interface RemoteRecord {
  /** The provider's options, without any that may hold a credential. */
  config: { type: string };
  /** The places of attached folders. */
  attached: string[];
  /** Tells a read-only mount's machine from those of others. */
  token?: string;
  /** The machine's. */
  id: string;
  destruction?: Destruction;
  /** The machine has a checkout, and keeps it until that is destroyed. */
  outlasts?: boolean;
  /** As the machine last gave it. */
  boot?: string;
  /** The id of the sandbox that was last seen running there. */
  running?: string;
}

/** For machines that only a function of the user's can reach. By the name of a home. */
export const destroyers: LRUCache<string, () => Promise<void>> = new LRUCache({ max: 10_000 });

/** Undefined for a checkout on this machine. */
export function readRemote(home: string): RemoteRecord | undefined {
  return readJson<RemoteRecord>(join(home, FILE));
}

export function writeRemote(home: string, record: RemoteRecord): void {
  const draft = join(home, `${FILE}.${process.pid}`);
  writeFileSync(draft, JSON.stringify(record), { mode: 0o600 });
  renameSync(draft, join(home, FILE));
}

/** Tells this run of the machine that has the checkout from others. */
export function bootOf(home: string): string | undefined {
  const remote = readRemote(home);
  return remote ? remote.boot : bootId();
}

/** Leaves of an idle home only what a destroy needs. */
export function stripHome(home: string): void {
  for (const name of readdirSync(home))
    if (name !== FILE && name !== "lock") rmSync(join(home, name), { recursive: true, force: true });
}

/** Removes the checkout from its remote machine, if it has one, with all that runs there. `warn` hears of one that is left to the user. */
export async function destroyRemote(home: string, warn: (error: FsError) => void = logCaught): Promise<void> {
  const { config, id, destruction, outlasts } = readRemote(home) ?? {};
  if (outlasts && !destruction && !destroyers.has(basename(home))) {
    const reason = `the workspace is gone, but this process has not connected to its machine ${id}, which may still have a copy`;
    warn(new FsError("ENOTSUP", reason, { cure: "remove that machine yourself" }));
  }
  try {
    await (destruction ? run(destruction) : destroyers.get(basename(home))?.());
    destroyers.delete(basename(home));
  } catch (cause) {
    const reason = `the workspace is gone, but its ${config?.type} machine may still have a copy: ${asFailure(cause).reason}`;
    throw new FsError("EIO", reason, { cure: "destroy it again once the machine can be reached", cause });
  }
}

async function run({ argv: [program = "", ...args], input = "", success = "" }: Destruction): Promise<void> {
  const child = spawn(program, args, { cwd: "/", timeout: DESTROY_MS, killSignal: "SIGKILL" });
  const [said, complaint] = [lastWords(child.stdout), lastWords(child.stderr)];
  child.stdin.on("error", logCaught).end(input);
  const [code] = await once(child, "exit");
  if (code === 0 && (await said()).includes(success)) return;
  throw new FsError("EIO", (await complaint()).replace(/\p{C}+/gu, " ") || "it gave no reason");
}

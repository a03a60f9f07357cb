import { spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { makeFifos } from "../../host/fifo.ts";
import { ownProgram } from "../../own-program.ts";
import type { SpawnJob } from "../../provider/processes.ts";
import type { Pipes } from "../sandbox/pipes.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { JournalEntry, ProcessRecord } from "./entry.ts";

/** They go by the keeper's stdin, since the request holds the variables. */
export interface KeeperOrders {
  /** Two folders. */
  entry: string;
  sandbox: string;
  record: Omit<ProcessRecord, "startedAt">;
  /** In base64. */
  request: string;
  stdin: string;
  /** What its stderr begins with. */
  notices: string;
  timeoutMs?: number;
}

/** Resolves once the process runs and is listed. If it rejects, nothing is left. */
export async function startKeeper(
  sandbox: Sandbox,
  entry: JournalEntry,
  { text, cwd, env, stdin = "", timeoutMs, notices }: SpawnJob & Pick<KeeperOrders, "notices">,
  record: Omit<ProcessRecord, "startedAt" | "tag">,
): Promise<ProcessRecord> {
  let tag: string | undefined;
  try {
    const program = keeperProgram();
    await mkdir(entry.folder, { recursive: true, mode: 0o700 });
    await makeFifos([entry.control, entry.alive]);
    const launched = await sandbox.launchSpawned({ command: text, cwd, env });
    tag = launched.tag;
    const said = await runKeeper(program, launched.pipes, {
      entry: entry.folder,
      sandbox: sandbox.folder,
      record: { ...record, tag },
      request: Buffer.from(launched.request).toString("base64"),
      stdin: Buffer.from(stdin).toString("base64"),
      notices,
      ...(Number.isFinite(timeoutMs) && { timeoutMs }),
    });
    const started = entry.read("process");
    if (started) return started;
    throw new FsError("EIO", `the process did not start: ${said.trim().slice(-2000) || "no reason was given"}`);
  } catch (error) {
    if (tag) await sandbox.stopCommand(tag);
    await rm(entry.folder, { recursive: true, force: true });
    throw error;
  }
}

function keeperProgram(): string {
  const program = ownProgram("s3cfs-keeper.js", "machines/journal/keeper.ts");
  if (program) return program;
  throw new FsError("ENOTSUP", "spawn needs this package's program s3cfs-keeper.js, which was not found", {
    cure: "install s3-bun-cached-fs beside your bundle, or keep it out of that",
  });
}

/** Resolves with what it has said, when that is "started" or it has ended. It closes the pipes. */
function runKeeper(program: string, pipes: Pipes, orders: KeeperOrders): Promise<string> {
  // It only passes bytes on, so it can do with a small heap.
  const flags = process.versions.bun ? ["--smol", "--no-env-file"] : ["--no-warnings", "--max-semi-space-size=2"];
  return new Promise((resolve, reject) => {
    try {
      const keeper = spawn(process.execPath, [...flags, program, orders.entry], {
        stdio: ["pipe", "pipe", "pipe", ...pipes],
        // These make a compiled Bun program, or Electron, act as the runtime.
        env: { BUN_BE_BUN: "1", ELECTRON_RUN_AS_NODE: "1" },
        cwd: "/",
        detached: true,
      });
      let said = "";
      keeper.on("error", reject).on("close", () => resolve(said));
      keeper.stdin?.on("error", logCaught).end(JSON.stringify(orders));
      for (const stream of [keeper.stdout, keeper.stderr]) {
        stream?.on("data", (bytes) => {
          said += bytes;
          if (!said.includes("started\n")) return;
          for (const each of [keeper.stdout, keeper.stderr]) each?.destroy();
          keeper.unref();
          resolve(said);
        });
      }
    } finally {
      for (const fd of pipes) closeSync(fd);
    }
  });
}

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { logCaught } from "../../debug.ts";
import { FsError, type FsErrorCode } from "../../errors.ts";
import { hasKeeper } from "../../host/released-sandbox.ts";
import { sandboxRunningOn } from "../../host/stop-processes.ts";
import type { ProcessStatus } from "../../provider/processes.ts";
import type { Tags } from "../../workspace/index.ts";
import { type ExitRecord, SpawnedFiles } from "../sandbox/spawned-files.ts";
import type { ProviderConfig } from "../sandbox/types.ts";

/** It holds no variable's value, and no command unless `history.commands` allows. */
export interface ProcessRecord {
  id: string;
  command?: string;
  tags?: Tags;
  startedAt: number;
  /** The name under which the workspace remembers it. */
  service?: string;
  /** The id of the sandbox that it was started in. */
  sandbox: string;
  /** Tells this run of the machine from others. */
  boot: string;
  /** What another server needs in order to scan its checkout. */
  layout: { config: ProviderConfig; cwd: string; readonly: boolean; attached: string[] };
  /** How it takes input, if it does. */
  input?: "pipe" | "terminal";
  /** The workspace's, when it started. */
  revision: number;
}

export interface StoredError {
  code: FsErrorCode;
  reason: string;
  cure?: string;
  path?: string;
}

export type Result = { revision: number } | { error: StoredError };

/** The server that has the checkout writes them. */
interface Records {
  /** Once it has started. */
  process: ProcessRecord;
  /** As the supervisor had it when the process ended, or "lost". */
  exit: ExitRecord | "lost";
  /** The id of the process that was started in its place, as the same service. */
  successor: string;
  /** Its service is being dropped by a call of `kill`, on any server of this machine, which signals it too. */
  killed: true;
  /** What went wrong with some of its writes. The others are still to be committed. */
  failure: StoredError;
  /** A commit was begun, and may have been made. */
  committing: true;
  /** Nothing of it is left to commit. */
  result: Result;
}

/** One spawned process: a folder of the journal, which no guest can reach. Its log lies with the supervisor. */
export class JournalEntry {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  /** Of its checkout. */
  get home(): string {
    return dirname(dirname(this.folder));
  }

  /** What the supervisor keeps of it. Undefined unless it has started. */
  get files(): SpawnedFiles | undefined {
    const id = this.read("process")?.id;
    return id === undefined ? undefined : new SpawnedFiles(join(this.home, "state"), id);
  }

  get isRunning(): boolean {
    return this.status().state === "running";
  }

  has(name: keyof Records): boolean {
    return existsSync(this.#path(name));
  }

  /** Undefined also for what a power cut has left empty. */
  read<Name extends keyof Records>(name: Name): Records[Name] | undefined {
    try {
      return JSON.parse(readFileSync(this.#path(name), "utf8"));
    } catch (error) {
      logCaught(error);
      const { code } = error as NodeJS.ErrnoException;
      if (error instanceof SyntaxError || code === "ENOENT" || code === "ENOTDIR") return undefined;
      throw error;
    }
  }

  write<Name extends keyof Records>(name: Name, value: Records[Name]): void {
    const draft = join(this.folder, `${name}.draft`);
    writeFileSync(draft, JSON.stringify(value), { mode: 0o600 });
    renameSync(draft, this.#path(name));
  }

  /** A checkout may vanish with its journal, and then nobody is left to read this. */
  writeIfThere<Name extends keyof Records>(name: Name, value: Records[Name]): void {
    if (existsSync(this.folder)) this.write(name, value);
  }

  exit(): ExitRecord | "lost" | undefined {
    return this.read("exit") ?? this.files?.exit();
  }

  status(): ProcessStatus {
    // In this order, since the supervisor records the exit before it goes.
    const sandbox = this.has("exit") ? undefined : sandboxRunningOn(this.home);
    const isKept = !sandbox && hasKeeper(this.folder);
    const exit = this.exit();
    if (!exit && isKept) return { state: "running" };
    if (!exit && sandbox && sandbox === this.read("process")?.sandbox) return { state: "running" };
    if (!exit || exit === "lost") return { state: "lost" };
    const { stopped: _, ...status } = exit;
    return { state: "exited", ...status };
  }

  #path(name: keyof Records): string {
    return join(this.folder, `${name}.json`);
  }
}

export function storedError({ code, reason, cure, path }: FsError): StoredError {
  return { code, reason, cure, path };
}

export function revivedError({ code, reason, ...details }: StoredError): FsError {
  return new FsError(code, reason, details);
}

export function lostError(id: string, why = "it vanished, and left no exit code"): FsError {
  return new FsError("EIO", `the process ${id} is lost: ${why}`, {
    cure: "look at its logs and files, and run it again",
  });
}

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { logCaught } from "../../debug.ts";
import { FsError, type FsErrorCode } from "../../errors.ts";
import { hasReader, tellReader } from "../../host/fifo.ts";
import type { ProcessStatus } from "../../provider/processes.ts";
import type { Tags } from "../../workspace/index.ts";
import type { ProviderConfig } from "../sandbox/types.ts";

/** It holds no variable's value, and no command unless `history.commands` allows. */
export interface ProcessRecord {
  id: string;
  command?: string;
  tags?: Tags;
  startedAt: number;
  /** What its sandbox knows it by. */
  tag: string;
  /** Tells this run of the machine from others. */
  boot: string;
  /** What another server needs in order to scan its checkout. */
  layout: { config: ProviderConfig; cwd: string; readonly: boolean; attached: string[] };
  /** The workspace's, when it started. */
  revision: number;
}

export interface ExitRecord extends Omit<ProcessStatus, "state"> {
  exitCode: number;
  /** It was told to end, so all that it started must. */
  stopped?: boolean;
}

export interface StoredError {
  code: FsErrorCode;
  reason: string;
  cure?: string;
  path?: string;
}

export type Result = { revision: number } | { error: StoredError };

/** The keeper writes the first two, and the server that has the checkout the rest. */
interface Records {
  /** Once it has started. */
  process: ProcessRecord;
  exit: ExitRecord;
  /** What went wrong with some of its writes. The others are still to be committed. */
  failure: StoredError;
  /** A commit was begun, and may have been made. */
  committing: true;
  /** Nothing of it is left to commit. */
  result: Result;
}

/** One spawned process: a folder of the journal, which no guest can reach. */
export class JournalEntry {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  /** Of its checkout. */
  get home(): string {
    return dirname(dirname(this.folder));
  }

  /** Its keeper reads this FIFO, which therefore shows whether it lives, whatever has become of its pid. */
  get control(): string {
    return join(this.folder, "control");
  }

  /** Its keeper holds this FIFO open for writing, so that others can wait for the end. */
  get alive(): string {
    return join(this.folder, "alive");
  }

  get isRunning(): boolean {
    return hasReader(this.control) && !this.has("exit");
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

  status(): ProcessStatus {
    // In this order, since the keeper records the exit before it goes.
    const wasRunning = this.isRunning;
    const exit = this.read("exit");
    if (!exit) return { state: wasRunning ? "running" : "lost" };
    const { stopped: _, ...status } = exit;
    return { state: "exited", ...status };
  }

  /** To its keeper: a signal's name, `stop` or `abort`. False if there is none. */
  tell(order: string): boolean {
    return tellReader(this.control, order);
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

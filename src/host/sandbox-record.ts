import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { logCaught } from "../debug.ts";
import { SYSTEM_PATH } from "./find-program.ts";
import type { ProcessIdentity } from "./process-identity.ts";

/** The launcher makes this file once the command lines of `kill` have run. */
export const CLEARED = "cleared";
/** In the sandbox's folder. It cannot be listed, and so not removed, until its mode is changed. */
export const HIDDEN = "hidden";

/** How a stream to the supervisor is had: a socket of the host's, or the stdin and stdout of a command line. */
export type SandboxAddress = { socket: string } | { enter: string[]; text: boolean };

/** What any server needs to know of a sandbox. It lies in the sandbox's folder, which no guest reaches. */
export interface SandboxRecord {
  type: string;
  /** A hash of all that shaped it. */
  shape: string;
  /** A hash of its supervisor's program. */
  version: string;
  /** Nine digits, with which the tag of each of its commands begins. */
  prefix: string;
  /** Random, and known to no guest. */
  seed?: string;
  address: SandboxAddress;
  /** The command lines that end it by force. */
  kills: string[][];
  /** The names of the variables that all those command lines need. */
  variables: string[];
  /** The host's process that lasts as long as the sandbox does, and leads a process group. */
  launcher?: ProcessIdentity;
  /** The session of the last server that came to drive it. */
  driver?: string;
}

/** Undefined if there is none. Throws if that cannot be told. */
export function readRecord(folder: string): SandboxRecord | undefined {
  try {
    const record = JSON.parse(readFileSync(join(folder, "sandbox.json"), "utf8"));
    return record?.address ? record : undefined;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (!(error instanceof SyntaxError) && code !== "ENOENT" && code !== "ENOTDIR") throw error;
    return logCaught(error);
  }
}

export function writeRecord(folder: string, record: SandboxRecord): void {
  const draft = join(folder, `sandbox.${process.pid}`);
  writeFileSync(draft, JSON.stringify(record));
  renameSync(draft, join(folder, "sandbox.json"));
}

/** For a server that has no plan of the sandbox: its own values of the variables. */
export function hostEnvOf({ variables }: Pick<SandboxRecord, "variables">): NodeJS.ProcessEnv {
  const entries = variables.map((name) => [name, process.env[name]]).filter(([, value]) => value !== undefined);
  return { PATH: SYSTEM_PATH, ...Object.fromEntries(entries) };
}

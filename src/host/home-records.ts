// What a home's files say to a manager that has loaded no provider.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { logCaught, quietly } from "../debug.ts";
import { isGone } from "./folder.ts";

export const UNSAVED_FILE = "unsaved.json";
const ENTRY_NAME = /^[0-9a-f]{64}$/;

interface JournaledProcess {
  id: string;
  sandbox?: string;
  boot: string;
  layout: { readonly: boolean };
}

let boot: string | undefined;

/** Tells this run of the machine from others. Empty where the system has none. */
export function bootId(): string {
  boot ??= quietly(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()) ?? "";
  return boot;
}

/** The folders of its journal: one for each spawned process. */
export function journalFolders(home: string): string[] {
  const journal = join(home, "journal");
  const names = existsSync(journal) ? readdirSync(journal) : [];
  return names.filter((name) => ENTRY_NAME.test(name)).map((name) => join(journal, name));
}

export function processIn(folder: string): JournaledProcess | undefined {
  return readJson(join(folder, "process.json"));
}

/** Those whose work may be nowhere but in the checkout. */
export function uncommittedIn(home: string): JournaledProcess[] {
  return journalFolders(home).flatMap((folder) =>
    existsSync(join(folder, "result.json")) ? [] : (processIn(folder) ?? []),
  );
}

/** Undefined if it is missing, or a power cut has left it empty. */
export function readJson<T>(path: string): T | undefined {
  try {
    return JSON.parse(readFileSync(path, "utf8"));
  } catch (error) {
    if (!(error instanceof SyntaxError) && !isGone(error)) throw error;
    return logCaught(error);
  }
}

import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { workspaceOf } from "../../src/workspace/index.ts";
import { age } from "../fleet/helpers.ts";
import { folder, reader } from "../workspace/helpers.ts";

export const FIXTURES = join(import.meta.dirname, "../fixtures");

export function lapseLeases(directory: string) {
  age(directory, 60_000);
}

/** A copy of a store's folder, in which no lease runs. */
export function copyOf(source: string) {
  const { directory } = folder();
  cpSync(source, directory, { recursive: true });
  lapseLeases(directory);
  return { directory, at: (prefix: string) => ({ directory, prefix }) };
}

export function headOf({ directory, prefix = "" }) {
  return JSON.parse(readFileSync(join(directory, prefix, ".s3cfs/head"), "utf8").split("\n")[0]);
}

export async function storedPolicy(config) {
  await using fs = await reader(config);
  return await workspaceOf(fs).storedPolicy();
}

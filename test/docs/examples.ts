import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { projectWithPackage } from "../flue/project.ts";
import { checkout } from "../support/packed.ts";

/** The blocks of a page, given by its path from docs/. */
export function examples(page: string, language = "ts"): string[] {
  const blocks = readFileSync(join(checkout, "docs", page), "utf8").matchAll(/```(\w+)\n(.*?)```/gs);
  return [...blocks].flatMap(([, marked, code]) => (marked === language ? code : []));
}

/** What the examples that are no whole program take for granted. */
export const MOUNT = `
  import { S3CachedFsManager } from "s3-bun-cached-fs";
  const manager = new S3CachedFsManager();
  const filesystem = await manager.mount({ directory: "store" });`;

/** Runs it on the packed package, in a project that lacks the packages in `without`. Resolves to its stdout. */
export async function runProgram(program: string, { without = [], files = {}, env = {} } = {}): Promise<string> {
  const cwd = await projectWithPackage(without);
  for (const [name, text] of Object.entries({ ...files, "main.mts": program })) writeFileSync(join(cwd, name), text);
  return (await promisify(execFile)(process.execPath, ["main.mts"], { cwd, env: { ...process.env, ...env } })).stdout;
}

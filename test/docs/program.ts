import { execFile } from "node:child_process";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { projectWithPackage } from "../flue/project.ts";

/** What the examples that are no whole program take for granted. */
export const MOUNT = `
  import { S3CachedFsManager } from "s3-bun-cached-fs";
  const manager = new S3CachedFsManager();
  const filesystem = await manager.mount({ directory: "store" });`;

/** By the packages that they lack. Each program gets a folder of its own inside one. */
const projects = new Map<string, Promise<string>>();

/** Runs it on the packed package, in a project that lacks the packages in `without`. Resolves to its stdout. */
export async function runProgram(program: string, { without = [], files = {}, env = {} } = {}): Promise<string> {
  const key = without.join();
  if (!projects.has(key)) projects.set(key, projectWithPackage(without));
  const cwd = mkdtempSync(join(await projects.get(key), "program-"));
  for (const [name, text] of Object.entries({ ...files, "main.mts": program })) writeFileSync(join(cwd, name), text);
  return (await promisify(execFile)(process.execPath, ["main.mts"], { cwd, env: { ...process.env, ...env } })).stdout;
}

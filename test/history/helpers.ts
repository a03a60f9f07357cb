import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { tempDir } from "../support/temp.ts";
import { folder, machine } from "../workspace/helpers.ts";

export const text = (fs, path) => fs.readFile(`/workspace/${path}`, "utf8");
export const names = (changes) => changes.map(({ path }) => path.replace("/workspace/", ""));
export const lines = (count, word = "line") => Array.from({ length: count }, (_, n) => `${word} ${n}\n`).join("");
export const CLEAN = { applied: true, conflicts: [] };

/** Paths from /workspace. Null removes one. */
export function write(fs, files, turn?: string) {
  return fs.batch(
    async (fs) => {
      for (const [name, data] of Object.entries(files)) {
        const path = join("/workspace", name);
        await fs.mkdir(join(path, ".."), { recursive: true });
        await (data === null ? fs.rm(path, { recursive: true }) : fs.writeFile(path, data));
      }
    },
    { tags: turn ? { turn } : undefined },
  );
}

const shells = new WeakMap();

/** Runs real programs, which must succeed, and gives what they print. */
export async function sh(fs, command: string, turn?: string) {
  if (!shells.has(fs)) shells.set(fs, new WorkspaceShell({ filesystem: fs, provider: "local" }));
  const env = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_PARAMETERS: "'protocol.file.allow=always' 'gc.auto=0'" };
  const tags = turn ? { turn } : undefined;
  const { exitCode, stdout, stderr } = await shells.get(fs).exec(`set -e; ${command}`, { env, tags });
  expect(exitCode, `${command}\n${stdout}${stderr}`).toBe(0);
  return stdout.trim();
}

/** `seed` is some files, or a command. */
export async function workspace(seed = {}) {
  const manager = machine({ checkoutRoot: tempDir() });
  const config = { ...folder(), prefix: "parent" };
  const parent = await manager.mount(config);
  await (typeof seed === "string" ? sh(parent, seed) : write(parent, seed));
  return { manager, config, parent };
}

export async function family(seed = {}) {
  const { manager, config, parent } = await workspace(seed);
  await parent.snapshot("base");
  const forkAs = (prefix) => manager.mount({ ...config, prefix, from: { prefix: "parent", snapshot: "base" } });
  return { manager, config, parent, forkAs, fork: await forkAs("fork") };
}

/** Git on this machine, beside any workspace. */
export function git(cwd: string, args: string[], input?: string | Uint8Array) {
  const flags = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  return execFileSync("git", [...flags, ...args], { cwd, env, input, encoding: "utf8", stdio: "pipe" }).trim();
}

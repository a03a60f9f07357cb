import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { findProgram } from "./find-program.ts";

/** Without a name git refuses to commit. Any other configuration overrides it. */
export const GIT_IDENTITY = "[user]\n\tname = user\n\temail = user@sandbox.invalid\n";
const FILE = "gitconfig";

/** Makes the file in `shared` stand for the system's configuration. `shared` is as the guest sees it. */
export function gitVariables(shared: string): Record<string, string> {
  return { GIT_CONFIG_SYSTEM: join(shared, FILE) };
}

/** `system` is where the guest's git would have looked, and what is there comes after the identity. Git uses a repository in `trusted` whoever owns the folder. */
export function writeGitIdentity(shared: string, system: string[], trusted: string[] = []): Promise<void> {
  const safe = trusted.map((path) => `[safe]\n\tdirectory = ${quoted(path)}\n`);
  const includes = system.map((path) => `[include]\n\tpath = ${quoted(path)}\n`);
  return writeFile(join(shared, FILE), GIT_IDENTITY + [...safe, ...includes].join(""));
}

/** Git refuses most of JSON's escapes. */
function quoted(value: string): string {
  return `"${value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

/** A git that is installed outside /usr/bin keeps it under its own prefix. */
export function systemGitConfig(path: string): string {
  const prefix = dirname(dirname(findProgram("git", path) ?? "/usr/bin/git"));
  return join(prefix === "/usr" ? "/" : prefix, "etc/gitconfig");
}

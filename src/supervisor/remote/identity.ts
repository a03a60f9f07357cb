import { mkdirSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { quietly } from "../../debug.ts";
import { findProgram, SYSTEM_PATH } from "../../host/find-program.ts";
import { gitVariables, systemGitConfig, writeGitIdentity } from "../../host/git-identity.ts";

/**
 * Makes `whoami` and `git commit` work for guests, who start from this process's variables. `fixed` are the checkout's
 * folders that the machine had already, which may be another user's, as a pod's volumes are root's.
 */
export async function giveIdentity(state: string, fixed: string[]): Promise<void> {
  const { env } = process;
  env.PATH ||= SYSTEM_PATH;
  await writeGitIdentity(state, [env.GIT_CONFIG_SYSTEM ?? systemGitConfig(env.PATH)], fixed);
  Object.assign(env, gitVariables(state), { SHELL: findProgram("bash") ?? "/bin/sh" });
  // As root, tar would give files away.
  if (process.getuid?.() === 0) env.TAR_OPTIONS ??= "--no-same-owner";
  const name = quietly(() => userInfo().username);
  if (name && name !== "unknown") return;
  // A pod's user need not be in its image.
  const whoami = join(state, "bin/whoami");
  mkdirSync(dirname(whoami), { recursive: true });
  writeFileSync(whoami, "#!/bin/sh\necho user\n", { mode: 0o755 });
  Object.assign(env, { USER: "user", LOGNAME: "user", PATH: dirname(whoami) + delimiter + env.PATH });
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Shell } from "./contenders.ts";

/** One bash that stays, since starting a program from a process that holds a workspace costs more than the work. */
export function localShell(cwd: string): { shell: Shell; close(): Promise<unknown> } {
  const bash = spawn("bash", {
    cwd,
    env: { PATH: process.env.PATH, LC_ALL: "C.UTF-8" },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const statuses = createInterface({ input: bash.stdout })[Symbol.asyncIterator]();
  return {
    async shell(command) {
      bash.stdin.write(`${command} < /dev/null; echo $?\n`);
      const { value } = await statuses.next();
      if (value !== "0" && value !== "1") throw new Error(`${command} exited with ${value}`);
      return "";
    },
    close: () => Promise.all([once(bash, "exit"), bash.stdin.end()]),
  };
}

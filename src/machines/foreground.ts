import type { Sandbox } from "./sandbox/sandbox.ts";

/** Asked first, since the caller must not put its own terminal in raw mode for a program that has only pipes. */
export async function makesTerminals(sandbox: Sandbox): Promise<boolean> {
  const terminal = { columns: 80, rows: 24 };
  const { exitCode } = await sandbox.run({ command: "[ -t 1 ]", cwd: "/", env: {}, terminal, onOutput() {} }).ended;
  return exitCode === 0;
}

import type { Terminal } from "./sandbox/request.ts";
import type { Sandbox, SandboxCommand } from "./sandbox/sandbox.ts";

/** For a command that a person is watching, as under `s3cfs run`. */
export interface Foreground {
  /** Runs in place of the text, which then only labels the commit: a script, or a program and its arguments. */
  command?: string | string[];
  /** Granted where the sandbox can make one. All output then comes on stdout. */
  terminal?: Terminal;
  onStart?(program: Program, hasTerminal: boolean): void;
}

export type Program = Pick<SandboxCommand, "ended" | "signal" | "resize">;

/** Asked first, since the caller must not put its own terminal in raw mode for a program that has only pipes. */
export async function makesTerminals(sandbox: Sandbox): Promise<boolean> {
  const terminal = { columns: 80, rows: 24 };
  const { exitCode } = await sandbox.run({ command: "[ -t 1 ]", cwd: "/", env: {}, terminal, onOutput() {} }).ended;
  return exitCode === 0;
}

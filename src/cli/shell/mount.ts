import type { Command } from "commander";
import type { S3CachedFs } from "../../index.ts";
import type { RunResult } from "../../shell/execution.ts";
import type { MountConfig, Revision } from "../../workspace/index.ts";
import { parseRevision, parseWorkspacePath } from "../arguments.ts";
import { write } from "../output.ts";
import type { Session } from "../session.ts";

export interface MountOptions {
  at?: Revision;
  readonly?: boolean;
  cwd?: string;
}

/** The options that `shell`, `exec`, `run` and `mcp` share. */
export function declareMountOptions(command: Command): Command {
  return command
    .option("--readonly", "take no lease and change nothing, so that it works beside an agent")
    .option("--at <revision>", "a past revision or a snapshot, read-only", parseRevision)
    .option("--cwd <path>", "the folder to start in (default: /workspace)", parseWorkspacePath);
}

export function mountFor(
  session: Session,
  { at, readonly }: MountOptions,
  asWriter?: MountConfig,
): Promise<S3CachedFs> {
  if (readonly || at !== undefined) return session.openReadonly(at);
  return session.open(asWriter);
}

export async function passOn({ stdout, stdoutBytes, stderr, exitCode }: RunResult): Promise<void> {
  process.exitCode = exitCode;
  try {
    await write(stdoutBytes ?? stdout);
  } finally {
    process.stderr.write(stderr);
  }
}

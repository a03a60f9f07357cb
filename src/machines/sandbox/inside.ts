import type { Supervisor } from "../../host/supervisor.ts";
import type { Pipes } from "./pipes.ts";
import type { SandboxPlan, SandboxSpec } from "./types.ts";

/** What a policy needs of the running sandbox that it applies to. */
export interface Inside {
  readonly spec: SandboxSpec;
  readonly plan: SandboxPlan;
  readonly supervisor: Supervisor;
  readonly confines: boolean;
  /** With which the tag of each command begins. */
  readonly prefix: string;
  /** Starts scripts/command.ts, which waits for a request. */
  launch(): Promise<{ tag: string; pipes: Pipes }>;
}

import type { Peer } from "../../supervisor/protocol/peer.ts";
import type { SandboxPlan, SandboxSpec } from "./types.ts";

/** What a policy needs of the running sandbox that it applies to. */
export interface Inside {
  readonly spec: SandboxSpec;
  readonly plan: SandboxPlan;
  /** Not read before `apply`. */
  readonly peer: Peer;
  readonly alive: boolean;
  /** To derive keys from. Every server that adopts the sandbox has the same, and `workspace` outlasts the sandbox. */
  readonly seeds: { workspace: string; sandbox: string };
  /** Ends the sandbox from outside, and asks the supervisor nothing. It need not be waited for. */
  kill(): unknown;
}

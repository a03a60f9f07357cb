import type { Peer } from "../../supervisor/protocol/peer.ts";
import type { Inside } from "./inside.ts";
import type { Caller, Route } from "./reach.ts";

/** What a running sandbox stands on: this host, or a remote machine. */
export interface Backing extends Pick<Inside, "spec" | "plan" | "seeds"> {
  /** New at each start. */
  readonly id: string;
  readonly route: Route;
  readonly caller: Caller;
  /** What a command calls this path of the workspace. */
  pathOf(path: string): string;
  /** Called at a stop, once no guest is left. */
  retire?(peer: Peer): Promise<void>;
  /**
   * Sees to it from outside that the sandbox ends, unless another server drives it. One that is `leaving` does so by itself
   * in a moment. With `lost`, it was not this server that ended the connection, and with `deaf` a new stream got no answer.
   */
  end(how: "leaving" | "forced" | "lost" | "deaf"): Promise<void>;
  /** Removes what it has left. */
  clear?(): Promise<void>;
  /** Resolves once this host has all that an ended process has left in its log, or cannot get it. */
  recorded?(id: string): Promise<void>;
}

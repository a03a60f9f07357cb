// What a supervisor's program finds as it starts. Machine rule 10: it takes no arguments, so that `pkill -f` misses it.

import type { SupervisorConfig } from "../config.ts";

/** Of its processes, and of the file that they run. */
export const PROCESS_NAME = "s3cfs";
/** In its working directory. */
export const LAUNCH_FILE = "launch.json";
/** Its line on stdout once it listens. */
export const READY = "s3cfs-ready";

export const ROLE_VARIABLE = "S3CFS_ROLE";
/**
 * `connect` joins its stdin and stdout to the socket. `clean` ends the guests of a supervisor that was killed.
 * `visit` and `settle` are the stream and the supervisor on a remote machine.
 */
export type Role = "serve" | "connect" | "clean" | "visit" | "settle";

/** The variables that steer a runtime. The machine's own values are kept under `KEPT` and their name, for its guests. */
export const RUNTIME_VARIABLES: Record<string, string> = {
  NODE_OPTIONS: "--max-semi-space-size=2 --v8-pool-size=1 --no-warnings",
  BUN_OPTIONS: "--smol",
  BUN_RUNTIME_TRANSPILER_CACHE_PATH: "0",
  LD_LIBRARY_PATH: "",
  LD_PRELOAD: "",
};
export const KEPT = "S3CFS_KEPT_";

export interface Launch {
  config: SupervisorConfig;
  version: string;
  socket: string;
  /** The stream of `connect` carries only text. */
  text: boolean;
}

import type { Bash, BashOptions } from "just-bash";
import type { AttachOption } from "../vfs/attachments.ts";

export interface ShellOptions {
  /** Default: `/workspace`. Created when missing. */
  cwd?: string;
  /** Nothing of the host's environment gets in otherwise. */
  env?: Record<string, string>;
  /** Loads the namespace into memory at the start, so that the first glob is as quick as later ones. */
  primePathCache?: boolean;
  /** Passed on to just-bash: `network`, `python`, `customCommands`, `executionLimits` and so on. */
  bashOptions?: BashOptions;
  /** For bundlers and tests: with this or `justBashModule`, just-bash is not imported. */
  Bash?: typeof Bash;
  justBashModule?: typeof import("just-bash");
  /**
   * just-bash runs in a process of its own, where a command may use `memoryBytes` (default: 1 GiB) and can always be
   * ended. The functions in `bashOptions` stay in the server, and are called from there. On by default; only `false`,
   * `Bash` or `justBashModule` puts just-bash into the server.
   */
  isolation?: false | { memoryBytes?: number };
  /**
   * Modules whose default export is a list of just-bash's custom commands. They run in just-bash's process, under its
   * limits, whereas `bashOptions.customCommands` run in the server.
   */
  commandModules?: (string | URL)[];
  /** Output past `maxBytes` is cut to its tail, and kept whole in a file under `spillPath` (default: `/tmp`). */
  output?: { maxBytes?: number; spillPath?: string };
  /** Folders of other workspaces, shown read-only at these absolute paths. A bare `S3CachedFs` gives its `/workspace`. */
  attach?: AttachOption;
}

export interface ProviderOptions {
  /** Further host folders, read-only at their own paths. Each one's `bin` joins PATH. */
  expose?: string[];
  /** Host variables to let in. */
  passEnv?: string[];
  /** Globs, as `exclude` has them, of what stays on this machine: `node_modules`, `.venv`. */
  localPaths?: string[];
  /** Default: none. `host` reaches all that the server can. */
  network?: "none" | "host" | { allow: string[] };
  /** For all of a sandbox's processes together. Each has a default that ordinary builds never meet; `Infinity` is none. */
  limits?: { memoryBytes?: number; processes?: number; diskBytes?: number };
  /** For `container`, as are the rest. It needs only `sh`. */
  image?: string;
  /** Default: the first that answers. */
  engine?: "docker" | "podman";
  /** The engine's name for gVisor, Kata or krun, such as `runsc`. */
  runtime?: string;
  /** Further flags for the engine's `run`. Those that say which engine is meant go to its other commands too. */
  engineArgs?: string[];
}

export type ProviderConfig = { type: string } & ProviderOptions;

/**
 * A kind of sandbox. It only says how to get a shell inside one. Running, stopping, logging and adopting commands
 * are built on that, and are the same for every provider.
 */
export interface SandboxProvider {
  /**
   * True if the guest has `spec.root` as its `/`, and a `/proc` that shows the sandbox's processes alone.
   * False if it runs among the host's files and processes.
   */
  readonly confines: boolean;
  /** The options that it keeps, besides `passEnv` and `localPaths`. Any other is refused. It may name its own. */
  readonly options: readonly string[];
  /** Throws for a value that it cannot keep. Does no I/O. */
  check?(options: ProviderOptions): void;
  /** Absolute paths at which the guest sees the system, and not the workspace. */
  reservedPaths(options: ProviderOptions): string[];
  /** For a model: what this sandbox has and lacks. */
  describe(options: ProviderOptions): string;
  /** Called before a start, and again by each server that adopts the sandbox, so it changes nothing. */
  plan(spec: SandboxSpec): SandboxPlan | Promise<SandboxPlan>;
}

export interface SandboxBind {
  /** Where the guest sees it. */
  path: string;
  /** A folder of the host. */
  source: string;
  readonly: boolean;
}

export interface SandboxSpec {
  /** 32 hex digits, the same for each sandbox that ever stands in `folder`. For names and labels. */
  id: string;
  options: ProviderOptions;
  /** The checkout: a folder of the host that holds the whole workspace. */
  root: string;
  readonly: boolean;
  binds: SandboxBind[];
  /** Folders of the host that the guest must not see, even inside one that it does. */
  hidden: string[];
  /** For the provider's own files. No guest may see it, and it goes with the sandbox. */
  folder: string;
  /** A folder of scripts and FIFOs that the guest must see, read-only. */
  shared: string;
}

export interface SandboxPlan {
  /**
   * A command line of the host that starts the sandbox, and ends in the name of a shell inside it; a script's path and
   * arguments are appended. It must pass on stdin and stdout, and run until that shell exits.
   */
  start: string[];
  /**
   * The same, for a further shell in the running sandbox. Without it the first shell must be bash, and starts each
   * command itself on FIFOs in `shared`, which is quicker but needs a guest on the host's kernel.
   */
  enter?: string[];
  /**
   * A command line of the host that ends the sandbox by force, and removes what it left outside `spec.folder`. It runs
   * last in every case, with no server needed, and may run twice. It is stored, so it must hold no secret.
   */
  kill?: string[];
  /** All the variables that those command lines get. They must not reach the guest. */
  hostEnv?: Record<string, string>;
  /** Where the guest sees `spec.shared`. */
  shared: string;
  /** Variables for every command, such as PATH. */
  env?: Record<string, string>;
  /** Runs before a start. The mount points of reserved paths and binds are already there. */
  prepare?(): Promise<void>;
  /** Whether the running sandbox may be adopted. One that may not is stopped. */
  adopt?(): Promise<boolean>;
  /** Starts what this server does for a running sandbox, new or adopted, and resolves to what ends that. */
  serve?(): Promise<() => Promise<void>>;
  /** The guest has a loopback of its own and no more, so `network.allow` is to be kept by this library's proxy. */
  proxied?: boolean;
  /**
   * What enforces the limits of a running sandbox, new or adopted. It throws for one that was asked for and that nothing
   * does. With it, the library also keeps the limit on disk, and tells each command which limit it has met.
   */
  limits?(): Enforcers | Promise<Enforcers>;
  /** Paths of the checkout that the running sandbox does not show, and that a new one would. */
  unseenPaths?(): string[];
  /** What to do about a start that failed with this output. */
  cure?(stderr: string): string;
}

export type Enforcer =
  /** One that the host can read. */
  | { by: "cgroup"; folder: string; version: 1 | 2 }
  /** The kernel, by means that the host cannot read. */
  | { by: "engine" }
  /** For processes only: the guest's user is counted apart from all others, so each command can set `ulimit`. */
  | { by: "rlimit" }
  /** Nothing but the library's look from time to time. */
  | { by: "sampling" };

export type Enforcers = Record<"memoryBytes" | "processes", Enforcer>;

import type { GuestCgroups } from "../../supervisor/config.ts";

/** Commands see a placeholder, in the variable of the secret's name. */
export interface Secret {
  value: string | (() => string | Promise<string>);
  /** As in `network.allow`, and allowed. Only requests to these get the value. */
  hosts: string[];
  /** The one header in which the placeholder is replaced. Default: Authorization. */
  header?: string;
}

export interface ProviderOptions {
  /** Further host folders, read-only at their own paths. Each one's `bin` joins PATH. */
  expose?: string[];
  /** Host variables to let in. */
  passEnv?: string[];
  /** Globs, as `exclude` has them, of what stays on this machine: `node_modules`, `.venv`. */
  localPaths?: string[];
  /** How often the work of background processes is saved. `Infinity` leaves it to commands, and to the end of a job. */
  autosaveMs?: number;
  /** Default: none. `host` reaches all that the server can. */
  network?: "none" | "host" | { allow: string[] };
  /** For all of a sandbox's processes together. Each has a default that ordinary builds never meet; `Infinity` is none. */
  limits?: { memoryBytes?: number; processes?: number; diskBytes?: number; cpus?: number };
  /** By the name of a variable. */
  secrets?: Record<string, Secret>;
  /** For `container` and `kubernetes`. It needs only `sh`, and in a pod the tools that busybox has. */
  image?: string;
  /** For `container`, as are the next two. Default: the first that answers. */
  engine?: "docker" | "podman";
  /** The engine's name for gVisor, Kata or krun, such as `runsc`. */
  runtime?: string;
  /** Further flags for the engine's `run`. Those that say which engine is meant go to its other commands too. */
  engineArgs?: string[];
  /** The container has its checkout in volumes, and not by bind mounts. Default: anywhere but on Linux. */
  volume?: boolean;
  /** For `microvm`, as are the next three. Default: the host's own. */
  kernel?: string;
  /** The folder with the kernel's `modules.dep`. */
  modules?: string;
  /** A folder whose /usr is shown in place of the host's. */
  rootfs?: string;
  /** Default: `kvm`, or `hvf` on a Mac. `tcg` emulates the processor, and is many times slower. */
  accel?: "kvm" | "hvf" | "tcg";
  /** For `ssh`, as `ssh` itself takes it. */
  host?: string;
  /** Further arguments for `ssh`. */
  sshArgs?: string[];
  /** For `ssh` and `remote`: the machine is shared, and the checkouts lie in this folder of it. */
  folder?: string;
  /** For `kubernetes`, as are the next two. Default: kubectl's. */
  namespace?: string;
  context?: string;
  /** Merged into the pod's manifest. */
  pod?: object;
  /** For `remote`. It is called again after a connection is lost, with the same id. */
  connect?(workspace: { id: string }): Promise<Machine>;
}

/** All that a new kind of machine has to offer. */
export interface Machine {
  spawn(argv: string[]): Promise<{
    stdin: WritableStream<Uint8Array>;
    stdout: ReadableStream<Uint8Array>;
    stderr?: ReadableStream<Uint8Array>;
  }>;
  /** Its streams carry only text. */
  text?: boolean;
  /** Nothing of ours runs there now: pause it, or let it go. */
  release?(): Promise<void>;
  /** The workspace is gone. */
  destroy?(): Promise<void>;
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
  /** The options that it keeps, besides `passEnv`, `localPaths` and `autosaveMs`. Any other is refused. It may name its own. */
  readonly options: readonly string[];
  /** Throws for a value that it cannot keep. Does no I/O. */
  check?(options: ProviderOptions): void;
  /** Absolute paths at which the guest sees the system, and not the workspace. If it confines, `/run` is one anyway. */
  reservedPaths(options: ProviderOptions): string[];
  /** For a model: what this sandbox has and lacks. */
  describe(options: ProviderOptions): string;
  /** Called before a start, and again by each server that adopts the sandbox, so it changes nothing. */
  plan(spec: SandboxSpec): SandboxPlan | Promise<SandboxPlan>;
}

export interface SandboxBind {
  /** Where the guest sees it. */
  path: string;
  /** A folder or a file of the host. */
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
  /** If the provider confines, they include what the supervisor needs, under `/run`. One may lie inside another. */
  binds: SandboxBind[];
  /** Folders of the host that the guest must not see, even inside one that it does. */
  hidden: string[];
  /** For the provider's own files. No guest may see it, and it goes with the sandbox. */
  folder: string;
  /** The folder of the supervisor's program, which the guest must see, read-only. */
  shared: string;
}

export interface SandboxPlan {
  /**
   * A command line of the host that starts the sandbox, and ends in the name of a shell inside it; a script's path and
   * arguments are appended. It must pass on stdout, and run until that shell exits.
   */
  start: string[];
  /**
   * The same, for a further shell in the running sandbox, whose stdin and stdout become the stream to the supervisor.
   * It is stored, so it must hold no secret. Without it the server connects to the supervisor's socket, which is
   * quicker but needs a guest on the host's kernel. A confined guest needs a writable `/dev/shm` for it.
   */
  enter?: string[];
  /** The stdin and stdout of `enter` carry only lines of text. */
  text?: boolean;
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
  /** Runs after `prepare`, once the process that is to run `start` stands in its own cgroups. Makes the sandbox's below those. */
  cgroups?(launcher: LauncherPlace): CgroupPlan;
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

export interface LauncherPlace {
  pid: number;
  /** It is alone in a scope that systemd has delegated. Otherwise it stands where the server does. */
  hasScope: boolean;
}

export interface CgroupPlan {
  /** Goes before `start`. It joins the cgroups, and opens the descriptors of `guests`, which `start` must pass on. */
  prefix: string[];
  guests?: GuestCgroups;
  /** Removes them, as `SandboxPlan.kill` would. */
  kill: string[];
}

export type Enforcer =
  /** One that the host can read. If it `hasSupervisor`, its limit is higher by an allowance, and the guests are sampled too. */
  | { by: "cgroup"; folder: string; version: 1 | 2; hasSupervisor?: boolean }
  /** The kernel, by means that the host cannot read, and with such an allowance. */
  | { by: "engine" }
  /** For processes only: the guest's user is counted apart from all others, so each command can set `ulimit`. */
  | { by: "rlimit" }
  /** The library's look from time to time. For memory, `boundsEach` also has each process set the limit as its own `ulimit`. */
  | { by: "sampling"; boundsEach?: boolean };

export type Enforcers = Record<"memoryBytes" | "processes", Enforcer>;

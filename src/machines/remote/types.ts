import type { Readable, Writable } from "node:stream";
import type { Destruction } from "../../host/remote-home.ts";
import type { GuestCgroups } from "../../supervisor/config.ts";
import type { Peer } from "../../supervisor/protocol/peer.ts";
import type { ProviderConfig, ProviderOptions, SandboxProvider } from "../sandbox/types.ts";

/** A kind of machine that has a disk of its own. It only says how to get a shell there. */
export interface RemoteProvider extends Omit<SandboxProvider, "plan" | "confines"> {
  /** Where a shared machine keeps checkouts, with "" for its user's data folder. Undefined if each has a machine to itself. */
  folder(options: ProviderOptions): string | undefined;
  /** A checkout stays on its machine until it is destroyed, whatever becomes of its home. */
  readonly keepsCheckouts?: true;
  load(): Promise<MachineDriver>;
}

/** One whose options say where the checkout lies. */
export interface EitherProvider extends SandboxProvider {
  remote(options: ProviderOptions): RemoteProvider | undefined;
}

export interface MachineDriver {
  /** Undefined if there is no such machine, and none may be made. `stopped` if it has only a disk, and may not be started. */
  reach(spec: MachineSpec): Promise<Transport | "stopped" | undefined>;
  /** What removes the machine, or the checkout from a shared one. `visit` is the input with which a shell there does that. */
  destruction?(spec: MachineSpec, visit: Omit<Destruction, "argv">): Destruction | Promise<Destruction>;
}

/** The machine of one checkout, as every server names it. */
export interface Target {
  provider: RemoteProvider;
  /** Of the checkout's folder on a shared machine. It has the form of a home's, by which file tools know its paths. */
  name: string;
  /** Known to whoever can read the store, and never to a machine. */
  key: string;
  /** 32 hex digits: the same on every server, for one workspace under the same options. */
  id: string;
  /** 32 more, which cannot be told from `id`. */
  proof: string;
  options: ProviderConfig;
  /** The server's private folder for this checkout. */
  home: string;
  /** The folders that a new machine should let the workspace have. */
  folders: string[];
  /** The places of attached folders. */
  attached: string[];
  /** Folders of the host that a guest must not see. */
  hidden: string[];
  signal?: AbortSignal;
}

export interface MachineSpec extends Target {
  /** `any` may make a machine, and `stopped` may start one whose disk has been kept. */
  starts: "any" | "stopped" | "none";
}

/** The streams of a `sh` that reads its commands from stdin. */
export interface Shell {
  stdin: Writable;
  stdout: Readable;
  /** After its end: the last that it has said on stderr, unchecked. */
  complaint(): Promise<string>;
  /** Called once its streams are destroyed. */
  close?(): void;
}

/** A machine that is running. */
export interface Transport {
  shell(): Promise<Shell>;
  /** Its streams carry only text. */
  text?: boolean;
  /** It runs on this host, so that its streams are quick and break only by a death. */
  isNear?: boolean;
  /** It ends at the time that the supervisor keeps moving on. */
  isEphemeral?: boolean;
  /** It has no network but its loopback, so `network.allow` is to be kept by the server's proxy. */
  proxied?: boolean;
  /** A folder there with the server's own runtime. */
  lent?: string;
  /** Descriptors that each shell has. */
  cgroups?: GuestCgroups;
  /** Runs before any guest. It rejects if the machine does not keep what was asked. */
  admit?(peer: Peer): Promise<void>;
  /** Ends the whole machine by force, from outside. */
  halt?(): Promise<void>;
  /** Nothing of ours runs there, and nothing is unsaved. */
  release?(): Promise<void>;
  /** What to do about a shell that failed with this output. */
  cure?(complaint: string): string | undefined;
}

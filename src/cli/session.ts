import { stat } from "node:fs/promises";
import { constants } from "node:os";
import { logCaught } from "../debug.ts";
import { hasCode } from "../errors.ts";
import { type S3CachedFs, S3CachedFsManager } from "../index.ts";
import { MiB } from "../limits.ts";
import { shortenStopGrace } from "../provider/stop-grace.ts";
import { describeFailure, type MountConfig, type StoreConfig, workspaceOf } from "../workspace/index.ts";
import { describeLocation, type Location } from "./arguments.ts";
import { Interrupted } from "./failures.ts";
import { print, printJson, tell } from "./output.ts";
import { isRelative, Revisions } from "./revisions.ts";

/** For commands that serve. Twice the default lease: another writer's turn is a reason to wait, not to fail a call. */
export const LEASE_WAIT_MS = 30_000;

export interface GlobalOptions {
  workspace: Location;
  prefix?: string;
  endpoint?: string;
  endpointUrl?: string;
  region?: string;
  kmsKeyId?: string;
  profile?: string;
  cacheDir?: string;
  cacheSize?: number;
  checkoutDir?: string;
  checkoutSize?: number;
  storeTimeout?: number;
  wait?: number;
  json?: boolean;
}

/** What one run of a command works with. */
export class Session {
  readonly options: GlobalOptions;
  readonly workspace: Location;
  readonly manager: S3CachedFsManager;

  constructor(options: GlobalOptions) {
    this.options = options;
    this.workspace = this.place();
    // The SDK reads the profile for the region and the endpoint as well, but only from here.
    if (options.profile !== undefined) process.env.AWS_PROFILE = options.profile;
    const bytes = (mebibytes: number | undefined): number | undefined => mebibytes && mebibytes * MiB;
    this.manager = new S3CachedFsManager({
      cacheRoot: options.cacheDir,
      cacheBytes: bytes(options.cacheSize),
      checkoutRoot: options.checkoutDir,
      checkoutBytes: bytes(options.checkoutSize),
      onError: (...failure) => tell(`s3cfs: ${describeFailure(...failure)}`),
    });
  }

  get name(): string {
    return describeLocation(this.workspace);
  }

  /** With `--prefix` added. */
  place(location: Location = this.options.workspace): Location {
    return { ...location, prefix: [location.prefix, this.options.prefix].filter(Boolean).join("/") };
  }

  /** For commands that list a place, to which a mistyped folder would look like an empty one. */
  async existingConfig(location: Location): Promise<MountConfig> {
    if ("directory" in location) await stat(location.directory);
    return this.config(location);
  }

  config(location: Location = this.workspace): MountConfig {
    const { endpoint, endpointUrl, region, kmsKeyId, storeTimeout, wait } = this.options;
    const server: StoreConfig = { endpoint: endpoint ?? endpointUrl, region, kmsKeyId };
    return { ...location, ...server, name: "s3cfs", storeTimeoutMs: storeTimeout, leaseWaitMs: wait };
  }

  /** Takes no lease and creates nothing. */
  async openReadonly(given?: MountConfig["at"], more?: MountConfig): Promise<S3CachedFs> {
    let at = given;
    if (typeof at === "string" && isRelative(at))
      at = await (await Revisions.of(await this.openReadonly())).resolve(at);
    return this.manager.mount({ ...this.config(), ...more, mode: "readonly", at });
  }

  /** Creates the workspace on first use, and says so, since that is how a mistyped prefix shows. */
  async open(more?: MountConfig): Promise<S3CachedFs> {
    const fs = await this.manager.mount({ ...this.config(), ...more });
    if (await workspaceOf(fs).isNew()) tell(`Created a workspace at ${this.name}.`);
    return fs;
  }

  /** For writers to which a new, empty workspace could only be a typing mistake. */
  async openExisting(more?: MountConfig): Promise<S3CachedFs> {
    await (await this.openReadonly()).close();
    return this.manager.mount({ ...this.config(), ...more });
  }

  async exists(location: Location): Promise<boolean> {
    try {
      await (await this.manager.mount({ ...this.config(location), mode: "readonly" })).close();
      return true;
    } catch (error) {
      logCaught(error);
      // A missing bucket is ENODEV too, but has the store's own error behind it.
      if (hasCode(error, "ENODEV") && !(error.cause instanceof Error)) return false;
      throw error;
    }
  }

  /** For a command whose result is what it did: JSON is data, and the sentence is a message. */
  async report(json: object, sentence: string): Promise<void> {
    if (this.options.json) await printJson(json);
    else tell(sentence);
  }

  /** For a command whose result is what it found. */
  async show(json: object, lines: () => string[]): Promise<void> {
    if (this.options.json) return printJson(json);
    const text = lines();
    if (text.length > 0) await print(text.join("\n"));
  }
}

/** From now on the first Ctrl-C or SIGTERM lets the work wind down and release its lease. A second ends the process. */
export function interruptible(): AbortSignal {
  return onSignals((exitCode) => process.exit(exitCode));
}

/**
 * For work whose writes are committed when it is stopped. A further signal hastens the stop, but does not end the
 * process: clients and process managers send a second one at once. One that `passOn` takes does not count.
 */
export function interruptibleOnce(passOn?: (signal: NodeJS.Signals) => boolean): AbortSignal {
  return onSignals(() => {
    shortenStopGrace();
    if (process.stderr.isTTY) tell("s3cfs: committing what was written; Ctrl-\\ ends it at once, and drops that");
  }, passOn);
}

function onSignals(onRepeat: (exitCode: number) => void, passOn?: (signal: NodeJS.Signals) => boolean): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => {
      if (passOn?.(name)) return;
      const exitCode = 128 + constants.signals[name];
      if (controller.signal.aborted) onRepeat(exitCode);
      else controller.abort(new Interrupted(name, exitCode));
    });
  }
  return controller.signal;
}

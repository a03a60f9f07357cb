import { createHash } from "node:crypto";
import { inspect } from "node:util";
import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { amount, aString, check, duration, flag, optionsOf, pick } from "../../options.ts";
import { checkText, exceeds } from "../../paths.ts";
import type { ForkSource, LogSettings } from "../../storage/log/connection.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import type { PolicyChanges, StoredPolicy } from "../../storage/log/format/policy.ts";
import { STORE_OPTIONS } from "../../storage/store/check-config.ts";
import { realFolder, resolveStoreIdentity, storeIdentity } from "../../storage/store/open-store.ts";
import { aRevision, textUpTo } from "../arguments.ts";
import type { MountConfig } from "../types.ts";

/** What the handles of one mount have in common. */
export interface Settings extends LogSettings {
  cacheBytes: number;
  storeTimeoutMs: number;
  idleMs: number | undefined;
}

/** What a handle may do. `bytes` and `files` are the quota. */
export interface Policy {
  readonly: boolean;
  bytes: number;
  files: number;
  keepCommands: boolean;
}

export const DEFAULT_SETTINGS: Settings = {
  name: `unnamed mount in process ${process.pid}`,
  readonly: false,
  at: undefined,
  from: undefined,
  leaseMs: 15_000,
  leaseWaitMs: 0,
  cacheBytes: Infinity,
  storeTimeoutMs: 30_000,
  idleMs: undefined,
};

export function policyOf({ bytes = Infinity, files = Infinity, commands }: StoredPolicy, readonly: boolean): Policy {
  return { readonly, bytes, files, keepCommands: commands !== false };
}

/** A `MountConfig` that has been checked. `settings` and `policy` hold only what it names. */
export interface MountRequest extends Pick<Settings, "readonly" | "at"> {
  /** How to reach the store. */
  store: MountConfig;
  storeIdentity: string;
  prefix: string;
  /** The same text for the same workspace. */
  place: string;
  /** The same text for the calls that share a mount. Static credentials are in it only as part of a hash. */
  identity: string;
  lazy: boolean;
  settings: Partial<Settings>;
  policy: PolicyChanges;
}

const MOUNT_CONFIG = optionsOf(
  {
    ...STORE_OPTIONS,
    prefix: v.nullable(aString),
    name: textUpTo(LIMITS.mountNameBytes),
    mode: v.picklist(["readwrite", "readonly"], '"readwrite" or "readonly"'),
    cacheBytes: amount,
    storeTimeoutMs: duration,
    leaseMs: duration,
    leaseWaitMs: amount,
    idleMs: amount,
    lease: v.picklist(["eager", "lazy"], '"eager" or "lazy"'),
    quota: v.nullable(optionsOf({ bytes: v.nullable(amount), files: v.nullable(amount) })),
    history: v.nullable(optionsOf({ keepMs: v.nullable(amount), commands: v.nullable(flag) })),
    protect: v.nullable(flag),
    at: aRevision,
    from: v.pipe(
      optionsOf({ prefix: aString, snapshot: v.pipe(aString, v.nonEmpty("a name")) }),
      v.object({ prefix: aString, snapshot: aString }, "given, as { prefix, snapshot }") as v.GenericSchema<object>,
    ),
  },
  { readonly: 'mode: "readonly"', accesskeyid: "credentials", keepms: "history.keepMs", keyprefix: "prefix" },
);

/** Does no I/O. */
export function checkMountConfig(
  config: MountConfig,
  what = "the mount's configuration",
): { prefix: string; from?: ForkSource } {
  check<unknown>(MOUNT_CONFIG, config, what);
  storeIdentity(config);
  const prefix = normalPrefix(config.prefix ?? "", "prefix");
  const from = config.from && {
    prefix: normalPrefix(config.from.prefix, "from.prefix"),
    snapshot: config.from.snapshot,
  };
  if (from?.prefix === prefix) {
    throw new FsError("EINVAL", `'${prefix}' cannot be a fork of itself`, { cure: "give the fork its own prefix" });
  }
  return { prefix, from };
}

export async function mountRequest(config: MountConfig): Promise<MountRequest> {
  const { prefix, from } = checkMountConfig(config);
  const { name, cacheBytes, storeTimeoutMs, leaseMs, leaseWaitMs, idleMs, at, credentials } = config;
  const readonly = config.mode === "readonly" || at !== undefined;
  const settings = named({ name, cacheBytes, storeTimeoutMs, leaseMs, leaseWaitMs, idleMs, from });
  // A copy, so that a mount is reopened in the same place whatever becomes of the caller's object and folder.
  const store = {
    ...pick(config, STORE_OPTIONS),
    directory: config.directory && realFolder(config.directory),
    storeTimeoutMs,
  };
  const keys = typeof credentials === "object" && [
    credentials?.accessKeyId,
    credentials?.secretAccessKey,
    credentials?.sessionToken,
  ];
  const storeIdentity = await resolveStoreIdentity(store);
  const place = JSON.stringify([storeIdentity, prefix]);
  const identity = createHash("sha256")
    .update(JSON.stringify([place, readonly, at, keys]))
    .digest("hex");
  return {
    store,
    storeIdentity,
    prefix,
    place,
    identity,
    readonly,
    at,
    lazy: config.lease === "lazy",
    settings,
    policy: namedPolicy(config),
  };
}

/** A default is stored as no value, and JSON has no Infinity. */
function namedPolicy({ quota, history, kmsKeyId, protect }: MountConfig): PolicyChanges {
  const { bytes, files } = quota === null ? { bytes: null, files: null } : (quota ?? {});
  const { keepMs, commands } = history === null ? { keepMs: null, commands: null } : (history ?? {});
  return named({
    bytes: bytes === Infinity ? null : bytes,
    files: files === Infinity ? null : files,
    keepMs: keepMs && Math.min(keepMs, Number.MAX_SAFE_INTEGER),
    commands: commands ? null : commands,
    kmsKeyId: kmsKeyId === null ? null : kmsKeyId?.trim(),
    protect: protect === false ? null : protect,
  });
}

/** For a `destroy`, a prune or a listing, which store no policy. */
export function settingsOf({ settings, policy }: MountRequest): Settings {
  return { ...DEFAULT_SETTINGS, ...settings, kmsKeyId: policy.kmsKeyId ?? undefined };
}

function named<T extends object>(values: T): Partial<T> {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as Partial<T>;
}

function normalPrefix(prefix: string, what: string): string {
  checkText(prefix, what);
  const segments = prefix.split("/").filter((segment) => segment !== "");
  const refused = segments.find((segment) => [".", "..", FOLDER].includes(segment.toLowerCase()));
  if (refused)
    throw new FsError("EINVAL", `${what} ${inspect(prefix)} has the segment '${refused}', which is not allowed`);
  const normal = segments.join("/");
  if (!exceeds(normal, LIMITS.prefixBytes)) return normal;
  throw new FsError(
    "ENAMETOOLONG",
    `${what} is longer than ${LIMITS.prefixBytes} bytes, which leaves no room for keys`,
  );
}

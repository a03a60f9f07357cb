// What the guest is shown, and how large it is.

import { existsSync, lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { chmod, copyFile, cp, link, mkdir, readdir, writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import { logCaught, logging } from "../../../debug.ts";
import { SYSTEM_PATH } from "../../../host/find-program.ts";
import { GiB, MiB } from "../../../limits.ts";
import type { OwnLimits } from "../../../supervisor/protocol/remote.ts";
import type { MachineSpec } from "../../remote/types.ts";
import { guestEtc, hostEtc } from "../../sandbox/host-etc.ts";
import { exposedFolders, hiddenInside } from "../../sandbox/host-folders.ts";
import { quote } from "../../sandbox/layout.ts";
import { ALLOWANCE, limitsOf } from "../../sandbox/limits/options.ts";
import { metNotice, signsOf } from "../../sandbox/limits/signs.ts";
import { lentRuntime } from "../../sandbox/runtime.ts";
import type { ProviderOptions } from "../../sandbox/types.ts";
import { cannotBoot } from "./initramfs.ts";

/** Where the guest has the folder that `fillOwnFolder` makes. */
export const OWN = "/run/s3cfs";
/** Nothing that the guest's kernel has touched is given back to the host, so this is lower than under bubblewrap. */
const DEFAULT_MEMORY = 4 * GiB;
const DEFAULT_DISK = 32 * GiB;
const LARGEST_DISK = 4096 * GiB;
const DEFAULT_CORES = 4;
const PROGRAM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/** Each takes one of the machine's 24 devices. */
const MOST_SHARES = 19;

export interface Size {
  /** The guests', as is `processes`. */
  memoryBytes: number;
  processes: number;
  diskBytes: number;
  /** The machine's, which has the supervisor too. */
  machine: { megabytes: number; cores: number; diskBytes: number };
}

export function sizeOf(options: ProviderOptions): Size {
  const { limits = {}, accel } = options;
  const defaults = limitsOf({});
  const memoryBytes =
    limits.memoryBytes === Infinity
      ? defaults.memoryBytes
      : (limits.memoryBytes ?? Math.min(defaults.memoryBytes, DEFAULT_MEMORY));
  const diskBytes = Math.min(limits.diskBytes ?? DEFAULT_DISK, LARGEST_DISK);
  const cores = Math.min(Math.ceil(limits.cpus ?? (accel === "tcg" ? 1 : DEFAULT_CORES)), availableParallelism());
  // The disk also holds the copies that a commit makes, and the logs of spawned processes.
  const machine = {
    megabytes: Math.ceil((memoryBytes + ALLOWANCE.memoryBytes) / MiB),
    cores,
    diskBytes: 3 * diskBytes + 2 * GiB,
  };
  return { memoryBytes, processes: limitsOf(options).processes, diskBytes, machine };
}

export function ownLimitsOf(options: ProviderOptions): OwnLimits {
  const size = sizeOf(options);
  const cgroup = { by: "cgroup", folder: "", version: 2 } as const;
  const disk = { bytes: size.diskBytes, notice: metNotice("diskBytes", size.diskBytes) };
  return {
    signs: signsOf({ memoryBytes: cgroup, processes: cgroup }, size),
    rlimits: { fileBytes: size.diskBytes },
    disk,
  };
}

/** Files that only the server's user may read are readable there too, unless that is root. */
export function guestUser(): number {
  return process.getuid?.() || 1000;
}

/** The lines of /settings, and the host's folders that they name, by tag. */
export function settingsOf(spec: MachineSpec, mark: string): { text: string; shares: Record<string, string> } {
  const { options, hidden } = spec;
  const top = options.rootfs ? resolve(options.rootfs).replace(/\/$/, "") : "";
  if (!existsSync(`${top}/usr/bin`))
    throw cannotBoot(`'${top}/usr/bin' is missing`, "give as `rootfs` the folder of a Linux system");
  const system = PROGRAM_FOLDERS.flatMap((path) => {
    const stats = lstatSync(top + path, { throwIfNoEntry: false });
    return stats ? [{ path, target: stats.isSymbolicLink() ? readlinkSync(top + path) : undefined }] : [];
  });
  const exposed = exposedFolders(spec).toSorted();
  const shown = [
    ...system.flatMap(({ path, target }) => (target ? [] : { path, source: top + path })),
    ...exposed.map((path) => ({ path, source: path })),
  ];
  if (shown.length > MOST_SHARES)
    throw cannotBoot(`it can show at most ${MOST_SHARES} folders, the system's among them`, "expose fewer");
  const inGuest = (path: string): string => quote(`/root${path}`);
  const mounts = [
    ...system.flatMap(({ path, target }) => (target ? `ln -sfn ${quote(target)} ${inGuest(path)}` : [])),
    ...shown.flatMap(({ path, source }, n) => [
      `share ${n}-host ${inGuest(path)}`,
      ...hiddenInside([source], hidden)
        .sort()
        .map(
          (mask) =>
            `[ ! -d ${inGuest(path + mask.slice(source.length))} ] || hide ${inGuest(path + mask.slice(source.length))}`,
        ),
    ]),
  ];
  const { memoryBytes, processes } = sizeOf(options);
  const cpus = options.limits?.cpus ?? Infinity;
  const variables = {
    mark,
    user: guestUser(),
    path: [...(options.expose ?? []).map((path) => join(path, "bin")), SYSTEM_PATH].join(":"),
    has_network: options.network === "host" ? "yes" : "",
    memory: memoryBytes,
    shared_memory: Math.floor(memoryBytes / 2),
    processes: processes < 2 ** 22 ? processes : "max",
    cpu: Number.isInteger(cpus) || cpus === Infinity ? "max" : Math.round(cpus * 100_000),
  };
  const lines = [
    ...Object.entries(variables).map(([name, value]) => `${name}=${quote(`${value}`)}`),
    "show_folders() {",
    ...mounts,
    "}\n",
  ];
  return { text: lines.join("\n"), shares: Object.fromEntries(shown.map(({ source }, n) => [`${n}-host`, source])) };
}

/** With the guest's /etc, busybox and the server's runtime. No other file of their folders is shared. */
export async function fillOwnFolder(
  folder: string,
  { rootfs = "/", network }: ProviderOptions,
  busybox: string,
): Promise<void> {
  const [etc, runtime] = [join(folder, "etc"), join(folder, "runtime")];
  for (const path of [etc, runtime]) await mkdir(path, { recursive: true });
  const source = join(rootfs, "etc");
  // A link at the top may lead to what is not shown, and one further down leads into /usr.
  const copy = (name: string): Promise<void> =>
    cp(realpathSync(join(source, name)), join(etc, name), { recursive: true, verbatimSymlinks: true }).catch(logCaught);
  await Promise.all(hostEtc(source).map(copy));
  const files = { ...guestEtc(guestUser()), ...(network === "host" && { "resolv.conf": "nameserver 10.0.2.3\n" }) };
  await Promise.all(Object.entries(files).map(([name, text]) => writeFile(join(etc, name), text)));
  await lend(busybox, join(folder, "busybox"));
  await Promise.all(Object.entries(await lentRuntime()).map(([name, path]) => lend(path, join(runtime, name))));
  // Whatever the server's umask is.
  const made = await readdir(etc, { recursive: true, withFileTypes: true });
  const folders = [
    folder,
    etc,
    runtime,
    ...made.filter((entry) => entry.isDirectory()).map((entry) => join(entry.parentPath, entry.name)),
  ];
  await Promise.all([
    ...folders.map((path) => chmod(path, 0o755)),
    ...Object.keys(files).map((name) => chmod(join(etc, name), 0o644)),
  ]);
}

async function lend(source: string, target: string): Promise<void> {
  const copy = (): Promise<void> => copyFile(source, target).then(() => chmod(target, 0o755));
  const isPublic = (statSync(source).mode & 0o4004) === 0o004;
  await (isPublic ? link(realpathSync(source), target).catch(logging(copy)) : copy());
}

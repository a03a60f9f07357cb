import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { chmod, copyFile, writeFile } from "node:fs/promises";
import { release } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { findProgram, SYSTEM_PATH, systemTool } from "../../host/find-program.ts";
import { HIDDEN } from "../../host/sandbox-record.ts";
import { guestEtc, hostEtc } from "../sandbox/host-etc.ts";
import { exposedFolders, hiddenInside } from "../sandbox/host-folders.ts";
import { INSIDE } from "../sandbox/layout.ts";
import { SandboxCgroups } from "../sandbox/limits/cgroups.ts";
import { checkLimits, describeLimits, limitsOf } from "../sandbox/limits/options.ts";
import { allowlistOf, describeNetwork } from "../sandbox/network/options.ts";
import type { SandboxProvider, SandboxSpec } from "../sandbox/types.ts";
import { seccompFilter } from "./bubblewrap/seccomp.ts";

const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
const SHARED = "/run/s3cfs";
const INIT = "/run/init";
/** Above those of the cgroups. */
const SECCOMP_FD = 20;

const GUEST_ETC = guestEtc(1000);

const INSTALL = "install it (`apt install bubblewrap`, `dnf install bubblewrap`), or choose another provider";
const ALLOW_NAMESPACES =
  "bubblewrap needs user namespaces. On Ubuntu 24.04 and later, give bwrap an AppArmor profile that allows `userns`; " +
  "in Docker, use a seccomp profile that allows them, `--security-opt apparmor=unconfined` and " +
  "`--security-opt systempaths=unconfined`; " +
  "or, on a host that is already isolated, choose the provider local";

/** Linux namespaces around the host's own programs. */
export const bubblewrap: SandboxProvider = {
  confines: true,
  options: ["expose", "network", "limits", "secrets"],

  check(options) {
    allowlistOf(options);
    checkLimits(options);
  },

  reservedPaths: ({ expose = [] }) => [...systemFolders(), "/etc", "/proc", "/dev", "/run", ...expose],

  describe: (options) =>
    "Real bash in a Linux sandbox, with the programs that are installed on this machine. " +
    `There is no root or sudo, and ${["/usr", "/etc", ...(options.expose ?? [])].join(", ")} are read-only. ` +
    describeNetwork(options) +
    describeLimits(options),

  async plan(spec) {
    const { options, folder } = spec;
    const bwrap = findBubblewrap();
    const bash = findProgram("bash", "/usr/bin:/bin");
    if (!bash) throw new FsError("ENOTSUP", "bubblewrap found no bash in /usr/bin or /bin", { cure: "install bash" });
    const cgroups = new SandboxCgroups(spec, countsOwnProcesses());
    // From 0.5. A folder of the host that cannot be listed would stop its owner's `rm -rf` of the checkouts.
    const hidesInMemory = await hasFlag(bwrap, "--chmod");
    const filter = seccompFilter(process.arch);
    const start = [
      ...(isRoot() ? withReadonlyDevices() : []),
      // `exec -c` clears the environment, for which bwrap has a flag only from 0.5.
      ...[bash, "-c", `exec -c "$@"${filter ? ` ${SECCOMP_FD}<"$0"` : ""}`, join(folder, "seccomp"), bwrap],
      ...(filter ? ["--seccomp", `${SECCOMP_FD}`] : []),
      ...["--unshare-all", "--unshare-user", ...(options.network === "host" ? ["--share-net"] : [])],
      // From 0.8. A guest could have every capability in a namespace of its own, which the filter also refuses.
      ...((await hasFlag(bwrap, "--disable-userns")) ? ["--disable-userns"] : []),
      // As uid 0, tar and cp would try to give files away, and fail.
      ...["--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--hostname", "sandbox"],
      // Process 1 is a shell that waits for the supervisor. Every guest ends with it.
      ...["--as-pid-1", "--new-session", "--die-with-parent", "--setenv", "PATH", SYSTEM_PATH],
      ...mounts(spec, await hasFlag(bwrap, "--size"), hidesInMemory),
      ...["--chdir", "/", "--", INIT],
    ];
    const PATH = [...(options.expose ?? []).map((path) => join(path, "bin")), SYSTEM_PATH].join(":");
    return {
      start,
      cgroups: (launcher) => cgroups.create(launcher),
      proxied: true,
      limits: () => cgroups.enforcers(),
      shared: SHARED,
      env: { PATH, SHELL: bash, USER: "user", LOGNAME: "user" },
      async prepare() {
        if (filter) await writeFile(join(folder, "seccomp"), filter);
        if (hidesInMemory) await chmod(join(folder, HIDDEN), 0o700);
        await Promise.all(Object.entries(GUEST_ETC).map(([name, text]) => writeFile(join(folder, name), text)));
        // The kernel lets nobody trace, or open the descriptors of, a process whose program they cannot read.
        await copyFile(bash, join(folder, "init"));
        await chmod(join(folder, "init"), 0o111);
      },
      cure: () => ALLOW_NAMESPACES,
    };
  },
};

function findBubblewrap(): string {
  if (process.platform !== "linux") {
    throw new FsError("ENOTSUP", "bubblewrap runs only on Linux", { cure: "choose another provider" });
  }
  const bwrap = findProgram("bwrap");
  if (bwrap) return bwrap;
  throw new FsError("ENOTSUP", "bubblewrap's program, bwrap, is not on PATH", { cure: INSTALL });
}

const usages = new Map<string, string>();

async function hasFlag(bwrap: string, flag: string): Promise<boolean> {
  // If it cannot even print this, the start fails too, and says why.
  const usage = usages.get(bwrap) ?? (await promisify(execFile)(bwrap, ["--help"]).catch(logCaught))?.stdout;
  if (usage) usages.set(bwrap, usage);
  return usage?.includes(flag) ?? true;
}

/** From Linux 5.14, `ulimit -u` counts the processes of one user namespace alone. It never binds root's. */
function countsOwnProcesses(): boolean {
  const [major = 0, minor = 0] = release()
    .split(".")
    .map((part) => Number.parseInt(part, 10));
  return !isRoot() && (major > 5 || (major === 5 && minor >= 14));
}

function isRoot(): boolean {
  return process.getuid?.() === 0;
}

/** A root server's guest owns the host's /dev/null, and could change its mode. A read-only device still takes writes. */
function withReadonlyDevices(): string[] {
  const script = '"$0" -o remount,bind,ro /dev && exec "$@"';
  return [systemTool("unshare"), "--map-root-user", "--mount", systemTool("sh"), "-c", script, systemTool("mount")];
}

function systemFolders(): string[] {
  return SYSTEM_FOLDERS.filter((path) => existsSync(path));
}

function mounts(spec: SandboxSpec, canSize: boolean, hidesInMemory: boolean): string[] {
  const { options, root, folder } = spec;
  const shown = [...systemFolders(), ...exposedFolders(spec)];
  const masks = hiddenInside(shown, spec.hidden);
  const etc = [...hostEtc(), ...(options.network === "host" ? ["resolv.conf"] : [])];
  const mount = (path: string, ...how: string[]): { path: string; args: string[] } => ({ path, args: [...how, path] });
  // Files there take memory that is no process's, so killing one would not bring it back.
  const sharedMemory = Math.floor(limitsOf(options).memoryBytes / 2);
  const unlisted = hidesInMemory ? [INSIDE] : [];
  const binds = spec.binds.filter(({ path }) => !unlisted.includes(path));
  const all = [
    mount("/", spec.readonly ? "--ro-bind" : "--bind", root),
    mount("/proc", "--proc"),
    mount("/dev", "--dev"),
    mount("/dev/shm", ...(canSize && sharedMemory < 2 ** 52 ? ["--size", `${sharedMemory}`] : []), "--tmpfs"),
    ...["/etc", "/run", ...unlisted, ...masks].map((path) => mount(path, "--tmpfs")),
    ...shown.map((path) => mount(path, "--ro-bind", path)),
    ...binds.map((bind) => mount(bind.path, bind.readonly ? "--ro-bind" : "--bind", bind.source)),
    ...etc.map((name) => mount(`/etc/${name}`, "--ro-bind-try", `/etc/${name}`)),
    ...Object.keys(GUEST_ETC).map((name) => mount(`/etc/${name}`, "--ro-bind", join(folder, name))),
    mount(SHARED, "--ro-bind", spec.shared),
    mount(INIT, "--ro-bind", join(folder, "init")),
  ];
  // A root server's guest also owns the files of /proc, whose modes the host shares.
  const sealed = ["/dev", "/etc", "/run", ...unlisted, ...masks, ...(isRoot() ? ["/proc"] : [])];
  return [
    ...all.sort((a, b) => a.path.length - b.path.length).flatMap(({ args }) => args),
    ...unlisted.flatMap((path) => ["--chmod", "0111", path]),
    ...sealed.flatMap((path) => ["--remount-ro", path]),
  ];
}

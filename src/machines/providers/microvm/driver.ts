import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { accessSync, closeSync, constants, existsSync, openSync, readFileSync } from "node:fs";
import { mkdir, rename, rm, truncate, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { logCaught, quietly } from "../../../debug.ts";
import { openLockFile } from "../../../host/file-lock.ts";
import { findProgram, SYSTEM_PATH } from "../../../host/find-program.ts";
import { identify, isLiving } from "../../../host/process-identity.ts";
import { readRecord, type SandboxRecord, writeRecord } from "../../../host/sandbox-record.ts";
import { stopSandboxIn } from "../../../host/stop-processes.ts";
import { safeText } from "../../../supervisor/protocol/wire-error.ts";
import { inTime } from "../../remote/approach.ts";
import type { MachineDriver, MachineSpec, Transport } from "../../remote/types.ts";
import { scopeFor } from "../../sandbox/scope.ts";
import { fillOwnFolder, OWN, ownLimitsOf, settingsOf, sizeOf } from "./guest.ts";
import { cannotBoot, findBootFiles, initramfs } from "./initramfs.ts";
import { openShell } from "./ports.ts";
import { accelOf, FILES, findQemu, qemuArguments } from "./qemu.ts";

const BOOT_MS = { kvm: 60_000, hvf: 60_000, tcg: 600_000 };
/** To write out its disk. */
const SHUTDOWN_MS = 120_000;
const KVM_CURE =
  'give the server\'s user /dev/kvm (the group kvm; in a VM, nested virtualization), or say accel: "tcg", which is many times slower';
/** As src/supervisor/remote/microvm.sh opens them. */
const CGROUPS: Transport["cgroups"] = {
  join: [3],
  freezer: { version: 2, state: 4, events: 5 },
  counters: { memoryBytes: 6, processes: 7 },
};

// The machine is on record like any sandbox of this host, so that an eviction or a destroy ends it. `seed` is its mark.

export const driver: MachineDriver = {
  async reach(spec) {
    const { home, starts } = spec;
    const folder = join(home, "sandbox");
    const hasDisk = existsSync(diskOf(home));
    if (!isRunning(readRecord(folder)) && starts !== "any") {
      if (!hasDisk || starts === "none") return hasDisk ? "stopped" : undefined;
    }
    // An observer has no lock on the home.
    let lock = openLockFile(join(home, "boot.lock"));
    for (; !lock; lock = openLockFile(join(home, "boot.lock"))) await sleep(100);
    try {
      const known = readRecord(folder);
      const record = known && isRunning(known) ? known : await start(spec, folder);
      await untilBooted(spec, folder, record);
      return transportOf(spec, folder, record);
    } finally {
      lock.close();
    }
  },
};

function diskOf(home: string): string {
  return join(home, "disk");
}

function isRunning(record: SandboxRecord | undefined): boolean {
  return record?.launcher !== undefined && isLiving(record.launcher);
}

function transportOf({ options }: MachineSpec, folder: string, record: SandboxRecord): Transport {
  const halt = async (): Promise<void> => {
    if (readRecord(folder)?.seed === record.seed) await stopSandboxIn(folder);
  };
  return {
    shell: () => openShell(folder, record.seed as string, () => isRunning(record)),
    isNear: true,
    proxied: options.network !== "host",
    lent: `${OWN}/runtime`,
    cgroups: CGROUPS,
    admit: async (peer) => void (await inTime(peer.call("machine.limits", ownLimitsOf(options)))),
    halt,
    async release() {
      for (let ms = 0; ms < SHUTDOWN_MS && isRunning(record); ms += 50) await sleep(50);
      await halt();
    },
  };
}

async function start(spec: MachineSpec, folder: string): Promise<SandboxRecord> {
  const { options, home, id } = spec;
  const qemu = findQemu();
  if (accelOf(options) === "kvm" && !quietly(() => accessSync("/dev/kvm", constants.R_OK | constants.W_OK) ?? true)) {
    throw cannotBoot("KVM is not available", KVM_CURE);
  }
  const files = findBootFiles(options);
  const mark = randomBytes(16).toString("hex");
  const { text, shares } = settingsOf(spec, mark);
  await stopSandboxIn(folder);
  await mkdir(folder);
  await Promise.all([
    initramfs(files, text).then((bytes) => writeFile(join(folder, FILES.initramfs), bytes)),
    fillOwnFolder(join(folder, FILES.own), options, files.busybox),
    existsSync(diskOf(home)) || makeDisk(diskOf(home), sizeOf(options).machine.diskBytes),
  ]);
  const scope = await scopeFor(id);
  const [program = "", ...args] = [
    ...(scope?.prefix ?? []),
    qemu,
    ...qemuArguments(options, files.kernel, diskOf(home), shares),
  ];
  const log = openSync(join(folder, "qemu.log"), "w");
  const child = spawn(program, args, {
    cwd: folder,
    env: { PATH: SYSTEM_PATH, ...scope?.env },
    stdio: ["ignore", log, log],
    detached: true,
  });
  await once(child, "spawn").finally(() => closeSync(log));
  child.on("error", logCaught).unref();
  const launcher = identify(child.pid as number);
  const record = {
    type: options.type,
    shape: "",
    version: "",
    prefix: "",
    seed: mark,
    address: { socket: join(folder, "none") },
    kills: [],
    variables: [],
    launcher,
  };
  writeRecord(folder, record);
  return record;
}

/** It is sparse, and takes room only as it is filled. The host never reads what the guest makes of it. */
async function makeDisk(path: string, bytes: number): Promise<void> {
  const mke2fs = findProgram("mke2fs", (process.env.PATH ?? "") + delimiter + SYSTEM_PATH);
  if (!mke2fs) throw cannotBoot("mke2fs is not on PATH", "install e2fsprogs");
  const draft = `${path}.draft`;
  await writeFile(draft, "", { mode: 0o600 });
  await truncate(draft, bytes);
  // Older kernels refuse `orphan_file`, and older versions of mke2fs its name, so the features are all listed.
  const features =
    "none,has_journal,extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize,sparse_super,large_file,filetype,dir_index,ext_attr";
  const args = [
    "-q",
    "-F",
    "-m0",
    "-b4096",
    "-I256",
    "-i8192",
    "-Jsize=32",
    `-O${features}`,
    "-Elazy_itable_init,lazy_journal_init,nodiscard,root_owner=0:0",
    draft,
  ];
  await promisify(execFile)(mke2fs, args).catch((error) => {
    throw cannotBoot(
      `its disk could not be made: ${safeText(`${error.stderr}`.trim())}`,
      "see that checkoutRoot has room, and takes sparse files",
    );
  });
  await rename(draft, path);
}

async function untilBooted(
  { options, home, starts }: MachineSpec,
  folder: string,
  record: SandboxRecord,
): Promise<void> {
  const accel = accelOf(options);
  const read = (name: string): string => quietly(() => readFileSync(join(folder, name), "latin1")) ?? "";
  for (let ms = 0; ms < BOOT_MS[accel] && isRunning(record); ms += 25) {
    if (read(FILES.console).includes("s3cfs: ready")) return;
    await sleep(25);
  }
  const printed = read(FILES.console);
  // It has booted, and is ending by itself.
  if (printed.includes("s3cfs: ready")) return;
  const said = `${read("qemu.log")}\n${printed.replace(/(Kernel panic.*)[\s\S]*/, "$1")}`
    .split("\n")
    .filter((line) => line.trim());
  await stopSandboxIn(folder);
  const isDamaged = printed.includes("s3cfs: the disk is damaged");
  if (isDamaged && starts === "any") await rm(diskOf(home), { force: true });
  const reason =
    said
      .slice(-4)
      .map((line) => safeText(line.trim()))
      .join("; ") || "its kernel printed nothing";
  throw cannotBoot(
    reason,
    isDamaged
      ? "a command that finds it so removes it, and the next makes a new one"
      : accel === "kvm" && !printed
        ? KVM_CURE
        : undefined,
  );
}

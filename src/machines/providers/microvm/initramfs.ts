import { closeSync, existsSync, openSync, readFileSync, readSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { release } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { zstdDecompressSync } from "node:zlib";
import { quietly } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { findProgram, SYSTEM_PATH } from "../../../host/find-program.ts";
import { SCRIPTS } from "../../sandbox/supervisor-program.js";
import type { ProviderOptions } from "../../sandbox/types.ts";

const NEEDED = ["virtio_mmio", "virtio_console", "virtio_blk", "9pnet_virtio", "9p", "ext4"];
/** ext4 asks for it by another name, so modules.dep does not say. Newer kernels have no such module. */
const CHECKSUMS = "crc32c_generic";
const OTHER_KERNEL =
  "give `kernel` and `modules`, such as those of Debian's linux-image-amd64, which need not be installed";

export interface BootFiles {
  kernel: string;
  busybox: string;
  /** In the order in which they load. */
  modules: string[];
}

export function cannotBoot(reason: string, cure?: string): FsError {
  return new FsError("ENOTSUP", `the provider microvm cannot start: ${reason}`, { cure });
}

export function findBootFiles({ kernel: given, modules, rootfs, network }: ProviderOptions): BootFiles {
  const own = [`/boot/vmlinuz-${release()}`, `/lib/modules/${release()}/vmlinuz`];
  const kernel = resolve(given ?? own.find(existsSync) ?? (own[0] as string));
  if (!startOf(kernel))
    throw cannotBoot(`the kernel '${kernel}' is missing, or the server's user cannot read it`, OTHER_KERNEL);
  // A kernel of one's own may have all that is needed built in.
  const version = given ? basename(kernel).replace(/^vmlinu[xz]-/, "") : release();
  const folder =
    modules ?? [join(dirname(kernel), "../lib/modules", version), `/lib/modules/${version}`].find(existsSync);
  const wanted = [...NEEDED, ...(network === "host" ? ["virtio_net"] : [])];
  return {
    kernel,
    busybox: findBusybox(rootfs),
    modules: folder === undefined ? [] : modulesIn(resolve(folder), wanted),
  };
}

/** `settings` are lines for src/supervisor/remote/microvm.sh. */
export async function initramfs({ busybox, modules }: BootFiles, settings: string): Promise<Buffer> {
  const loadable = await Promise.all(
    modules.map(async (path, n) => {
      const [bytes, name] = [await readFile(path), `modules/${100 + n}-${basename(path)}`];
      // Busybox unpacks the other kinds itself.
      return name.endsWith(".zst")
        ? cpioEntry(name.slice(0, -4), 0o100644, zstdDecompressSync(bytes))
        : cpioEntry(name, 0o100644, bytes);
    }),
  );
  return Buffer.concat([
    ...["bin", "dev", "modules", "proc", "root", "sys"].map((name) => cpioEntry(name, 0o40755)),
    cpioEntry("bin/busybox", 0o100755, await readFile(busybox)),
    cpioEntry("init", 0o100755, Buffer.from(`#!/bin/busybox sh\n${SCRIPTS.microvm}`)),
    cpioEntry("settings", 0o100644, Buffer.from(settings)),
    ...loadable,
    cpioEntry("TRAILER!!!", 0),
  ]);
}

/** One that needs a loader would find none in an initramfs. */
function findBusybox(rootfs: string | undefined): string {
  const inRootfs = rootfs ? SYSTEM_PATH.split(delimiter).map((folder) => resolve(rootfs) + folder) : [];
  const folders = [...inRootfs, ...(process.env.PATH ?? "").split(delimiter), ...SYSTEM_PATH.split(delimiter)];
  const isStatic = (path: string): boolean => /^.ELF(?!.*\/lib\w*\/ld-)/s.test(startOf(path) ?? "");
  const found = folders.flatMap((folder) => findProgram("busybox", folder) ?? []).find(isStatic);
  if (found) return found;
  throw cannotBoot(
    "there is no static busybox on PATH, or in `rootfs`",
    "install one (`apt install busybox-static`, `dnf install busybox`)",
  );
}

function modulesIn(folder: string, wanted: string[]): string[] {
  const lines = (file: string): string[] | undefined =>
    quietly(() => readFileSync(join(folder, file), "utf8").split("\n"));
  const nameOf = (path: string): string =>
    basename(path)
      .replace(/\.ko.*/, "")
      .replaceAll("-", "_");
  const listed = lines("modules.dep");
  if (!listed)
    throw cannotBoot(
      `'${folder}' has no modules.dep`,
      "give as `modules` the folder that has it, after running depmod",
    );
  const dependencies = new Map(
    listed.map((line) => line.trim().split(/:?\s+|:$/)).map((paths) => [nameOf(paths[0] ?? ""), paths.filter(Boolean)]),
  );
  const builtIn = lines("modules.builtin")?.map(nameOf);
  const lacking = wanted.filter((name) => builtIn && !dependencies.has(name) && !builtIn.includes(name));
  if (lacking.length > 0)
    throw cannotBoot(`the kernel lacks ${lacking.join(" and ")}, as those for clouds do`, OTHER_KERNEL);
  const ordered = new Set<string>();
  const seen = new Set<string>();
  const add = (name: string): void => {
    const [path, ...needs] = seen.has(name) ? [] : (dependencies.get(name) ?? []);
    seen.add(name);
    for (const need of needs.toReversed()) add(nameOf(need));
    if (path) ordered.add(resolve(folder, path));
  };
  for (const name of [CHECKSUMS, ...wanted]) add(name);
  return [...ordered];
}

/** Undefined if it cannot be read. */
function startOf(path: string): string | undefined {
  return quietly(() => {
    const [file, bytes] = [openSync(path, "r"), Buffer.alloc(4096)];
    try {
      return bytes.toString("latin1", 0, readSync(file, bytes));
    } finally {
      closeSync(file);
    }
  });
}

/** In the format "newc", which the kernel unpacks. */
function cpioEntry(name: string, mode: number, bytes: Buffer = Buffer.alloc(0)): Buffer {
  const fields = [0, mode, 0, 0, 1, 0, bytes.length, 0, 0, 0, 0, name.length + 1, 0];
  const header = Buffer.from(`070701${fields.map((n) => n.toString(16).padStart(8, "0")).join("")}${name}\0`);
  return Buffer.concat([header, bytes].flatMap((part) => [part, Buffer.alloc(-part.length & 3)]));
}

// Programs and a kernel from Debian, for the tests that need the real thing.

import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { TOOLS } from "./minio-server.ts";

const BINS = ["bin", "sbin", "usr/bin", "usr/sbin"];

/** Runs an apt command, and again with fresh lists if it fails. Returns its stdout. */
export function apt(program: "apt-get" | "apt-cache", args: string[], cwd?: string): string {
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive", LC_ALL: "C" };
  const run = (): string => execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
  try {
    return run();
  } catch {
    spawnSync("apt-get", ["update"], { stdio: "ignore" });
    return run();
  }
}

/** `.tools/<name>`, which `make` fills once. It is built aside, so that runs which start together never see half of it. */
export function toolFolder(name: string, make: (tree: string, scratch: string) => void): string {
  const folder = join(TOOLS, name);
  if (existsSync(folder)) return folder;
  mkdirSync(TOOLS, { recursive: true });
  const scratch = mkdtempSync(join(TOOLS, "install-"));
  try {
    const tree = join(scratch, "tree");
    mkdirSync(tree);
    chmodSync(tree, 0o755);
    make(tree, scratch);
    // Another run may have been quicker.
    if (!existsSync(folder)) renameSync(tree, folder);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  return folder;
}

function unpack(packages: string[], tree: string, scratch: string): void {
  apt("apt-get", ["download", ...packages], scratch);
  for (const file of readdirSync(scratch).filter((name) => name.endsWith(".deb"))) {
    execFileSync("dpkg-deb", ["-x", join(scratch, file), tree]);
  }
}

/** Unpacks these packages into one folder of `.tools/`, once, and gives that folder. Nothing is installed. */
export function unpackDebian(packages: string | string[]): string {
  const names = [packages].flat();
  return toolFolder(names.join("+"), (tree, scratch) => unpack(names, tree, scratch));
}

/** The path of a program among these packages, once they are unpacked. */
export function fromDebian(packages: string | string[], program: string): string {
  const folder = unpackDebian(packages);
  const found = BINS.map((bin) => join(folder, bin, program)).find(existsSync);
  if (!found) throw new Error(`${packages} has no program ${program}`);
  return found;
}

/** Installs the packages, given by a program of each, that this machine lacks. For those with too many libraries to unpack. */
export function installFromDebian(packageByProgram: Record<string, string>): void {
  const missing = Object.entries(packageByProgram).flatMap(([program, name]) =>
    BINS.some((bin) => existsSync(join("/", bin, program))) ? [] : [name],
  );
  if (missing.length > 0) apt("apt-get", ["install", "-qqy", "--no-install-recommends", ...missing]);
}

/** The kernel that `linux-image-amd64` stood for when it was first asked for. `modules` is the folder of its modules.dep. */
export function debianKernel(): { kernel: string; modules: string } {
  const folder = toolFolder("linux-image-amd64", (tree, scratch) => {
    const [, name, version] =
      /Depends: (linux-image-(\S+))/.exec(apt("apt-cache", ["depends", "linux-image-amd64"])) ?? [];
    if (!name || !version) throw new Error("apt knows no kernel behind linux-image-amd64");
    unpack([name], tree, scratch);
    if (!existsSync(join(tree, "lib"))) symlinkSync("usr/lib", join(tree, "lib"));
    execFileSync(fromDebian("busybox-static", "busybox"), ["depmod", "-b", tree, version]);
  });
  const [version = ""] = readdirSync(join(folder, "lib/modules"));
  return { kernel: join(folder, `boot/vmlinuz-${version}`), modules: join(folder, "lib/modules", version) };
}

// A machine for the tests: namespaces of its own around this host's /usr, with a disk in a folder. It needs root.

import { execFileSync, spawn } from "node:child_process";
import { chownSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findProgram } from "../../src/host/find-program.ts";
import { identify, isLiving } from "../../src/host/process-identity.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { hasPidNamespace } from "../support/pid-namespace.ts";

export const canRunBoxes = hasBubblewrap && hasPidNamespace && process.getuid?.() === 0;

export interface BoxOptions {
  /** Its process 1. */
  command?: string[];
  uid?: number;
  /** Writable by all, and each a mount of its own. With any, `/` itself is read-only. */
  volumes?: string[];
  /** More for bwrap. */
  flags?: string[];
  env?: Record<string, string>;
  /** In place of this host's programs. */
  busybox?: string;
}

const PATH = "/usr/local/bin:/usr/bin:/bin";

export class Box {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  get #record() {
    const file = join(this.folder, "box.json");
    return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
  }

  get isRunning(): boolean {
    return Boolean(this.#record && isLiving(this.#record.init));
  }

  /** It outlives this process. A disk that is there already is kept. */
  async start({
    command = ["sh", "-c", "while :; do sleep 1000; done"],
    uid = 0,
    volumes = [],
    flags = [],
    env = {},
    busybox,
  }: BoxOptions = {}) {
    const root = join(this.folder, "root");
    if (!existsSync(root)) makeRoot(root, uid, busybox);
    const mounts = volumes.toSorted().flatMap((path, n) => {
      const source = join(this.folder, `volume-${n}`);
      execFileSync("mkdir", ["-p", "-m777", source]);
      mkdirSync(root + path, { recursive: true });
      return ["--bind", source, path];
    });
    const system = busybox ? [] : ["--ro-bind", "/usr", "/usr", "--ro-bind", "/etc/alternatives", "/etc/alternatives"];
    const variables = Object.entries({ PATH, ...env }).map(([name, value]) => `${name}=${value}`);
    const asUser = uid ? ["setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups"] : [];
    const args = [
      ...[
        "--unshare-pid",
        "--as-pid-1",
        "--bind",
        root,
        "/",
        ...system,
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        ...mounts,
        ...flags,
      ],
      ...[
        ...(volumes.length > 0 ? ["--remount-ro", "/"] : []),
        "--chdir",
        "/",
        "--info-fd",
        "3",
        ...asUser,
        "env",
        "-i",
        ...variables,
        ...command,
      ],
    ];
    const child = spawn(findProgram("bwrap") as string, args, {
      detached: true,
      stdio: ["ignore", "ignore", "inherit", "pipe"],
      env: { PATH },
    });
    child.unref();
    const pid = JSON.parse((await child.stdio[3].toArray()).join(""))["child-pid"];
    while (readFileSync(`/proc/${pid}/comm`, "utf8") === "bwrap\n") await sleep(5);
    writeFileSync(join(this.folder, "box.json"), JSON.stringify({ init: identify(pid), uid, variables }));
  }

  /** The host's command line that runs `argv` in it. */
  enter(argv: string[]): string[] {
    const { init, uid, variables } = this.#record;
    return [
      "nsenter",
      `--target=${init.pid}`,
      "--mount",
      "--pid",
      "--net",
      "--root",
      "--wd",
      `--setuid=${uid}`,
      `--setgid=${uid}`,
      "env",
      "-i",
      ...variables,
      ...argv,
    ];
  }

  /** As by a power cut, but its disk stays. */
  async kill(): Promise<void> {
    if (this.isRunning) process.kill(this.#record.init.pid, "SIGKILL");
    while (this.isRunning) await sleep(5);
  }

  async remove(): Promise<void> {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

function makeRoot(root: string, uid: number, busybox?: string): void {
  for (const path of ["etc", "home", "opt/tool", "var/tmp", "tmp"]) mkdirSync(join(root, path), { recursive: true });
  execFileSync("chmod", ["1777", join(root, "tmp"), join(root, "var/tmp")]);
  writeFileSync(join(root, "etc/passwd"), "root:x:0:0::/root:/bin/sh\nguest:x:1001:1001::/home/guest:/bin/sh\n");
  writeFileSync(join(root, "etc/hosts"), "127.0.0.1 localhost\n");
  writeFileSync(join(root, "tmp/systems-own"), "kept");
  mkdirSync(join(root, "home/guest"));
  chownSync(join(root, "home/guest"), uid, uid);
  if (!busybox) return void ["bin", "sbin", "lib", "lib64"].map((name) => symlinkSync(`usr/${name}`, join(root, name)));
  mkdirSync(join(root, "bin"));
  execFileSync("cp", [busybox, join(root, "bin/busybox")]);
  for (const name of execFileSync(busybox, ["--list"], { encoding: "utf8" }).trim().split("\n")) {
    if (name !== "busybox") symlinkSync("busybox", join(root, "bin", name));
  }
}

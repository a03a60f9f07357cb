import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { debianKernel, fromDebian, installFromDebian } from "../support/debian.ts";
import { tempDir } from "../support/temp.ts";
import { debianRoot } from "./debian-root.ts";

const CHECKOUT = join(import.meta.dirname, "../..");
const MODULES = ["virtio_pci", "virtio_blk", "virtio_console", "crc32c_generic", "ext4", "9pnet_virtio", "9p"];

export interface Ran {
  exitCode: number;
  stdout: string;
  stderr: string;
}

export interface Vm {
  /** In bash, as root. Several may run at once. Rejects if the machine ends first. */
  run(command: string, onOutput?: (text: string) => void): Promise<Ran>;
  /** Resolves to its stdout, trimmed. Rejects unless every step of it succeeds. */
  sh(command: string): Promise<string>;
  stop(): Promise<void>;
}

export interface VmOptions {
  memoryMib?: number;
  /** It is killed after so long. */
  minutes?: number;
  /** Further folders of the host, read-only, by their paths in the guest. */
  shares?: Record<string, string>;
  /** QEMU's `-nic`. The guest leaves it down. */
  nic?: string;
}

/**
 * Boots Debian with systemd, cgroups v2 and Docker, under emulation and with no network. It has this Node, and sees the
 * checkout read-only at /project. What it writes to its disk goes with it.
 */
export async function bootDebian({
  memoryMib = 3072,
  minutes = 30,
  shares = {},
  nic = "none",
}: VmOptions = {}): Promise<Vm> {
  installFromDebian({ "qemu-system-x86_64": "qemu-system-x86" });
  const folder = tempDir();
  const modules = realpathSync(join(CHECKOUT, "node_modules"));
  const folders = Object.entries({
    "/project": CHECKOUT,
    "/opt/node": dirname(process.execPath),
    // Where node_modules leads, if it is a link.
    [modules]: modules,
    ...shares,
  });
  const initramfs = makeInitramfs(folder, folders.map(([path], n) => `share${n} ${path}\n`).join(""));
  const log = join(folder, "console.log");
  const args = [
    // With two emulated cores, V8 has crashed as one thread replaced code that another ran.
    ...["-accel", "tcg", "-cpu", "Nehalem", "-smp", "1", "-m", `${memoryMib}`],
    ...["-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-nic", nic, "-serial", `file:${log}`],
    ...["-kernel", debianKernel().kernel, "-initrd", initramfs],
    ...["-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check init_on_alloc=0"],
    ...["-drive", `file=${debianRoot()},format=raw,if=virtio,snapshot=on`, "-device", "virtio-rng-pci"],
    ...["-device", "virtio-serial", "-chardev", "stdio,id=agent,signal=off"],
    ...["-device", "virtserialport,chardev=agent,name=agent"],
    ...folders.flatMap(([, source], n) => [
      "-virtfs",
      `local,path=${source},mount_tag=share${n},security_model=none,readonly=on,multidevs=remap`,
    ]),
  ];
  const qemu = spawn("timeout", ["--signal=KILL", `${minutes}m`, "qemu-system-x86_64", ...args], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  qemu.stdin.on("error", () => {});
  const ended = once(qemu, "close");
  const failed = ended.then((): never => {
    throw new Error(`the VM has ended. Its console:\n${readFileSync(log, "utf8").slice(-4000)}`);
  });
  failed.catch(() => {});

  const listeners: ((message: { stream: "stdout" | "stderr"; text: string; exitCode?: number }) => void)[] = [];
  createInterface({ input: qemu.stdout }).on("line", (line) => {
    const message = JSON.parse(line);
    listeners[message.id](message);
  });
  const nextAnswer = (onOutput?: (text: string) => void): Promise<Ran> => {
    const { promise, resolve } = Promise.withResolvers<Ran>();
    const output = { stdout: "", stderr: "" };
    listeners.push(({ stream, text, exitCode }) => {
      if (exitCode !== undefined) return resolve({ exitCode, ...output });
      output[stream] += text;
      onOutput?.(text);
    });
    return Promise.race([promise, failed]);
  };
  const run: Vm["run"] = (command, onOutput) => {
    qemu.stdin.write(`${JSON.stringify({ id: listeners.length, command })}\n`);
    return nextAnswer(onOutput);
  };

  // The agent's first line.
  await nextAnswer();
  return {
    run,
    async sh(command) {
      const { exitCode, stdout, stderr } = await run(`set -eo pipefail\n${command}`);
      if (exitCode !== 0) throw new Error(`exit code ${exitCode} from: ${command}\n${stdout}${stderr}`);
      return stdout.trim();
    },
    async stop() {
      qemu.kill();
      await ended;
    },
  };
}

function makeInitramfs(folder: string, shares: string): string {
  const tree = join(folder, "initramfs");
  const busybox = fromDebian("busybox-static", "busybox");
  mkdirSync(join(tree, "modules"), { recursive: true });
  copyFileSync(busybox, join(tree, "busybox"));
  copyFileSync(join(import.meta.dirname, "guest/init.sh"), join(tree, "init"));
  copyFileSync(join(import.meta.dirname, "guest/agent.service"), join(tree, "agent.service"));
  writeFileSync(join(tree, "shares"), shares);
  for (const [n, file] of inLoadOrder(MODULES).entries()) {
    copyFileSync(file, join(tree, "modules", `${100 + n}-${basename(file)}`));
  }
  const input = readdirSync(tree, { recursive: true }).join("\n");
  const archive = execFileSync(busybox, ["cpio", "-o", "-H", "newc"], { cwd: tree, input, maxBuffer: 2 ** 28 });
  writeFileSync(`${tree}.cpio`, archive);
  return `${tree}.cpio`;
}

/** The files of these modules, each after those that it needs. One that is built into the kernel has none. */
function inLoadOrder(names: string[]): string[] {
  const { modules } = debianKernel();
  const lines = readFileSync(join(modules, "modules.dep"), "utf8").split("\n");
  const needs = new Map(lines.map((line) => [line.split(":")[0], line.split(" ").slice(1)]));
  const withNeeds = (file: string): string[] => [...(needs.get(file) ?? []).flatMap(withNeeds), file];
  const files = names.flatMap((name) => [...needs.keys()].filter((file) => file.includes(`/${name}.ko`)));
  return [...new Set(files.flatMap(withNeeds))].map((file) => join(modules, file));
}

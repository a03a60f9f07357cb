import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fromDebian } from "./debian.ts";
import { findProgram, runServer } from "./minio-server.ts";
import { hasPidNamespace } from "./pid-namespace.ts";
import { tempDir } from "./temp.ts";

export const IMAGE = "localhost/s3cfs-busybox";
/** It has `sh`, and no other program. */
export const BARE_IMAGE = "localhost/s3cfs-sh";
/** It has this machine's bash, dash and `script` beside busybox. */
export const BASH_IMAGE = "localhost/s3cfs-bash";

export const canRunPodman: boolean = hasPidNamespace && process.getuid?.() === 0;

function onPath(program: string, condaPackage: string): string {
  const found = findProgram(program, condaPackage);
  if (!found) throw new Error(`Put \`${program}\` on PATH, or \`micromamba\` to install it.`);
  process.env.PATH = dirname(found) + delimiter + process.env.PATH;
  return found;
}

/**
 * Installs Podman from conda-forge and a runtime from Debian, with a store of their own in `folder`. gVisor needs root,
 * and is told to leave cgroups and the host's network alone. runc is for a user who is not root, and so has no cgroup.
 */
export function installPodman(runtimeName: "runsc" | "runc" = "runsc") {
  const program = onPath("podman", "podman");
  const [runtime, busybox] = [fromDebian(runtimeName, runtimeName), fromDebian("busybox-static", "busybox")];
  const folder = tempDir();
  const at = (name: string): string => join(folder, name);
  // These stand here, and not among the flags, so that they hold for Docker's client too.
  const defaults = ["default_sysctls = []", 'cgroups = "no-conmon"', 'default_ulimits = ["nofile=4096", "nproc=8192"]'];
  // Without this, Podman's service keeps the monitor of each finished command for five minutes.
  const engine = ["[engine]", "exit_command_delay = 2"];
  writeFileSync(at("containers.conf"), ["[containers]", ...defaults, ...engine, ""].join("\n"));
  writeFileSync(at("policy.json"), JSON.stringify({ default: [{ type: "insecureAcceptAnything" }] }));
  process.env.CONTAINERS_CONF = at("containers.conf");
  const flags = [
    ...["root", "runroot", "tmpdir"].flatMap((name) => [`--${name}`, at(name)]),
    ...["--storage-driver=vfs", "--cgroup-manager", "cgroupfs", "--events-backend", "file"],
    ...(runtimeName === "runsc" ? ["--runtime-flag", "ignore-cgroups", "--runtime-flag", "network=none"] : []),
  ];
  const runArgs = ["--network", "none", "--pull", "never"];
  const allFlags = [...flags, "--runtime", runtime];
  const podman = (...args: string[]) =>
    execFileSync(program, [...allFlags, ...args], { encoding: "utf8", stdio: "pipe", cwd: "/" }).trim();

  function makeImage(image: string, fill: (tree: string) => void): void {
    const tree = tempDir();
    for (const name of ["bin", "etc"]) mkdirSync(join(tree, name));
    fill(tree);
    execFileSync("tar", ["-C", tree, "--owner=0", "--group=0", "--mode=a+rX", "-cf", at("image.tar"), "."]);
    podman("import", "--signature-policy", at("policy.json"), at("image.tar"), image);
  }

  function addBusybox(tree: string): void {
    copyFileSync(busybox, join(tree, "bin/busybox"));
    for (const name of execFileSync(busybox, ["--list"], { encoding: "utf8" }).trim().split("\n")) {
      if (!existsSync(join(tree, "bin", name))) symlinkSync("busybox", join(tree, "bin", name));
    }
  }

  return {
    folder,
    podman,
    runArgs,
    provider: {
      type: "container",
      engine: "podman" as const,
      image: IMAGE,
      runtime,
      engineArgs: [...flags, ...runArgs],
    },
    containers: () => podman("ps", "--all", "--format={{.Names}}").split("\n").filter(Boolean),

    /** As the user who is to run them. */
    makeImages(): void {
      makeImage(IMAGE, addBusybox);
      // Busybox's own shell would find the other programs inside itself.
      makeImage(BARE_IMAGE, (tree) => {
        copyWithLibraries("/bin/dash", tree);
        symlinkSync("dash", join(tree, "bin/sh"));
      });
      makeImage(BASH_IMAGE, (tree) => {
        for (const program of ["/bin/bash", "/bin/dash", "/bin/script"]) copyWithLibraries(program, tree);
        symlinkSync("dash", join(tree, "bin/sh"));
        addBusybox(tree);
      });
    },

    /** Docker's own client, and in place of its daemon Podman's version of that API, on a socket in `folder`. */
    dockerClient() {
      onPath("docker", "docker-cli");
      const address = `unix://${at("api.sock")}`;
      const engineArgs = ["--host", address, "--config", at("docker"), "--pull=never"];
      return {
        provider: { type: "container", engine: "docker" as const, image: IMAGE, engineArgs },
        async serve(): Promise<() => Promise<void>> {
          const args = [...allFlags, "system", "service", "--time=0", address];
          const stop = runServer(program, () => args, { CONTAINERS_CONF: at("containers.conf") });
          while (!existsSync(at("api.sock"))) await sleep(25);
          return stop;
        },
      };
    },
  };
}

function copyWithLibraries(program: string, tree: string): void {
  for (const path of [program, ...(execFileSync("ldd", [program], { encoding: "utf8" }).match(/\/\S+/g) ?? [])]) {
    mkdirSync(dirname(tree + path), { recursive: true });
    copyFileSync(path, tree + path);
  }
}

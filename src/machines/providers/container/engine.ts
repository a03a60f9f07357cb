import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { logCaught, logging } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { findProgram, SYSTEM_PATH } from "../../../host/find-program.ts";
import { safeText } from "../../../supervisor/protocol/wire-error.ts";
import type { ProviderOptions } from "../../sandbox/types.ts";

type EngineName = "docker" | "podman";

export interface Engine {
  /** The program, and the flags that each of its commands needs. */
  command: string[];
  env: Record<string, string>;
  /** What is left of `engineArgs`. */
  runArgs: string[];
  traits: Traits;
}

/** From the engine's `info`. */
export interface Traits {
  /** The program `docker` may be Podman. */
  isPodman: boolean;
  isRootless: boolean;
  hasSelinux: boolean;
  limitsMemory: boolean;
  limitsProcesses: boolean;
  limitsCpus: boolean;
  /** Of the engine's machine. */
  cores: number;
  /** Under Snap's AppArmor profile, no container starts with `no-new-privileges`. */
  isSnap: boolean;
  isDesktop: boolean;
  defaultRuntime: string;
}

/** Flags that say which engine is meant, and where it keeps its state. Those of the second kind take no value. */
const GLOBAL_FLAGS: Record<EngineName, [RegExp, RegExp]> = {
  docker: [/^(?:-H|--(?:host|context|config|log-level|tlscacert|tlscert|tlskey))$/, /^--tls(?:verify)?$/],
  podman: [
    /^--(?:root|runroot|tmpdir|imagestore|volumepath|storage-(?:driver|opt)|cgroup-manager|events-backend|runtime(?:-flag)?|conmon|module|url|connection|identity|log-level|network-config-dir)$/,
    /^--(?:remote|transient-store)$/,
  ],
};
/** What an engine needs to find its daemon, configuration and credentials. */
const ENGINE_VARIABLES =
  /^(?:PATH|HOME|USER|TMPDIR|SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS|REGISTRY_AUTH_FILE|(?:XDG|DOCKER|CONTAINERS?|PODMAN|STORAGE)_\w+)$/;
/** Podman pulls images itself, where Docker's daemon does. */
export const PROXY_VARIABLES: string[] = ["HTTP", "HTTPS", "FTP", "ALL", "NO"].flatMap((scheme) => [
  `${scheme}_PROXY`,
  `${scheme.toLowerCase()}_proxy`,
]);
const PATIENCE_MS = 120_000;

const knownTraits = new Map<string, Promise<Traits>>();

/** The one that `engine` names, or else the first that answers. Rejects with `ENOTSUP`, and what each has said. */
export async function findEngine(options: ProviderOptions): Promise<Engine> {
  const failures: string[] = [];
  for (const name of options.engine ? [options.engine] : (["docker", "podman"] as const)) {
    try {
      return await openEngine(name, options);
    } catch (error) {
      logCaught(error);
      failures.push((error as FsError).reason ?? (error as Error).message);
    }
  }
  throw new FsError("ENOTSUP", `the provider container has no engine: ${failures.join("; ")}`, {
    cure: "install and start Docker or Podman, and see that the server's user can run its `info` command",
  });
}

/** Resolves to its stdout. Rejects with `ENOTSUP`, and its own stderr. */
export async function callEngine(
  { command, env }: Pick<Engine, "command" | "env">,
  ...args: string[]
): Promise<string> {
  const [program = "", ...flags] = command;
  try {
    return (await promisify(execFile)(program, [...flags, ...args], { env, cwd: "/", timeout: PATIENCE_MS })).stdout;
  } catch (error) {
    // Its message has the whole command line, and so the user's flags.
    const { stderr, code } = error as { stderr?: string; code?: unknown };
    // That of `exec` may be a guest's.
    const lines = (stderr ?? "").trim().slice(-4096).split("\n");
    const said = lines.map((line) => safeText(line)).join("\n");
    throw new FsError("ENOTSUP", `\`${program} ${args[0] ?? ""}\` failed: ${said || code || "no answer"}`);
  }
}

async function openEngine(name: EngineName, { engineArgs = [], runtime }: ProviderOptions): Promise<Engine> {
  const program = findProgram(name);
  if (!program) throw new FsError("ENOTSUP", `${name} is not on PATH`);
  const { flags, runArgs } = splitArgs(name, [...(runtime ? [`--runtime=${runtime}`] : []), ...engineArgs]);
  const passed = Object.entries(process.env).filter(
    ([variable]) => ENGINE_VARIABLES.test(variable) || (name === "podman" && PROXY_VARIABLES.includes(variable)),
  );
  const env = { PATH: SYSTEM_PATH, PODMAN_IGNORE_CGROUPSV1_WARNING: "1", ...Object.fromEntries(passed) };
  const command = [program, ...flags];
  const key = JSON.stringify([command, env]);
  const traits =
    knownTraits.get(key) ?? callEngine({ command, env }, "info", "--format", "{{json .}}").then(readTraits);
  knownTraits.set(key, traits);
  traits.catch(logging(() => knownTraits.delete(key)));
  return { command, env, runArgs, traits: await traits };
}

function splitArgs(name: EngineName, args: string[]): { flags: string[]; runArgs: string[] } {
  const [withValue, bare] = GLOBAL_FLAGS[name];
  const flags: string[] = [];
  const runArgs: string[] = [];
  for (let at = 0; at < args.length; at++) {
    const word = args[at] as string;
    const [flag = ""] = word.split("=");
    if (withValue.test(word)) flags.push(word, args[++at] ?? "");
    else (withValue.test(flag) || bare.test(flag) ? flags : runArgs).push(word);
  }
  return { flags, runArgs };
}

function readTraits(json: string): Traits {
  const { host, ServerErrors, SecurityOptions, DefaultRuntime, ...docker } = JSON.parse(json);
  if (ServerErrors?.length) throw new FsError("ENOTSUP", ServerErrors.join("; "));
  const secures = (name: string): boolean => SecurityOptions?.includes(`name=${name}`) ?? false;
  const controls = (name: string): boolean => host?.cgroupControllers?.includes(name) ?? false;
  return {
    isPodman: host !== undefined,
    isRootless: host?.security?.rootless ?? secures("rootless"),
    hasSelinux: host?.security?.selinuxEnabled ?? secures("selinux"),
    limitsMemory: docker.MemoryLimit ?? controls("memory"),
    limitsProcesses: docker.PidsLimit ?? controls("pids"),
    limitsCpus: docker.CpuCfsQuota ?? controls("cpu"),
    cores: docker.NCPU ?? host?.cpus ?? Infinity,
    isSnap: /^\/var\/snap\//.test(docker.DockerRootDir ?? "") || /^Ubuntu Core/.test(docker.OperatingSystem ?? ""),
    isDesktop: docker.OperatingSystem === "Docker Desktop",
    defaultRuntime: DefaultRuntime ?? host?.ociRuntime?.name ?? "",
  };
}

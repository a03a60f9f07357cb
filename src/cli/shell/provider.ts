import { readFileSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import { hasCode } from "../../errors.ts";
import type { ProviderConfig, ProviderOptions } from "../../shell/options.ts";
import { chooseProvider, loadProvider } from "../../shell/providers.ts";
import { collect, collectList, parseCount, parseHostPath, parseSize } from "../arguments.ts";
import { UsageError } from "../failures.ts";

export interface ProviderFlags {
  provider?: string;
  network?: "none" | "host";
  allow?: string[];
  expose?: string[];
  passEnv?: string[];
  localPath?: string[];
  memory?: number;
  processes?: number;
  disk?: number;
  autosaveMs?: number;
  image?: string;
  engine?: ProviderOptions["engine"];
  runtime?: string;
  engineArg?: string[];
  volume?: boolean;
  cpus?: number;
  secret?: string[];
  kernel?: string;
  modules?: string;
  rootfs?: string;
  accel?: ProviderOptions["accel"];
  host?: string;
  sshArg?: string[];
  folder?: string;
  namespace?: string;
  context?: string;
  pod?: string;
}

export const JUST_BASH = "just-bash";

/** `fallback` is only for the help's text. */
export function declareProviderOptions(command: Command, fallback: string): Command {
  const exposed = (folder: string, earlier?: string[]): string[] => collect(parseHostPath(folder), earlier);
  return command
    .optionsGroup("Provider options:")
    .option(
      "--provider <name>",
      `just-bash, bubblewrap, container, microvm, ssh, kubernetes or local (default: $S3CFS_PROVIDER, or ${fallback})`,
    )
    .addOption(new Option("--network <access>", "what programs can reach (default: none)").choices(["none", "host"]))
    .addOption(
      new Option("--allow <host>", "reach only such hosts; may be repeated")
        .argParser(collectList)
        .conflicts("network"),
    )
    .option("--expose <folder>", "show a host folder, read-only, with its bin on PATH; may be repeated", exposed)
    .option("--pass-env <name>", "let a variable of this environment in; may be repeated", collectList)
    .option("--local-path <glob>", "keep what matches on this machine, unsaved; may be repeated", collect)
    .option("--memory <size>", "the sandbox's limit on memory, such as 2G", parseSize)
    .option("--processes <count>", "its limit on processes", parseCount)
    .option("--disk <size>", "its limit on disk", parseSize)
    .option("--cpus <count>", "its limit on processors, which may be a fraction", parseFraction)
    .option("--secret <name=hosts>", "send this environment's variable only to these hosts; may be repeated", collect)
    .option("--autosave-ms <ms>", "save what runs in the background this often (default: 5000)", parseCount)
    .option("--image <image>", "the image of the container or pod")
    .addOption(new Option("--engine <engine>", "what runs the container").choices(["docker", "podman"]))
    .option("--runtime <runtime>", "the engine's runtime, such as runsc")
    .option("--engine-arg <argument>", "one more argument for the engine; may be repeated", collect)
    .option("--volume", "keep the container's checkout in a volume, as Docker Desktop needs")
    .option("--kernel <file>", "the microVM's kernel (default: the host's)", parseHostPath)
    .option("--modules <folder>", "that kernel's modules, with modules.dep", parseHostPath)
    .option("--rootfs <folder>", "a system whose /usr the microVM shows (default: the host's)", parseHostPath)
    .addOption(new Option("--accel <kind>", "how the microVM runs; tcg emulates").choices(["kvm", "hvf", "tcg"]))
    .option("--host <host>", "the machine that ssh reaches")
    .option("--ssh-arg <argument>", "one more argument for ssh; may be repeated", collect)
    .option("--folder <folder>", "where that machine keeps checkouts (default: its user's data folder)")
    .option("--namespace <name>", "the pod's namespace (default: kubectl's)")
    .option("--context <name>", "kubectl's context")
    .option("--pod <file>", "JSON to merge into the pod's manifest", parseHostPath)
    .optionsGroup("Options:");
}

/** The provider that the command line or the environment names. */
export function namedProvider({ provider }: ProviderFlags): string | undefined {
  return (provider?.trim() ?? (process.env.S3CFS_PROVIDER?.trim() || undefined))?.toLowerCase();
}

/** Called before mounting, so that a wrong option or a missing just-bash is reported before anything is created. */
export async function providerFor(flags: ProviderFlags, fallback: string): Promise<ProviderConfig> {
  const provider = checkedProvider(namedProvider(flags) ?? fallback, flags);
  await loadProvider({ provider });
  return provider;
}

export function checkedProvider(type: string, flags: ProviderFlags): ProviderConfig {
  const options = providerOptions(flags);
  if (type === JUST_BASH && Object.keys(options).length > 0) {
    throw new UsageError("just-bash runs no real programs, and takes none of their options; add --provider bubblewrap");
  }
  try {
    return chooseProvider({ provider: { type, ...options } }).config;
  } catch (error) {
    throw hasCode(error, "EINVAL") ? new UsageError(error.message) : error;
  }
}

function providerOptions(flags: ProviderFlags): ProviderOptions {
  const { allow, expose, passEnv, image, engine, runtime, autosaveMs } = flags;
  const { kernel, modules, rootfs, accel, host, folder, namespace, context } = flags;
  const limits = given({
    memoryBytes: flags.memory,
    processes: flags.processes,
    diskBytes: flags.disk,
    cpus: flags.cpus,
  });
  return given({
    ...{ expose, passEnv, localPaths: flags.localPath, image, engine, runtime, engineArgs: flags.engineArg },
    ...{ kernel, modules, rootfs, accel, host, sshArgs: flags.sshArg, folder, namespace, context },
    volume: flags.volume,
    pod: flags.pod === undefined ? undefined : readPod(flags.pod),
    secrets: flags.secret && Object.fromEntries(flags.secret.map(secretOf)),
    autosaveMs,
    network: allow ? { allow } : flags.network,
    limits: Object.keys(limits).length > 0 ? limits : undefined,
  });
}

/** No message shows the flag, into which a value may have been typed by mistake. */
function secretOf(flag: string): [name: string, { value: string; hosts: string[] }] {
  const [, name = "", hosts = ""] = /^\s*(\w+)\s*=(.+)$/s.exec(flag) ?? [];
  const value = process.env[name];
  if (!value)
    throw new UsageError("--secret takes NAME=HOST,HOST, where NAME is a variable that is set in this environment");
  return [name, { value, hosts: collectList(hosts) }];
}

function readPod(path: string): object {
  try {
    // The decoder drops a byte order mark.
    return JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw new UsageError(`--pod: '${path}' ${error instanceof SyntaxError ? "is not JSON" : "cannot be read"}`);
  }
}

function parseFraction(text: string): number {
  if (/^\s*(?:\d+\.?\d*|\.\d+)\s*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number, such as 2 or 0.5.");
}

function given<T extends object>(values: T): T {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as T;
}

import { type Command, Option } from "commander";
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
}

export const JUST_BASH = "just-bash";

/** `fallback` is only for the help's text. */
export function declareProviderOptions(command: Command, fallback: string): Command {
  const exposed = (folder: string, earlier?: string[]): string[] => collect(parseHostPath(folder), earlier);
  return command
    .optionsGroup("Provider options:")
    .option("--provider <name>", `just-bash, bubblewrap, container or local (default: $S3CFS_PROVIDER, or ${fallback})`)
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
    .option("--autosave-ms <ms>", "save what runs in the background this often (default: 5000)", parseCount)
    .option("--image <image>", "the container's image")
    .addOption(new Option("--engine <engine>", "what runs the container").choices(["docker", "podman"]))
    .option("--runtime <runtime>", "the engine's runtime, such as runsc")
    .option("--engine-arg <argument>", "one more argument for the engine; may be repeated", collect)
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
  const limits = given({ memoryBytes: flags.memory, processes: flags.processes, diskBytes: flags.disk });
  return given({
    ...{ expose, passEnv, localPaths: flags.localPath, image, engine, runtime, engineArgs: flags.engineArg },
    autosaveMs,
    network: allow ? { allow } : flags.network,
    limits: Object.keys(limits).length > 0 ? limits : undefined,
  });
}

function given<T extends object>(values: T): T {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as T;
}

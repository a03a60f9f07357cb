// What both kinds of container share: one that binds a checkout of this host, and one that has it in volumes.

import { logging } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { systemTool } from "../../../host/find-program.ts";
import type { ProviderOptions } from "../../sandbox/types.ts";
import { callEngine, type Engine, PROXY_VARIABLES } from "./engine.ts";
import { limitArgs } from "./limits.ts";

export const LABEL = "s3-bun-cached-fs.sandbox";
/** Arguments: a label, the flags of `rm`, and the engine. A container of the same name without that label is left alone. */
const REMOVE = `
label=$1 flags=$2; shift 2
ids=$("$@" ps --all --quiet --filter "label=$label") || exit
[ -z "$ids" ] || "$@" rm $flags $ids`;

/** Of `run`. `label` is the value of `LABEL`. */
export function runArgs(engine: Engine, options: ProviderOptions, name: string, label: string, user: string): string[] {
  const { isPodman, isSnap, hasSelinux } = engine.traits;
  return [
    ...["run", "--rm", `--name=${name}`, `--label=${LABEL}=${label}`],
    // What a command wrote into the image would be lost without a word.
    ...["--read-only", "--cap-drop=ALL", "--log-driver=none", "--no-healthcheck"],
    ...(isSnap ? [] : ["--security-opt=no-new-privileges"]),
    ...(isPodman ? ["--no-hosts", "--http-proxy=false", "--image-volume=ignore"] : withoutDockersProxies()),
    // Else the guest could read no file of the checkout, and relabelling those would change each one's ctime.
    ...(hasSelinux ? ["--security-opt=label=disable"] : []),
    ...["--hostname=sandbox", "--workdir=/", "--entrypoint=sh"],
    ...["--userns=host", `--user=${user}`, ...networkArgs(options, engine), ...limitArgs(engine, options)],
  ];
}

/** The command line of a further shell in it. */
export function execLine({ command, traits }: Engine, name: string): string[] {
  // Podman takes Ctrl-P Ctrl-Q in any input as an order to detach.
  return [...command, "exec", "--interactive", ...(traits.isPodman ? ["--detach-keys="] : []), name, "sh"];
}

/** The command line that removes it, with its volumes. */
export function removalLine({ command, traits }: Engine, label: string): string[] {
  const flags = `--force --volumes${traits.isPodman ? " --time=0" : ""}`;
  return [systemTool("sh"), "-c", REMOVE, "remove", `${LABEL}=${label}`, flags, ...command];
}

/** Whether it runs, and bears that label. */
export async function isRunning(engine: Engine, name: string, label: string): Promise<boolean> {
  const format = `--format={{.State.Running}} {{index .Config.Labels "${LABEL}"}}`;
  return (await callEngine(engine, "inspect", format, name).catch(logging(() => ""))).trim() === `true ${label}`;
}

function networkArgs(options: ProviderOptions, { runArgs }: Engine): string[] {
  const mode = options.network === "host" ? "host" : "none";
  const words = runArgs.flatMap((word) => word.split(/(?<=^--net(?:work)?)=/));
  const given = words.filter((_, at) => /^--net(?:work)?$/.test(words[at - 1] ?? ""));
  if (given.length === 0) return [`--network=${mode}`];
  if (given.every((value) => value === mode) || options.network === "host") return [];
  throw new FsError("ENOTSUP", "the `--network` in engineArgs would undo the option `network`", {
    cure: 'leave it out, or say network: "host" as well',
  });
}

/** Docker gives a container the proxies of its own configuration, passwords included. A name with no value unsets one. */
function withoutDockersProxies(): string[] {
  return PROXY_VARIABLES.map((name) => `--env=${name}`);
}

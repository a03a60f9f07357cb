import { readFileSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { logCaught, logging } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { systemTool } from "../../../host/find-program.ts";
import type { SandboxPlan, SandboxSpec } from "../../sandbox/types.ts";
import { callEngine, type Engine, findEngine, PROXY_VARIABLES } from "./engine.ts";
import { findEnforcers, limitArgs } from "./limits.ts";
import { mountArgs, SHARED, topEntries } from "./mounts.ts";

const LABEL = "s3-bun-cached-fs.sandbox";
/** Podman would copy the host's. */
const GUEST_ETC: Record<string, string> = { hosts: "127.0.0.1 localhost sandbox\n::1 localhost\n" };

/** While it waits for the supervisor, process 1 reaps what commands leave behind. An engine's own init may be missing. */
const INIT = 'sh "$@"; exit';
const WITH_PATH = 'PATH=$0:$PATH; exec sh "$@"';
/** Arguments: a label, the flags of `rm`, and the engine. A container of the same name without that label is left alone. */
const REMOVE = `
label=$1 flags=$2; shift 2
ids=$("$@" ps --all --quiet --filter "label=$label") || exit
[ -z "$ids" ] || "$@" rm $flags $ids`;

export async function planContainer(spec: SandboxSpec, system: string[]): Promise<SandboxPlan> {
  const { options, folder } = spec;
  const engine = await findEngine(options);
  const { isPodman } = engine.traits;
  const name = `s3cfs-${spec.id}`;
  const label = `${LABEL}=${spec.id}`;
  // The mount points of binds and exposed folders are made after this, and may add an entry.
  const made = [
    ...spec.binds.map(({ path }) => path),
    ...(options.expose ?? []).filter((path) => /^\/(?:workspace|tmp|home)\//.test(path)),
  ];
  const parents = made.flatMap((path) => /^\/[^/]+(?=\/)/.exec(path) ?? []).filter((path) => !system.includes(path));
  const top = [...new Set([...Object.keys(topEntries(spec, system)), ...parents])].filter(
    (path) => !spec.binds.some((bind) => bind.path === path),
  );
  const start = [
    ...[...engine.command, "run", "--interactive", "--rm", `--name=${name}`, `--label=${label}`],
    // What a command wrote into the image would be lost without a word.
    ...["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none", "--no-healthcheck"],
    ...(isPodman ? ["--no-hosts", "--http-proxy=false", "--image-volume=ignore"] : withoutDockersProxies()),
    // Else the guest could read no file of the checkout, and relabelling those would change each one's ctime.
    ...(engine.traits.hasSelinux ? ["--security-opt=label=disable"] : []),
    ...["--hostname=sandbox", "--workdir=/", "--entrypoint=sh"],
    ...[...userArgs(engine), ...networkArgs(spec, engine), ...limitArgs(engine, options)],
    ...mountArgs(spec, top, Object.keys(GUEST_ETC)),
    ...[...engine.runArgs, options.image as string, "-c", INIT, "init"],
  ];
  const bins = (options.expose ?? []).map((path) => join(path, "bin")).join(":");
  // Podman takes Ctrl-P Ctrl-Q in any input as an order to detach.
  const exec = [...engine.command, "exec", "--interactive", ...(isPodman ? ["--detach-keys="] : []), name, "sh"];
  const removal = ["-c", REMOVE, "remove", label, `--force --volumes${isPodman ? " --time=0" : ""}`, ...engine.command];
  const record = join(folder, "mounts.json");
  return {
    start,
    enter: bins ? [...exec, "-c", WITH_PATH, bins] : exec,
    kill: [systemTool("sh"), ...removal],
    hostEnv: engine.env,
    shared: SHARED,
    // As uid 0, which the guest may be, tar would try to give files away, and fail.
    env: { TAR_OPTIONS: "--no-same-owner" },
    proxied: true,
    async prepare() {
      await mkdir(join(folder, "empty"));
      await Promise.all(Object.entries(GUEST_ETC).map(([file, text]) => writeFile(join(folder, file), text)));
      await writeFile(record, JSON.stringify(topEntries(spec, system)));
      // One of ours may have outlived its folder. If it cannot be removed, the start fails and says why.
      await callEngine({ command: [systemTool("sh")], env: engine.env }, ...removal).catch(logCaught);
    },
    async adopt() {
      const format = `--format={{.State.Running}} {{index .Config.Labels "${LABEL}"}}`;
      const seen = await callEngine(engine, "inspect", format, name).catch(logging(() => ""));
      return seen.trim() === `true ${spec.id}`;
    },
    limits: () => findEnforcers(engine, name, options),
    unseenPaths() {
      const [bound, now] = [JSON.parse(readFileSync(record, "utf8")), topEntries(spec, system)];
      return Object.keys({ ...bound, ...now }).filter((path) => bound[path] !== now[path]);
    },
    cure: () =>
      "see that the image has `sh` on its PATH, and that the engine can run it as the server's user and can reach checkoutRoot",
  };
}

/** Files belong to the server's user, whom a rootless engine calls root. Podman's `keep-id` needs subordinate ids. */
function userArgs({ traits }: Engine): string[] {
  const ids = traits.isRootless ? "0:0" : `${process.getuid?.() ?? 0}:${process.getgid?.() ?? 0}`;
  return ["--userns=host", `--user=${ids}`];
}

function networkArgs({ options }: SandboxSpec, { runArgs }: Engine): string[] {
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

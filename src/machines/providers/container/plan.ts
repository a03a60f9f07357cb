import { readFileSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { gitVariables, writeGitIdentity } from "../../../host/git-identity.ts";
import type { SandboxPlan, SandboxSpec } from "../../sandbox/types.ts";
import { callEngine, type Engine, findEngine } from "./engine.ts";
import { findEnforcers } from "./limits.ts";
import { mountArgs, SHARED, topEntries } from "./mounts.ts";
import { execLine, isRunning, removalLine, runArgs } from "./run.ts";

/** Where the engine cannot set it, an image that has `setpriv` can. */
const WITHOUT_NEW_PRIVILEGES = 'setpriv --nnp true 2>/dev/null && exec setpriv --nnp sh "$@"';
export async function planContainer(spec: SandboxSpec, system: string[]): Promise<SandboxPlan> {
  const { options, folder } = spec;
  const engine = await findEngine(options);
  if (engine.traits.isDesktop) {
    throw new FsError("ENOTSUP", "Docker Desktop serves stale files through a bind mount", {
      cure: "say volume: true",
    });
  }
  const name = `s3cfs-${spec.id}`;
  // The mount points of binds and exposed folders are made after this, and may add an entry.
  const made = [
    ...spec.binds.map(({ path }) => path),
    ...(options.expose ?? []).filter((path) => /^\/(?:workspace|tmp|home)\//.test(path)),
  ];
  const parents = made.flatMap((path) => /^\/[^/]+(?=\/)/.exec(path) ?? []).filter((path) => !system.includes(path));
  const top = [...new Set([...Object.keys(topEntries(spec, system)), ...parents])].filter(
    (path) => !spec.binds.some((bind) => bind.path === path),
  );
  const bins = (options.expose ?? []).map((path) => join(path, "bin")).join(":");
  const [uid, gid] = idsOf(engine);
  const etc = guestEtc(uid, gid);
  const start = [
    ...[...engine.command, ...runArgs(engine, options, name, spec.id, `${uid}:${gid}`)],
    ...mountArgs(spec, top, Object.keys(etc)),
    ...[...engine.runArgs, options.image as string, ...firstShell(bins, engine.traits.isSnap)],
  ];
  const removal = removalLine(engine, spec.id);
  const record = join(folder, "mounts.json");
  return {
    start,
    enter: execLine(engine, name),
    kill: removal,
    hostEnv: engine.env,
    shared: SHARED,
    // As uid 0, which the guest may be, tar would try to give files away, and fail.
    env: { TAR_OPTIONS: "--no-same-owner", ...gitVariables(SHARED) },
    proxied: true,
    async prepare() {
      await mkdir(join(folder, "empty"));
      await Promise.all(Object.entries(etc).map(([file, text]) => writeFile(join(folder, file), text)));
      await writeGitIdentity(spec.shared, ["/etc/gitconfig", "/usr/local/etc/gitconfig"]);
      await writeFile(record, JSON.stringify(topEntries(spec, system)));
      // One of ours may have outlived its folder. If it cannot be removed, the start fails and says why.
      await callEngine({ command: removal, env: engine.env }).catch(logCaught);
    },
    adopt: () => isRunning(engine, name, spec.id),
    limits: () => findEnforcers(engine, name, options),
    unseenPaths() {
      const [bound, now] = [JSON.parse(readFileSync(record, "utf8")), topEntries(spec, system)];
      return Object.keys({ ...bound, ...now }).filter((path) => bound[path] !== now[path]);
    },
    cure: () =>
      "see that the image has `sh` on its PATH, and that the engine can run it as the server's user and can reach checkoutRoot",
  };
}

/** The arguments of a shell that does what the engine cannot, and then becomes the one that was asked for. */
function firstShell(bins: string, isSnap: boolean): string[] {
  const steps = [...(bins ? ["PATH=$0:$PATH"] : []), ...(isSnap ? [WITHOUT_NEW_PRIVILEGES] : [])];
  return steps.length > 0 ? ["-c", [...steps, 'exec sh "$@"'].join("; "), bins || "sh"] : [];
}

/** Files belong to the server's user, whom a rootless engine calls root. Podman's `keep-id` needs subordinate ids. */
function idsOf({ traits }: Engine): [uid: number, gid: number] {
  return traits.isRootless ? [0, 0] : [process.getuid?.() ?? 0, process.getgid?.() ?? 0];
}

/** Podman would copy the host's `hosts`, and no image knows the server's user. */
function guestEtc(uid: number, gid: number): Record<string, string> {
  const users = [
    ...(uid === 0 ? [] : ["root:x:0:0:root:/root:/bin/sh"]),
    `${uid === 0 ? "root" : "user"}:x:${uid}:${gid}:user:/home/user:/bin/sh`,
    "nobody:x:65534:65534:nobody:/nonexistent:/bin/false",
  ];
  const groups = ["root:x:0:", ...(gid === 0 ? [] : [`user:x:${gid}:`]), "nogroup:x:65534:"];
  const hosts = "127.0.0.1 localhost sandbox\n::1 localhost\n";
  return { hosts, passwd: `${users.join("\n")}\n`, group: `${groups.join("\n")}\n` };
}

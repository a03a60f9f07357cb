import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../../debug.ts";
import { isWithin } from "../../../paths.ts";
import { exposedFolders, hiddenInside } from "../../sandbox/host-folders.ts";
import type { SandboxSpec } from "../../sandbox/types.ts";

// The image is a container's `/`, so the checkout is bound entry by entry, and a running container gains no mount.

export const SHARED = "/run/s3cfs";
const ALWAYS_THE_WORKSPACES = ["/workspace", "/tmp", "/home"];

/** The entries of the checkout's top folder that are bound, each with its inode: one that is replaced is not followed. */
export function topEntries({ root, options, binds }: SandboxSpec, system: string[]): Record<string, string> {
  const exposed = options.expose ?? [];
  const entries: Record<string, string> = {};
  for (const path of readdirSync(root).map((name) => `/${name}`)) {
    if (system.includes(path) || binds.some((bind) => bind.path === path)) continue;
    // Binding the `/opt` that was made for an exposed `/opt/tools` would hide the image's.
    if (!ALWAYS_THE_WORKSPACES.includes(path) && holdsOnly(root, path, exposed)) continue;
    // An engine would follow a symlink on the host.
    const stats = lstatSync(root + path, { bigint: true, throwIfNoEntry: false });
    if (stats?.isDirectory() || stats?.isFile()) entries[path] = `${stats.ino}`;
  }
  return entries;
}

function holdsOnly(root: string, path: string, mountPoints: string[]): boolean {
  if (mountPoints.includes(path)) return true;
  if (!mountPoints.some((point) => isWithin(point, path))) return false;
  const names = quietly(() => (lstatSync(root + path).isDirectory() ? readdirSync(root + path) : undefined));
  return names?.every((name) => holdsOnly(root, `${path}/${name}`, mountPoints)) ?? false;
}

export function mountArgs(spec: SandboxSpec, top: string[], etc: string[]): string[] {
  const exposed = exposedFolders(spec);
  const mounts = [
    ...top.map((path) => ({ path, source: spec.root + path, readonly: spec.readonly })),
    ...spec.binds,
    ...exposed.map((path) => ({ path, source: path, readonly: true })),
    ...hiddenInside(exposed, spec.hidden).map((path) => ({ path, source: join(spec.folder, "empty"), readonly: true })),
    ...etc.map((name) => ({ path: `/etc/${name}`, source: join(spec.folder, name), readonly: true })),
    { path: SHARED, source: spec.shared, readonly: true },
  ];
  return mounts
    .sort((a, b) => a.path.length - b.path.length)
    .map(({ path, source, readonly }) => {
      const fields = ["type=bind", csv(`source=${source}`), csv(`target=${path}`), ...(readonly ? ["readonly"] : [])];
      return `--mount=${fields.join(",")}`;
    });
}

/** Both engines read `--mount` as CSV, and a workspace's names may hold commas. */
function csv(field: string): string {
  return `"${field.replaceAll('"', '""')}"`;
}

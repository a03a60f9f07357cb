import { existsSync, mkdirSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { isWithin } from "../../paths.ts";
import type { SandboxSpec } from "./types.ts";

/** A server that stands in one of these does not make it its own. */
const SYSTEM_FOLDER = /^(?:\/usr(?:\/local)?)?(?:\/(?:s?bin|lib\w*|share|include))?\/?$/;
/** Where programs under /usr keep their configuration, npm's tokens included. */
const CONFIGURATION = ["/usr/etc", "/usr/local/etc"];
const NEVER_EXPOSED = ["/proc", "/dev"];
const NEVER_COVERED = ["/etc", "/run", "/tmp", "/home", "/home/user", "/workspace"];

/** `expose`, once each folder is known to exist and to be fit for a guest. */
export function exposedFolders({ options, hidden }: Pick<SandboxSpec, "options" | "hidden">): string[] {
  for (const path of options.expose ?? []) {
    const refuse = (why: string): FsError => new FsError("EINVAL", `expose: '${path}' ${why}`, { path });
    if (!quietly(() => statSync(path).isDirectory())) throw refuse("is not a folder on this machine");
    if (NEVER_COVERED.includes(path) || NEVER_EXPOSED.some((folder) => isWithin(real(path), folder))) {
      throw refuse("would cover a folder that the sandbox needs for itself");
    }
    if (hidden.some((folder) => isWithin(real(path), real(folder)))) throw refuse("holds the data of other workspaces");
  }
  return options.expose ?? [];
}

/** The paths at which a guest that is shown `shown` would see a hidden folder, or one of the server's own. */
export function hiddenInside(shown: string[], hidden: string[]): string[] {
  const masks = new Set<string>();
  for (const path of shown) {
    const source = real(path);
    for (const folder of [...hidden, ...serverFolders(), ...CONFIGURATION].map(real)) {
      if (folder === source || !isWithin(folder, source)) continue;
      // Only what exists can be covered, and a cache may be made after the start.
      if (hidden.some((other) => real(other) === folder))
        quietly(() => mkdirSync(folder, { recursive: true, mode: 0o700 }));
      if (existsSync(folder)) masks.add(join(path, relative(source, folder)));
    }
  }
  return [...masks].filter((mask) => !shown.includes(mask));
}

/** Where it stands, where its program and this package are installed, and its home. */
function serverFolders(): string[] {
  const files = [process.argv[1], quietly(() => fileURLToPath(import.meta.url))];
  const starts = [quietly(() => process.cwd()), ...files.map((file) => file && dirname(real(file)))];
  const folders = starts.flatMap((start) => (start ? [start, projectOf(start)] : []));
  return [...folders, quietly(homedir) ?? "/"].filter((folder) => !SYSTEM_FOLDER.test(folder));
}

function projectOf(start: string): string {
  const [outside = start] = start.split(/\/node_modules(?:\/|$)/);
  for (let folder = outside || "/"; !SYSTEM_FOLDER.test(folder); folder = dirname(folder)) {
    if (existsSync(join(folder, "package.json"))) return folder;
  }
  return outside || "/";
}

function real(path: string): string {
  return quietly(() => realpathSync(path)) ?? resolve(path);
}

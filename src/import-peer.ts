import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { FsError } from "./errors.ts";

/** Loads an optional peer, and tells its absence from a failure inside it, such as a missing dependency of its own. */
export async function importPeer<T>(name: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (cause) {
    // Bun's resolution failures are no instances of Error.
    const { code, message = String(cause) } = (cause ?? {}) as { code?: string; message?: string };
    if (code?.endsWith("MODULE_NOT_FOUND") && !isInstalled(name)) {
      const cure = `add it with: npm install ${name}`;
      throw new FsError("ENOTSUP", `the package '${name}' is not installed`, { cure, cause });
    }
    throw new FsError("ENOTSUP", `the package '${name}' was found, but failed to load: ${message}`, { cause });
  }
}

/** Not by resolving it, since a package need not export its root. */
function isInstalled(name: string): boolean {
  const folders = createRequire(import.meta.url).resolve.paths(name) ?? [];
  return folders.some((folder) => existsSync(join(folder, name, "package.json")));
}

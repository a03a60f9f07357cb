import { FsError } from "./errors.ts";

/** Loads an optional peer, and tells its absence from a failure inside it, such as a missing dependency of its own. */
export async function importPeer<T>(name: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (cause) {
    // Bun's resolution failures are no instances of Error.
    const message = String((cause as { message?: unknown } | undefined)?.message ?? cause);
    const unresolved = /^Cannot find (?:package|module) ['"]([^'"]+)['"]/.exec(message)?.[1];
    const fault = unresolved === name ? "is not installed" : `was found, but failed to load: ${message}`;
    const cure = unresolved === name ? `add it with: npm install ${name}` : undefined;
    throw new FsError("ENOTSUP", `the package '${name}' ${fault}`, { cure, cause });
  }
}

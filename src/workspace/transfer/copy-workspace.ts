import type { TransferAccess, WalkedEntry } from "./access.ts";
import { importEntries } from "./import-entries.ts";
import type { SourceEntry } from "./source.ts";
import type { TransferOptions } from "./types.ts";

/** Copies one workspace's whole tree into a new one, in any store, as one commit. */
export async function copyWorkspace(
  source: TransferAccess,
  target: TransferAccess,
  label: string,
  options: TransferOptions,
): Promise<void> {
  const firstNames = new Map<number, string>();
  const entries = (await source.walk("/")).map((entry): SourceEntry => {
    const from = firstNames.get(entry.ino);
    if (from !== undefined) return { type: "link", path: entry.path, from };
    firstNames.set(entry.ino, entry.path);
    return asSource(entry);
  });
  await importEntries(target, entries, { ...options, to: "/", label });
}

function asSource({ type, path, size, mode, mtime, target, read }: WalkedEntry): SourceEntry {
  if (type === "directory") return { type, path, mode, mtime };
  if (type === "symlink") return { type, path, mtime, target };
  return { type, path, size, open: async () => ({ mode, mtime, body: read() }) };
}

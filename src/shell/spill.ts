import { MiB } from "../limits.ts";
import { childPath } from "../paths.ts";
import { systemRuntime } from "../runtime.ts";
import { unlessPathError } from "../vfs/errors.ts";
import type { Vfs } from "../vfs/vfs.ts";

/** Of a folder's spill files, the newest stay, up to this count and size. */
const KEPT_FILES = 20;
const KEPT_BYTES = 256 * MiB;

const SPILL_NAME = /^shell-output-\d{13}-[0-9a-f]{8}\.txt$/;

let lastTime = 0;

/** Names sort by age. */
function newName(): string {
  lastTime = Math.max(lastTime + 1, systemRuntime.now());
  return `shell-output-${lastTime}-${systemRuntime.id().slice(0, 8)}.txt`;
}

async function makeRoom(fs: Vfs, folder: string, room: number): Promise<void> {
  const newestFirst = (await fs.readdir(folder))
    .map(({ name }) => name)
    .filter((name) => SPILL_NAME.test(name))
    .reverse();
  let left = room;
  for (const [index, name] of newestFirst.entries()) {
    const path = childPath(folder, name);
    // A parallel command may be making room too.
    const stat = await unlessPathError(fs.lstat(path));
    if (stat?.type !== "file") continue;
    left -= stat.size;
    if (left < 0 || index >= KEPT_FILES - 1) await fs.rm(path, { force: true });
  }
}

/** Writes `data` to a new private file in `folder`, and returns its path. Old files never take much of a quota. */
export async function spill(fs: Vfs, folder: string, data: Uint8Array, quotaBytes = Infinity): Promise<string> {
  await fs.mkdir(folder, { recursive: true });
  await makeRoom(fs, folder, Math.min(KEPT_BYTES, quotaBytes / 4) - data.length);
  const path = childPath(folder, newName());
  await fs.createFile(path, 0o600);
  try {
    await fs.appendFile(path, data);
  } catch (error) {
    await fs.rm(path, { force: true });
    throw error;
  }
  return path;
}

import type { Bash, InMemoryFs } from "just-bash";
import { FsError, pathError } from "../../errors.ts";
import { LIMITS, MiB } from "../../limits.ts";
import { exceeds, isWithin } from "../../paths.ts";
import { copyAcross } from "../../vfs/copy-across.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import type { Method, Vfs } from "../../vfs/vfs.ts";
import { type Call, Wrapper } from "../../vfs/wrapper.ts";
import { memoryFiles } from "../workarounds/memory-files.ts";

/** docs/reference/limits.md states the same figures. */
const SCRATCH_BYTES = 64 * MiB;
const SCRATCH_ENTRIES = 10_000;

/** What stands in for `/tmp` on a read-only mount: just-bash's filesystem in memory, within bounds. */
export function newScratch(BashClass: typeof Bash): Vfs {
  // The class may be all that was injected of just-bash.
  const Memory = new BashClass({ commands: [] }).fs.constructor as typeof InMemoryFs;
  const memory = new Memory(undefined, { maxTotalBytes: SCRATCH_BYTES });
  memory.mkdirSync("/tmp");
  return new BoundedEntries(memoryFiles(memory, full));
}

const CREATING: readonly Method[] = [
  "writeFile",
  "appendFile",
  "createFile",
  "mkdir",
  "cp",
  "rename",
  "symlink",
  "link",
];

class BoundedEntries extends Wrapper {
  /** Never too low, and counted again when it reaches the limit. */
  #entries = 0;

  protected override async around<T>(method: Method, path: string, call: Call<T>): Promise<T> {
    if (CREATING.includes(method)) await this.#makeRoom(path);
    return call(this.inner, path);
  }

  override async symlink(target: string, path: string): Promise<void> {
    if (exceeds(target, LIMITS.pathBytes)) throw pathError("ENAMETOOLONG", "symlink", path);
    await super.symlink(target, path);
  }

  override async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    if ((await unlessPathError(this.lstat(from)))?.type !== "directory") return super.cp(from, to, options);
    if (isWithin(to, from)) throw pathError("EINVAL", "cp", from, to);
    // Entry by entry, so that each is counted.
    await copyAcross(this, from, this, to, options?.recursive === true);
  }

  async #makeRoom(path: string): Promise<void> {
    if (exceeds(path, LIMITS.pathBytes)) throw pathError("ENAMETOOLONG", "open", path);
    if (await this.exists(path)) return;
    // Missing parents are created with it.
    const added = path.split("/").length - 2;
    if (this.#entries + added > SCRATCH_ENTRIES) this.#entries = this.allPaths().length - 2;
    if (this.#entries + added > SCRATCH_ENTRIES) throw full(path);
    this.#entries += added;
  }
}

function full(path: string): FsError {
  const limit = `${SCRATCH_BYTES / MiB} MiB and ${SCRATCH_ENTRIES} entries`;
  const cure = "remove some of its files";
  return new FsError("EDQUOT", `the /tmp of a read-only shell holds at most ${limit}, open '${path}'`, { cure, path });
}

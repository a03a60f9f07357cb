import type { Bash, InMemoryFs } from "just-bash";
import { FsError, pathError } from "../../errors.ts";
import { LIMITS, MiB } from "../../limits.ts";
import { exceeds, isWithin } from "../../paths.ts";
import { copyAcross } from "./copy-across.ts";
import { type Layer, unlessPathError } from "./layer.ts";

/** docs/limits.md states the same figures. */
const SCRATCH_BYTES = 64 * MiB;
const SCRATCH_ENTRIES = 10_000;

/** What stands in for `/tmp` on a read-only mount: just-bash's filesystem in memory, within bounds. */
export function newScratch(BashClass: typeof Bash): Layer {
  // The class may be all that was injected of just-bash.
  const Memory = new BashClass({ commands: [] }).fs.constructor as typeof InMemoryFs;
  const memory = new Memory(undefined, { maxTotalBytes: SCRATCH_BYTES });
  memory.mkdirSync("/tmp");
  /** Never too low, and counted again when it reaches the limit. */
  let entries = 0;

  async function creating(path: string, create: () => Promise<void>): Promise<void> {
    if (exceeds(path, LIMITS.pathBytes)) throw pathError("ENAMETOOLONG", "open", path);
    // Missing parents are created with it.
    const added = (await memory.exists(path)) ? 0 : path.split("/").length - 2;
    if (entries + added > SCRATCH_ENTRIES && added > 0) entries = memory.getAllPaths().length - 2;
    if (entries + added > SCRATCH_ENTRIES && added > 0) throw full(path);
    entries += added;
    await create().catch((error: Error) => {
      throw error.message.startsWith("ENOSPC") ? full(path) : error;
    });
  }

  const bounded: Partial<Layer> = {
    readRange: async (path, start, end) => (await memory.readFileBuffer(path)).subarray(start, end),
    writeFile: (path, data) => creating(path, () => memory.writeFile(path, data)),
    appendFile: (path, data) => creating(path, () => memory.appendFile(path, data)),
    mkdir: (path, options) => creating(path, () => memory.mkdir(path, options)),
    createExclusive: (path, options) => creating(path, () => memory.createExclusive(path, options)),
    link: (existing, path) => creating(path, () => memory.link(existing, path)),
    mv: (from, to) => creating(to, () => memory.mv(from, to)),
    async symlink(target, path) {
      if (exceeds(target, LIMITS.pathBytes)) throw pathError("ENAMETOOLONG", "symlink", path);
      await creating(path, () => memory.symlink(target, path));
    },
    async cp(from, to, options) {
      if (!(await unlessPathError(memory.lstat(from)))?.isDirectory)
        return creating(to, () => memory.cp(from, to, options));
      if (isWithin(to, from)) throw pathError("EINVAL", "cp", from, to);
      // Entry by entry, so that each is counted.
      await copyAcross(scratch, from, scratch, to, options?.recursive === true);
    },
  };
  const scratch: Layer = Object.assign(Object.create(null), boundMethods(memory), bounded);
  return scratch;
}

function boundMethods(memory: InMemoryFs): object {
  const names = Object.getOwnPropertyNames(Object.getPrototypeOf(memory)) as (keyof InMemoryFs)[];
  return Object.fromEntries(names.map((name) => [name, memory[name].bind(memory)]));
}

function full(path: string): FsError {
  const limit = `${SCRATCH_BYTES / MiB} MiB and ${SCRATCH_ENTRIES} entries`;
  const cure = "remove some of its files";
  return new FsError("EDQUOT", `the /tmp of a read-only shell holds at most ${limit}, open '${path}'`, { cure, path });
}

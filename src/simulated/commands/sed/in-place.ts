import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import { unlessPathError } from "../../../vfs/errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import type { Call } from "../call.ts";
import { orFatal } from "./files.ts";
import { Fatal } from "./instruction.ts";

const OWNER_READS = 0o400;
const OWNER_WRITES = 0o200;

/** A file that is about to be edited. */
export interface Target {
  name: string;
  path: string;
  /** Of the file, also where the name is a symlink. */
  status: FileStatus;
  isSymlink: boolean;
}

/** `sed -i`: the name gets a new file with the old mode, and has a whole file at every moment. */
export class InPlace {
  readonly #call: Call;
  readonly #suffix: string;
  readonly #writableFolders = new Set<string>();

  constructor(call: Call, suffix: string) {
    this.#call = call;
    this.#suffix = suffix;
  }

  /** Reports a file that cannot be read, and gives undefined. */
  async find(given: string): Promise<Target | undefined> {
    const call = this.#call;
    const name = call.options.has("follow-symlinks") ? await this.#followed(given) : given;
    const target = await call.attempt(`can't read ${name}`, async () => {
      const path = call.path(name);
      const own = await call.tree.lstat(path);
      const isSymlink = own.type === "symlink";
      return { name, path, isSymlink, status: isSymlink ? await call.tree.stat(path) : own };
    });
    if (!target) return undefined;
    if (!(target.status.mode & OWNER_READS)) return void call.fail(`can't read ${name}: Permission denied`);
    if (target.status.type !== "file" || target.path.startsWith("/dev/"))
      throw new Fatal(`couldn't edit ${name}: not a regular file`);
    const folder = posix.dirname(target.path);
    if (!this.#writableFolders.has(folder) && !((await call.tree.stat(folder)).mode & OWNER_WRITES))
      throw new Fatal(`couldn't open temporary file ${spareName(name)}: Permission denied`);
    this.#writableFolders.add(folder);
    return target;
  }

  async replace(target: Target, bytes: Buffer): Promise<void> {
    const { tree } = this.#call;
    const { name, path, status, isSymlink } = target;
    const write = (to: string): Promise<void> => orFatal(`couldn't write ${name}`, () => tree.writeFile(to, bytes));
    // Nobody can tell this from a new file, and it is one call.
    const isPlain = !this.#suffix && !isSymlink && status.nlink === 1 && status.mode & OWNER_WRITES;
    if (isPlain && !this.#call.parent.run.files.hasOpen) return write(path);
    await this.#renameOver(path, name, async (spare) => {
      await write(spare);
      await tree.chmod(spare, status.mode & 0o7777);
      if (this.#suffix) await this.#backUp(target);
    });
  }

  #backUp({ name, path, isSymlink }: Target): Promise<void> {
    const { tree } = this.#call;
    const backup = this.#suffix.includes("*") ? this.#suffix.split("*").join(name) : name + this.#suffix;
    return this.#renameOver(this.#call.path(backup), name, async (spare) =>
      isSymlink ? tree.symlink(await tree.readlink(path), spare) : tree.link(path, spare),
    );
  }

  /** Has `make` create a file beside `path`, and then gives it that name. */
  async #renameOver(path: string, subject: string, make: (spare: string) => Promise<void>): Promise<void> {
    const { tree } = this.#call;
    const spare = spareName(path);
    try {
      await orFatal(`cannot rename ${subject}`, async () => {
        await make(spare);
        await tree.rename(spare, path);
      });
    } finally {
      // A rename between two names of one file leaves both.
      await unlessPathError(tree.rm(spare, { force: true }));
    }
  }

  async #followed(given: string): Promise<string> {
    const call = this.#call;
    await orFatal(`couldn't readlink ${given}`, () => call.fs.stat(call.path(given)));
    let name = given;
    while ((await call.tree.lstat(call.path(name))).type === "symlink") {
      const target = await call.tree.readlink(call.path(name));
      name = target.startsWith("/") ? target : name.slice(0, name.lastIndexOf("/") + 1) + target;
    }
    return name;
  }
}

function spareName(name: string): string {
  return `${posix.dirname(name).replace(/\/$/, "")}/sed${randomUUID().slice(0, 6)}`;
}

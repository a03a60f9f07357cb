import { posix } from "node:path";
import { isWithin } from "../paths.ts";
import type { Files } from "../provider/contract.ts";
import type { SearchFs } from "../search/index.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { unlessPathError, type WorkspaceLayer } from "../simulated/fs/layer.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { WorkspaceFiles } from "../simulated/fs/workspace-files.ts";
import { withAttachments } from "../vfs/attached.ts";
import type { Attachment } from "../vfs/attachments.ts";
import { throughHostLinks, workspacePath } from "../vfs/host-paths.ts";
import { type S3CachedFs, workspaceOf } from "../workspace/index.ts";

/** A layer with what the file tools need besides. */
function asFiles(layer: WorkspaceLayer): Files {
  return {
    readFileBuffer: (path) => layer.readFileBuffer(path),
    writeFile: (path, content) => layer.writeFile(path, typeof content === "string" ? Buffer.from(content) : content),
    appendFile: (path, content) => layer.appendFile(path, content),
    createExclusive: (path, options) => layer.createExclusive(path, options),
    exists: (path) => layer.exists(path),
    stat: (path) => layer.stat(path),
    lstat: (path) => layer.lstat(path),
    readdir: async (path) => (await layer.readdirWithFileTypes(path)).map(({ name }) => name),
    mkdir: (path, options) => layer.mkdir(path, options),
    rm: (path, options) => layer.rm(path, options),
  };
}

interface Surroundings {
  /** A read-only mount's private `/tmp`, once a command has made it. */
  tmp: Files | undefined;
  /** Whether commands know files by their place in a checkout. */
  takesHostPaths: boolean;
  attachments: Attachment[];
}

/** What the file tools see beside a real provider: all that is stored, and none of just-bash's made-up system files. */
export class ToolFiles {
  /** Without the private `/tmp`, and by the workspace's own paths. */
  readonly layer: WorkspaceLayer;
  readonly #fs: S3CachedFs;
  readonly #stored: Files;
  readonly #surroundings: Surroundings;

  constructor(fs: S3CachedFs, cwd: string, surroundings: Surroundings) {
    this.#fs = fs;
    this.#surroundings = surroundings;
    this.layer = withAttachments(new WorkspaceFiles(fs), surroundings.attachments);
    this.#stored = asFiles(this.layer);
    for (const folder of [cwd, "/tmp"]) this.layer.imply(folder);
  }

  get files(): Files {
    const method =
      <Name extends keyof Files>(name: Name, followsLast = true) =>
      async (given: string, ...rest: unknown[]) => {
        const [files, path] = await this.#route(given, followsLast);
        return Reflect.apply(files[name], files, [path, ...rest]);
      };
    return {
      readFileBuffer: method("readFileBuffer"),
      writeFile: method("writeFile"),
      appendFile: method("appendFile"),
      createExclusive: method("createExclusive", false),
      exists: method("exists"),
      stat: method("stat"),
      lstat: method("lstat", false),
      readdir: method("readdir"),
      mkdir: method("mkdir"),
      rm: method("rm", false),
    };
  }

  get searchFs(): SearchFs {
    const { files } = this;
    const { list, open, scan } = workspaceOf(this.#fs).search;
    const ifStored = async <T>(given: string, call: (path: string) => Promise<T>): Promise<T | undefined> => {
      const [holder, path] = await this.#route(given, true);
      return holder === this.#stored ? call(path) : undefined;
    };
    const ifAlone = <T>(given: string, call: (path: string) => Promise<T>): Promise<T | undefined> =>
      ifStored(given, async (path) => ((await this.layer.isStoredAlone?.(path)) === false ? undefined : call(path)));
    return {
      stat: files.stat,
      readFileBuffer: files.readFileBuffer,
      realpath: async (given) => (await ifStored(given, (path) => this.layer.realpath(path))) ?? given,
      async readdirWithFileTypes(folder) {
        const names = await files.readdir(folder);
        return Promise.all(names.map(async (name) => ({ name, ...(await files.lstat(posix.join(folder, name))) })));
      },
      stored: { list: (folder) => ifAlone(folder, list), open: (path) => ifAlone(path, open), scan },
    };
  }

  async #route(given: string, followsLast: boolean): Promise<[Files, string]> {
    const { tmp, takesHostPaths } = this.#surroundings;
    const path = takesHostPaths ? await this.#fromHost(workspacePath(given), followsLast) : given;
    return tmp && isWithin(path, "/tmp") ? [tmp, path.slice("/tmp".length)] : [this.#stored, path];
  }

  async #fromHost(path: string, followsLast: boolean): Promise<string> {
    if (!followsLast) return posix.join(await this.#fromHost(posix.dirname(path), true), posix.basename(path));
    const stored = this.layer;
    return throughHostLinks(path, async (at) =>
      (await unlessPathError(stored.isSymlink(at))) ? stored.readlink(at) : undefined,
    );
  }
}

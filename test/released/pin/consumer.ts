// A program written against the released types. It is compiled, and never run.
import type { S3Client } from "@aws-sdk/client-s3";
import type { SandboxDriver, SandboxFactory } from "@flue/runtime";
import * as justBash from "just-bash";
import {
  type CallOptions,
  type Change,
  type Commit,
  type ExportOptions,
  FsError,
  type FsErrorCode,
  type GetOptions,
  type HistoryOptions,
  type ImportOptions,
  type ListedObject,
  type ListOptions,
  type ListPage,
  type ManagerConfig,
  type MountConfig,
  type ObjectStore,
  type Place,
  type PutOptions,
  type PutResult,
  type Revision,
  S3CachedFs,
  S3CachedFsManager,
  type Snapshot,
  type Stat,
  type Stats,
  type StoredObject,
  type TransferProgress,
  type TransferResult,
} from "s3-bun-cached-fs";
import {
  AcceleratedFlueSandboxApi,
  type AcceleratedFsSandbox,
  type AcceleratedFsSandboxOptions,
  acceleratedFsSandbox,
  closeAllSandboxes,
} from "s3-bun-cached-fs/flue";
import {
  AcceleratedJustBashFs,
  AcceleratedJustBashShell,
  type ExecOptions,
  type ExecResult,
  type JustBashFsOptions,
  type ShellOptions,
} from "s3-bun-cached-fs/just-bash";

/** `is<T>()(value)` compiles if the value is a `T`, and has not decayed to `any`. */
declare function is<T>(): <V extends T>(value: V, ...notAny: 0 extends 1 & V ? [never] : []) => void;
declare const bytes: Uint8Array;
declare const signal: AbortSignal;
declare const client: S3Client;
declare const chunks: AsyncIterable<Uint8Array>;
const now = new Date();

export const codes: FsErrorCode[] = [
  "ENOENT",
  "EEXIST",
  "ENOTDIR",
  "EISDIR",
  "ENOTEMPTY",
  "ELOOP",
  "EPERM",
  "EINVAL",
  "ENAMETOOLONG",
  "EROFS",
  "EBUSY",
  "ESTALE",
  "EIO",
  "EACCES",
  "ENODEV",
  "ENOTSUP",
  "EBADMSG",
  "EDQUOT",
  "EFBIG",
  "EBADF",
];
is<Error & { code: FsErrorCode; path?: string }>()(new FsError("EIO", "text", { path: "/a", cause: 1 }));
export class Refusal extends FsError {
  override readonly name = "Refusal";
  constructor() {
    super("EACCES", "text");
  }
}

const listed: ListedObject = { key: "a", size: 1, etag: "1", modified: now };
const store: ObjectStore = {
  async get(_key: string, options: GetOptions = {}): Promise<StoredObject | undefined> {
    is<{ start: number; end: number } | undefined>()(options.range);
    return { body: bytes, etag: "1", modified: now, now };
  },
  async put(_key: string, _body: Uint8Array, { ifAbsent, ifMatch }: PutOptions = {}): Promise<PutResult> {
    is<boolean | undefined>()(ifAbsent);
    is<string | undefined>()(ifMatch);
    return ifAbsent ? { stored: false, resent: true } : ifMatch ? { stored: false } : { stored: true, etag: "1" };
  },
  async list(_prefix: string, options: ListOptions = {}): Promise<ListPage> {
    is<string | undefined>()(options.after);
    return { objects: [listed], more: false, now };
  },
  async delete(_keys: string[], options: CallOptions = {}): Promise<void> {
    is<AbortSignal | undefined>()(options.signal);
    options.onProgress?.();
  },
};

const managerConfig: ManagerConfig = { cacheRoot: "cache", cacheBytes: 1 };
const credentials = { accessKeyId: "id", secretAccessKey: "key", sessionToken: "token" };
const revisions: Revision[] = [1, "v1"];
const config: MountConfig = {
  bucket: "b",
  region: "r",
  endpoint: "e",
  forcePathStyle: true,
  credentials,
  prefix: "p",
  mode: "readwrite",
  name: "n",
  cacheBytes: 1,
  storeTimeoutMs: 1,
  leaseMs: 1,
  leaseWaitMs: 1,
  quota: { bytes: 1, files: 1 },
  history: { keepMs: 1, commands: false },
  from: { prefix: "p", snapshot: "v1" },
};
export const configs: MountConfig[] = [
  { directory: "d", mode: "readonly", at: revisions[0], quota: {}, history: {} },
  { store },
  { bucket: "b", client },
  { bucket: "b", credentials: async () => credentials },
];
const manager: S3CachedFsManager = new S3CachedFsManager(managerConfig);
const fs = await new S3CachedFsManager().mount(config);
is<S3CachedFs & AsyncDisposable>()(fs);
is<boolean>()(fs instanceof S3CachedFs);

type Type = "file" | "directory" | "symlink";
is<{ type: Type; size: number; mode: number; mtime: Date; ino: number; nlink: number }>()({} as Stat);
is<{ revision: number; time: Date }>()({} as Commit);
is<{ label: string; exitCode: number }>()({} as Required<Commit>);
is<{ path: string; type: Type; kind: "added" | "modified" | "deleted" }>()({} as Change);
is<{ name: string; revision: number; time: Date }>()({} as Snapshot);
is<{ files: number; bytes: number }>()({} as TransferResult);
is<{ files: number; bytes: number; totalFiles: number; totalBytes: number }>()({} as TransferProgress);
is<{
  files: number;
  bytes: number;
  requests: Record<"get" | "put" | "list" | "delete", number>;
  cache: Record<"bytes" | "hits" | "misses", number>;
}>()({} as Stats);

const historyOptions: HistoryOptions = { limit: 1, before: 2, path: "/" };
const onProgress = (_progress: TransferProgress) => {};
const importOptions: ImportOptions = { to: "/", exclude: ["a"], signal, onProgress };
const exportOptions: ExportOptions = { from: "/", exclude: ["a"], signal, onProgress };
const places: Place[] = [{ directory: "d" }, { bucket: "b" }, { bucket: "b", prefix: "p" }];

is<Uint8Array>()(await fs.readFile("/a"));
is<string>()(await fs.readFile("/a", "utf8"));
is<ReadableStream<Uint8Array>[]>()([fs.readStream("/a"), fs.readStream("/a", { start: 0, end: 1 })]);
is<Stat>()(await fs.stat("/a"));
is<Stat>()(await fs.lstat("/a"));
is<boolean>()(await fs.exists("/a"));
is<string[][]>()([await fs.readdir("/"), await fs.readdir("/", { withFileTypes: false })]);
is<{ name: string; type: Type }[]>()(await fs.readdir("/", { withFileTypes: true }));
is<string[]>()([await fs.readlink("/a"), await fs.realpath("/a")]);
is<number[]>()([await fs.batch(async (_fs: S3CachedFs) => 1, { label: "l" }), await fs.batch(async () => 1)]);
is<number>()(fs.revision);
is<Stats>()(fs.stats());
is<Commit[][]>()([await fs.history(), await fs.history(historyOptions)]);
is<Change[][]>()([await fs.diff(1), await fs.diff("v1", 2), await fs.diff(1, "v1")]);
is<Snapshot[]>()([await fs.snapshot("v1"), ...(await fs.snapshots())]);
is<{ deletedObjects: number; deletedBytes: number }[]>()([await fs.gc(), await fs.gc({ keepMs: 0 })]);
is<{ problems: string[] }>()(await fs.check());
for (const place of places) {
  is<TransferResult[]>()([await fs.importFrom(place), await fs.importFrom(place, importOptions)]);
  is<TransferResult[]>()([await fs.exportTo(place), await fs.exportTo(place, exportOptions)]);
}
is<Promise<unknown>[]>()([
  fs.writeFile("/a", "text"),
  fs.writeFile("/a", bytes, { mode: 0o600, flag: "wx" }),
  fs.writeFile("/a", "", { flag: "w" }),
  fs.appendFile("/a", "text"),
  fs.appendFile("/a", bytes),
  fs.writeStream("/a", chunks),
  fs.mkdir("/a"),
  fs.mkdir("/a", { recursive: true, mode: 0o700 }),
  fs.rm("/a"),
  fs.rm("/a", { recursive: true, force: true }),
  fs.rename("/a", "/b"),
  fs.cp("/a", "/b"),
  fs.cp("/a", "/b", { recursive: true }),
  fs.symlink("a", "/b"),
  fs.link("/a", "/b"),
  fs.chmod("/a", 0o600),
  fs.utimes("/a", now, now),
  fs.refresh(),
  fs.restore(1),
  fs.restore("v1", { path: "/a" }),
  fs.deleteSnapshot("v1"),
  fs.close(),
  manager.destroy(config),
  manager.close(),
]);

const shellOptions: ShellOptions = {
  cwd: "/",
  env: { A: "1" },
  primePathCache: true,
  bashOptions: { python: true },
  Bash: justBash.Bash,
  justBashModule: justBash,
  output: { maxBytes: 1, spillPath: "/tmp" },
};
const execOptions: ExecOptions = { cwd: "/", env: { A: "1" }, stdin: "text", timeoutMs: 1, signal };
const fsOptions: JustBashFsOptions = { primePathCache: true };
const shell = new AcceleratedJustBashShell({ filesystem: fs, ...shellOptions });
is<ExecResult[]>()([await shell.exec("ls"), await shell.exec("ls", execOptions)]);
is<{ stdout: string; stderr: string; exitCode: number }>()({} as ExecResult);
/** Custom commands and test doubles make results of their own. */
export const result: ExecResult = { stdout: "", stderr: "", exitCode: 0 };
is<justBash.IFileSystem[]>()([new AcceleratedJustBashFs(fs), new AcceleratedJustBashFs(fs, fsOptions)]);

const driver = new AcceleratedFlueSandboxApi({ filesystem: fs, ...shellOptions });
is<SandboxDriver>()(driver);
is<ExecResult>()(await driver.exec("ls", { ...execOptions, timeout: 1 }));
is<Record<"isFile" | "isDirectory" | "isSymbolicLink", boolean> & { size: number; mtime: Date }>()(
  await driver.stat("a"),
);
export const sandboxOptions: AcceleratedFsSandboxOptions[] = [
  { mount: config, managerConfig, closeOnClose: true, idleMs: 1 },
  { mount: ({ id, key }) => ({ bucket: "b", name: id, prefix: key }) },
  { mount: async () => config },
  {
    filesystem: fs,
    cwd: "/",
    env: {},
    primePathCache: true,
    bashOptions: {},
    Bash: justBash.Bash,
    justBashModule: justBash,
    output: {},
  },
];
const factory: AcceleratedFsSandbox = acceleratedFsSandbox({ mount: config, ...shellOptions });
is<SandboxFactory>()(factory);
is<S3CachedFs[]>()([await factory.filesystem(), await factory.filesystem("id")]);
is<Promise<unknown>[]>()([factory.destroy(), factory.destroy("id"), factory.close(), closeAllSandboxes()]);

// @ts-expect-error: the declarations were found, and still tell a wrong option from a right one
await manager.mount({ mode: "sideways" });

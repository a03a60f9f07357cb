export { FsError, type FsErrorCode } from "./errors.ts";
export type { CopyOptions } from "./log/fleet/copy-types.ts";
export type { ListedWorkspace } from "./log/fleet/survey.ts";
export type { Tags } from "./log/format/record.ts";
export type {
  CallOptions,
  GetOptions,
  ListedObject,
  ListOptions,
  ListPage,
  ObjectStore,
  PutOptions,
  PutResult,
  StoredObject,
} from "./store/object-store.ts";
export type {
  ExportOptions,
  ImportOptions,
  Place,
  TransferProgress,
  TransferResult,
} from "./transfer/index.ts";
export type { HistoryOptions } from "./workspace/history/commits.ts";
export { S3CachedFsManager } from "./workspace/manager.ts";
export { S3CachedFs } from "./workspace/s3-cached-fs.ts";
export type {
  Change,
  Commit,
  ManagerConfig,
  MergeOptions,
  MergeResult,
  MountConfig,
  Revision,
  Snapshot,
  Stat,
  Stats,
} from "./workspace/types.ts";

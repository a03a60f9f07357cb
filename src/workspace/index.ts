// The layers above import the workspace from here alone, and nothing of the storage under it.

// For a checkout, which writes its own operations.
export { compileExclude } from "../regex/exclude.ts";
export type { BatchLabel as Label } from "../storage/log/batch.ts";
// What users have.
export type { CopyOptions } from "../storage/log/copy/types.ts";
// The internal interface, and the types of what it hands out.
export type { Pruned } from "../storage/log/fleet/prune.ts";
export type { ListedWorkspace } from "../storage/log/fleet/survey.ts";
// The workspace's rules for what it is given, so that a caller can refuse early.
export { FOLDER } from "../storage/log/format/names.ts";
export { DEFAULT_KEEP_MS, type StoredPolicy } from "../storage/log/format/policy.ts";
export type { StoredService, Tags } from "../storage/log/format/record.ts";
export { checkEntries, mostEntries, type Quota } from "../storage/log/writer/apply-plan.ts";
export type { Extent, Operation } from "../storage/namespace/operations.ts";
export type { InodeType } from "../storage/namespace/tree.ts";
export type { StoreConfig } from "../storage/store/store-config.ts";
export { commandLabel, someTags } from "./arguments.ts";
export type { HistoryOptions } from "./history/commits.ts";
export type { FilePatch, FileStat } from "./history/patch/file-patch.ts";
export type { Patch } from "./history/patch/patch.ts";
export { hasTags } from "./history/records.ts";
export type { ChangedPath, Comparison } from "./history/review/comparison.ts";
export type { FileVersion } from "./history/review/file-version.ts";
export type { Preview, Review, Rewrite } from "./history/review/review.ts";
export { checkFilesystem, type OpenCommand, type Workspace, workspaceOf } from "./internal.ts";
export type { Located, Mirror, StoredEntry, Upload, Version } from "./io/mirror.ts";
export { overtaken } from "./io/mirror.ts";
export type { Listing } from "./io/read-ahead.ts";
export type { Contents } from "./io/reading.ts";
export type { SearchAccess, SearchEntry } from "./io/search.ts";
export type { SharedFolder } from "./io/shared-folder.ts";
export { isHandle } from "./mount/backend.ts";
export type { CallContext } from "./mount/call-context.ts";
export type { CheckoutRoot } from "./mount/checkout-root.ts";
export type { CloseHook, CloseHooks } from "./mount/close-hooks.ts";
export { describeFailure } from "./mount/failure-reporter.ts";
export type { Idle } from "./mount/home-index.ts";
export { S3CachedFsManager } from "./mount/manager.ts";
export { checkManagerConfig } from "./mount/manager-resources.ts";
export { checkMountConfig, DEFAULT_SETTINGS } from "./mount/mount-config.ts";
export type { OpenMount } from "./mount/open-mount.ts";
export { S3CachedFs } from "./s3-cached-fs.ts";
export type { Pieces, WalkedEntry } from "./transfer/access.ts";
export { onlyWorkspaces } from "./transfer/failures.ts";
export { Meter } from "./transfer/meter.ts";
export { checkPrefix, DEFAULT_PATH } from "./transfer/options.ts";
export type {
  ExportOptions,
  ImportOptions,
  Place,
  TransferOptions,
  TransferProgress,
  TransferResult,
} from "./transfer/types.ts";
export type {
  Change,
  Commit,
  ManagerConfig,
  MergeOptions,
  MergeResult,
  MountConfig,
  PatchOptions,
  Range,
  Revision,
  Scope,
  Snapshot,
  Stat,
  Stats,
  WatchOptions,
} from "./types.ts";

import type { Tags } from "../log/format/record.ts";
import type { Attributes } from "../telemetry.ts";
import { commandLabel } from "./arguments.ts";
import { backendKey, call } from "./backend.ts";
import { type OpenBatch, openBatch } from "./batch.ts";
import type { Policy } from "./mount-config.ts";
import { S3CachedFs } from "./s3-cached-fs.ts";

export interface OpenCommand extends Pick<OpenBatch, "end"> {
  /** The command's own handle: a batch, whose writes resolve at once. */
  readonly fs: S3CachedFs;
}

/** What running commands needs of a workspace. */
export interface CommandAccess {
  /** The same object for all handles that share files. */
  readonly mount: object;
  policy(): Policy;
  /** Reads the log, unless a live lease shows that nothing can be new. */
  catchUp(): Promise<void>;
  /** Catches up and opens a batch, labelled with the command's text where `history.commands` allows. */
  open(text: string, tags?: Tags): Promise<OpenCommand>;
  /** For a command's span, which has its text where history does. */
  attributes(text: string): Attributes;
}

export function commandAccess(fs: S3CachedFs): CommandAccess {
  const backend = fs[backendKey]();
  const kept = (text: string): string | undefined => (backend.policy().keepCommands ? commandLabel(text) : undefined);
  return {
    mount: backend.mount,
    policy: backend.policy,
    catchUp: () => call(backend, (context) => context.read(() => {}, "latest")),
    async open(text, tags) {
      const batch = await openBatch(backend, { text: kept(text), tags });
      return { fs: new S3CachedFs(batch.backend), end: batch.end };
    },
    attributes: (text) => ({
      "s3cfs.prefix": backend.prefix,
      "s3cfs.readonly": backend.policy().readonly,
      "s3cfs.command.text": kept(text),
    }),
  };
}

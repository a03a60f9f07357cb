import type { Cancellation } from "../provider/cancellation.ts";
import { runSearch, type SearchFs, type SearchRequest, type SearchResult } from "../search/index.ts";
import { type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { HostBridge } from "./fs/host-bridge.ts";
import { isPathError, type Layer, type WorkspaceLayer } from "./fs/layer.ts";
import { ShellFs } from "./fs/shell-fs.ts";

/** Keeps the first failure that is no answer about a path. The search would report it as one file's, and go on. */
class SearchBridge extends HostBridge {
  failure: unknown;

  override async pass<T>(_path: string, call: () => Promise<T>): Promise<T> {
    try {
      return await call();
    } catch (error) {
      if (!isPathError(error)) this.failure ??= error;
      throw error;
    }
  }
}

/** Runs a search command in the server, over the files that the shell sees. A failure of the store rejects. */
export async function searchOnHost(
  request: SearchRequest,
  filesystem: S3CachedFs,
  { workspace, scratch }: { workspace: WorkspaceLayer; scratch: Layer | undefined },
  cancellation: Cancellation,
): Promise<SearchResult> {
  const bridge = new SearchBridge();
  const fs = shellSearchFs(new ShellFs(workspace, bridge, scratch), filesystem);
  const checkStopped = (): void => {
    if (bridge.failure) throw bridge.failure;
    if (cancellation.isStopped) throw new Error("ECANCELED: the command was stopped");
  };
  const result = await runSearch(request, fs, checkStopped);
  if (bridge.failure) throw bridge.failure;
  return result;
}

/** `files` lie on top of `filesystem`. */
export function shellSearchFs(files: ShellFs, filesystem: S3CachedFs): SearchFs {
  const access = workspaceOf(filesystem).search;
  return {
    stat: (path) => files.stat(path),
    realpath: (path) => files.realpath(path),
    readdirWithFileTypes: (path) => files.readdirWithFileTypes(path),
    readFileBuffer: (path) => files.readFileBuffer(path),
    stored: {
      list: async (folder) => ((await files.isStoredAlone(folder)) ? access.list(folder) : undefined),
      open: async (path) => ((await files.isStoredAlone(path)) ? access.open(path) : undefined),
      scan: access.scan,
    },
  };
}

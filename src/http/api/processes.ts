import { KiB } from "../../limits.ts";
import type { LogChunk, WorkspaceProcess } from "../../provider/processes.ts";
import { summaryOf } from "../../shell/processes/summary.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";
import type * as Api from "../api-types.ts";
import type { Query } from "../query.ts";
import { Refusal } from "../responses.ts";
import type { Served } from "../served.ts";

/** In characters. An answer may run over it by one chunk. */
const LOG_LENGTH = 256 * KiB;

/** Newest first. */
export async function processes(served: Served): Promise<Api.Processes> {
  const all = await shellOf(served).listProcesses();
  return { processes: await Promise.all(all.reverse().map(describe)) };
}

/** What a process has printed since `cursor`: the start of that, or with `tail` its end. */
export async function logs(served: Served, query: Query, signal: AbortSignal): Promise<Api.Logs> {
  const [id, wantsTail] = [query.required("process"), query.flag("tail")];
  const found = await shellOf(served).getProcess(id);
  if (!found) throw new Refusal(404, "ENOENT", `there is no process '${id}' on this machine`);
  const process = await describe(found);
  const chunks: LogChunk[] = [];
  let [cursor, length, first, more] = [query.text("cursor"), 0, 0, false];
  for await (const chunk of found.logs({ cursor, signal })) {
    more ||= length >= LOG_LENGTH;
    if (more && !wantsTail) break;
    for (; length >= LOG_LENGTH; first++) length -= chunks[first]?.text.length ?? 0;
    if (2 * first > chunks.length) first -= chunks.splice(0, first).length;
    chunks.push(chunk);
    length += chunk.text.length;
    cursor = chunk.cursor;
  }
  return { process, chunks: chunks.slice(first).map(({ stream, text }) => ({ stream, text })), cursor, more };
}

function shellOf({ shell }: Served): WorkspaceShell {
  if (!shell) throw new Refusal(403, "EPERM", "this access does not include processes");
  return shell;
}

async function describe(process: WorkspaceProcess): Promise<Api.Process> {
  const summary = await summaryOf(process);
  return { ...summary, startedAt: summary.startedAt.toISOString() };
}

import type { ServerContext } from "@modelcontextprotocol/server";
import { logCaught } from "../../debug.ts";
import { tail } from "../../shell/cut-output.ts";

const EVERY_MS = 1000;
const LINE_BYTES = 200;

/**
 * Runs a call, and sends a notification each second if the client asked for progress. They come in silence too, since
 * clients give up on a call that sends none. Each has the last line of the output that `work` has passed on.
 */
export async function withProgress<T>(
  { _meta, signal, notify }: ServerContext["mcpReq"],
  work: (onOutput?: (text: string) => void) => Promise<T>,
): Promise<T> {
  const progressToken = _meta?.progressToken;
  if (progressToken === undefined) return work();
  let progress = 0;
  let recent = "";
  const timer = setInterval(() => {
    if (signal.aborted) return;
    const lines = recent.trimEnd().split(/[\r\n]/);
    const message = lines.at(-1) || "Running";
    const params = { progressToken, progress: ++progress, message };
    notify({ method: "notifications/progress", params }).catch(logCaught);
  }, EVERY_MS);
  try {
    return await work((text) => {
      recent = tail(recent + text, LINE_BYTES);
    });
  } finally {
    clearInterval(timer);
  }
}

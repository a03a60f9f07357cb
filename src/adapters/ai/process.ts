import { logCaught } from "../../debug.ts";
import { checkSurplus } from "../../options.ts";
import type { Stream } from "../../provider/contract.ts";
import type { WorkspaceProcess } from "../../provider/processes.ts";
import { STOP_GRACE_MS } from "../../provider/stop-grace.ts";
import type { SessionProcess, WritableSessionProcess } from "./types.ts";

/** `signal` is the one that it was spawned with. */
export function sessionProcess(process: WorkspaceProcess, signal: AbortSignal | undefined): SessionProcess {
  return {
    id: process.id,
    stdout: output(process, "stdout"),
    stderr: output(process, "stderr"),
    async wait(...surplus: undefined[]) {
      checkSurplus(surplus, "wait()");
      const { exitCode } = await process.wait();
      if (exitCode === 130) signal?.throwIfAborted();
      return { exitCode };
    },
    async kill(...surplus: undefined[]) {
      checkSurplus(surplus, "kill()");
      await process.kill();
      // What became of its writes is for `wait` to tell.
      await process.wait({ signal: AbortSignal.timeout(STOP_GRACE_MS) }).catch(logCaught);
      if ((await process.status()).state === "running") await process.kill("SIGKILL");
    },
  };
}

export function writableProcess(process: WorkspaceProcess, signal: AbortSignal | undefined): WritableSessionProcess {
  const stdin = new WritableStream<Uint8Array>({
    write: (bytes) => process.write(bytes),
    close: () => process.end(),
    abort: () => process.end(),
  });
  return { ...sessionProcess(process, signal), stdin, resize: process.resize };
}

/** Nothing is read until somebody asks, so a stream that is ignored costs nothing. */
function output(process: WorkspaceProcess, wanted: Stream): ReadableStream<Uint8Array> {
  const cancelled = new AbortController();
  const chunks = process.logs({ follow: true, signal: cancelled.signal })[Symbol.asyncIterator]();
  return new ReadableStream(
    {
      async pull(controller) {
        for (let next = await chunks.next(); !next.done; next = await chunks.next()) {
          if (next.value.stream === wanted) return controller.enqueue(Buffer.from(next.value.text));
        }
        controller.close();
      },
      cancel: () => cancelled.abort(),
    },
    { highWaterMark: 0 },
  );
}

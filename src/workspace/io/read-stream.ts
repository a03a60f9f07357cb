import { logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { checkSurplus } from "../../options.ts";
import { checkOptions } from "../arguments.ts";
import type { HandleBackend } from "../mount/backend.ts";
import { openFile } from "./reading.ts";

export interface ByteRange {
  start?: number;
  /** Inclusive. */
  end?: number;
}

/** The file is found at once and its bytes are fetched on demand. Every failure comes through the stream. */
export function readStream(
  backend: HandleBackend,
  path: string,
  range: ByteRange,
  surplus: unknown[],
): ReadableStream<Uint8Array> {
  let leave: (() => void) | undefined;
  const finish = (): void => {
    leave?.();
    leave = undefined;
  };
  const opened = (async () => {
    checkSurplus(surplus, "readStream(path, { start, end })");
    checkOptions("readStream", range);
    const { start = 0, end = Infinity } = range;
    if (start > end) throw new FsError("EINVAL", `the range starts at ${start}, after its end at ${end}`, { path });
    const entered = backend.enter("stream");
    const guard = entered instanceof Promise ? await entered : entered;
    leave = guard.leave;
    return (await guard.context.read((view) => openFile(guard.context, view, path, start, end + 1))).stream();
  })();
  opened.catch(logging(finish));

  return new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const next = await (await opened).next().catch((error) => {
          finish();
          throw error;
        });
        if (!next.done) return controller.enqueue(next.value);
        finish();
        controller.close();
      },
      cancel: () => opened.then((chunks) => chunks.return(undefined)).then(finish, logging(finish)),
    },
    { highWaterMark: 0 },
  );
}

import { logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { checkSurplus } from "../../options.ts";
import { checkOptions } from "../arguments.ts";
import type { HandleBackend } from "../mount/backend.ts";
import type { CallContext } from "../mount/call-context.ts";
import { type Contents, openFile } from "./reading.ts";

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
  const { start = 0, end = Infinity } = range;
  const checkArguments = (): void => {
    checkSurplus(surplus, "readStream(path, { start, end })");
    checkOptions("readStream", range);
    if (start > end) throw new FsError("EINVAL", `the range starts at ${start}, after its end at ${end}`, { path });
  };
  const open = (context: CallContext): Contents | Promise<Contents> =>
    context.read((view) => openFile(context, view, path, start, end + 1));
  return streamContents(backend, open, checkArguments);
}

/** Keeps the mount from going idle until the stream ends. */
export function streamContents(
  backend: HandleBackend,
  open: (context: CallContext) => Contents | Promise<Contents>,
  checkArguments?: () => void,
): ReadableStream<Uint8Array> {
  let leave: (() => void) | undefined;
  const finish = (): void => {
    leave?.();
    leave = undefined;
  };
  const opened = (async () => {
    checkArguments?.();
    const entered = backend.enter("stream");
    const guard = entered instanceof Promise ? await entered : entered;
    leave = guard.leave;
    return (await open(guard.context)).stream();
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

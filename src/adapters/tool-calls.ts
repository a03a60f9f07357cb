import { AsyncLocalStorage } from "node:async_hooks";
import { FsError } from "../errors.ts";
import { systemRuntime } from "../runtime.ts";
import { isPathError } from "../vfs/errors.ts";
import { type S3CachedFs, workspaceOf } from "../workspace/index.ts";

// Machine rule 3: a file tool saves background work first. A save scans the checkout, so one serves the whole tool call.

/** A chain of calls saves again after this long, so that a loop which waits for a file comes to see it. */
const CHAIN_MS = 1000;

interface ToolCall {
  save?: Promise<void>;
  savedAt?: number;
}

const current = new AsyncLocalStorage<ToolCall>();

/** Runs a file tool on one workspace. Never a command, whose custom commands may use tools of their own. */
export function asToolCall<T>(tool: () => Promise<T>): Promise<T> {
  return current.run({}, tool);
}

/** Once in a tool call, and each time outside one. */
export function saveBackground(filesystem: S3CachedFs): Promise<void> {
  const call = current.getStore() ?? {};
  call.save ??= workspaceOf(filesystem)
    .saveBackground()
    .then(
      () => {
        call.savedAt = systemRuntime.now();
      },
      (cause) => {
        // A tool would take this for a fact about its own path.
        if (!isPathError(cause)) throw cause;
        throw new FsError("EIO", `background work could not be saved: ${cause.message}`, { cause });
      },
    );
  return call.save;
}

/** For a framework that does not say where a tool call begins: a file call belongs to one that it follows with no wait. */
export class CallChain {
  #last: ToolCall | undefined;

  async run<T>(fileCall: () => Promise<T>): Promise<T> {
    if (current.getStore()) return fileCall();
    const earlier = this.#last;
    const call = earlier && systemRuntime.now() - (earlier.savedAt ?? -Infinity) < CHAIN_MS ? earlier : {};
    try {
      return await current.run(call, fileCall);
    } finally {
      if (!this.#last) {
        // That runs once the promises have settled, and before any event can bring news of a process.
        process.nextTick(() => {
          this.#last = undefined;
        });
      }
      this.#last = call;
    }
  }
}

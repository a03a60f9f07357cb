import { asFailure, type FsError, hasCode } from "../../errors.ts";
import { baseName } from "../../paths.ts";
import { isSystemPath } from "../../vfs/devices.ts";
import { isPathError } from "../../vfs/errors.ts";
import type { Vfs } from "../../vfs/vfs.ts";
import { CommandStopped } from "../stopped.ts";
import { stripBogusEnoent } from "../workarounds/bogus-enoent.ts";
import { HostBridge } from "./host-bridge.ts";

/** The bridge of one command. It keeps the failures that just-bash would hide, and shuts when the command must stop. */
export class CommandBridge extends HostBridge {
  readonly #onFailure: (failure: FsError, stops: boolean) => void;
  readonly #failedNames = new Set<string>();
  #shut = false;
  #lostTrack = false;

  /** A failure `stops` a script when what it knows of its files may be wrong. */
  constructor(inner: Vfs, onFailure: (failure: FsError, stops: boolean) => void) {
    super(inner);
    this.#onFailure = onFailure;
  }

  shut(): void {
    this.#shut = true;
  }

  override pass<T>(path: string, call: () => Promise<T>): Promise<T> {
    return super.pass(path, async () => {
      if (this.#shut && !isSystemPath(path)) {
        this.#lostTrack = true;
        throw new CommandStopped();
      }
      try {
        return await call();
      } catch (error) {
        throw this.record(error, path);
      }
    });
  }

  record(error: unknown, path: string): unknown {
    if (isPathError(error)) return error;
    if (this.#shut || error instanceof CommandStopped) this.#lostTrack = true;
    else if (hasCode(error, "EROFS", "EDQUOT")) {
      // After a refused write the workspace is as the script knows it, so the script may go on, as under real bash.
      this.#onFailure(error, false);
      this.#failedNames.add(baseName(path));
    } else {
      this.#lostTrack = true;
      this.shut();
      this.#onFailure(asFailure(error), true);
    }
    return error;
  }

  /** The output without what just-bash made of the calls that failed. */
  correct(output: string): string {
    if (this.#lostTrack) return stripBogusEnoent(output);
    return this.#failedNames.size > 0 ? stripBogusEnoent(output, this.#failedNames) : output;
  }
}

import type { IFileSystem } from "just-bash";
import { pathError } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { Execute } from "./internals.ts";
import { REAL_PROGRAMS } from "./notices.ts";
import { withMembers } from "./with-members.ts";

const BUFFER_BYTES = 8 * MiB;

/**
 * Python gets a file through one buffer. A larger file reads as missing, so one that is opened to append to starts out
 * empty, and is written back so. Such a file is left as it is, and the command fails.
 */
export function withLargeFilesKept(name: string, builtin: Execute): Execute {
  return async (args, context) => {
    const tooLarge = new Set<string>();
    const fs: IFileSystem = {
      ...context.fs,
      async readFileBuffer(path) {
        if ((await context.fs.stat(path)).size <= BUFFER_BYTES) return context.fs.readFileBuffer(path);
        tooLarge.add(path);
        throw pathError("EPERM", "open", path);
      },
      async writeFile(path, content, options) {
        if (tooLarge.has(path)) throw pathError("EPERM", "write", path);
        await context.fs.writeFile(path, content, options);
      },
    };
    const result = await builtin(args, withMembers(context, { fs }));
    const refusals = [...tooLarge].map(
      (path) =>
        `${name}: opening a file over 8 MiB is not supported, and '${path}' was left as it is: use the shell's >> or split; ${REAL_PROGRAMS}\n`,
    );
    if (refusals.length === 0) return result;
    return { ...result, stderr: result.stderr + refusals.join(""), exitCode: result.exitCode || 1 };
  };
}

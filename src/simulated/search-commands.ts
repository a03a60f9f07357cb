import type { Command } from "just-bash";
import { logCaught } from "../debug.ts";
import { FsError } from "../errors.ts";
import { readsOnlyStdin, runSearch, type SearchRequest, type SearchResult } from "../search/run-command.ts";
import type { Vfs } from "../vfs/vfs.ts";
import { wrapBuiltin } from "./workarounds/wrap-builtin.ts";

export type SearchOnHost = (request: SearchRequest) => Promise<SearchResult>;

/** What only the interpreter has: its process substitutions, and the files that just-bash makes up. */
const OWN_PATH = /\/dev\/fd\/|^\/(?:proc|bin|usr\/bin)(?:\/|$)/;
const NAMES_STDIN = /^-$|^-.*[f=]-$|\/dev\/stdin$/;

/**
 * Overrides for just-bash's search commands. Files are searched `onHost`, where their blocks are, and pipes right here.
 * `files` are those that the `Bash` was given: the filesystem in a command's context copies every buffer and listing.
 */
export function searchCommands(files: Vfs, onHost?: SearchOnHost): Command[] {
  return (["grep", "egrep", "fgrep", "rg"] as const).map((program) =>
    wrapBuiltin(program, async (args, builtin, { cwd, stdin, limits, executionScope }) => {
      // It runs a command for each file, which only the interpreter can.
      if (program === "rg" && args.some((arg) => /^--pre(=|$)/.test(arg))) return builtin(args);
      const maxOutputBytes = Math.min(limits.maxOutputSize, limits.maxStringLength);
      const request = { program, args: [...args], cwd, stdin: Buffer.from(String(stdin), "latin1"), maxOutputBytes };
      const staysHere = !onHost || [cwd, ...args].some((arg) => OWN_PATH.test(arg)) || readsOnlyStdin(request);
      const searching = staysHere
        ? runSearch(request, files, () => executionScope?.throwIfAborted(program))
        : onHost(args.some((arg) => NAMES_STDIN.test(arg)) ? request : { ...request, stdin: Buffer.of() });
      const result = await searching.catch((error: Error) => {
        // just-bash's own errors stop the script. It would give ours exit code 1, which reads as "no match".
        if (staysHere && !(error instanceof FsError)) throw error;
        logCaught(error);
        return { stdout: "", stderr: `${program}: ${error.message}\n`, exitCode: 2 };
      });
      return { ...result, stdoutKind: "bytes", stdoutEncoding: "binary" };
    }),
  );
}

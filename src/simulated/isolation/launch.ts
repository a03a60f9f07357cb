import { type ChildProcess, spawn } from "node:child_process";
import { dirname } from "node:path";
import { MiB } from "../../limits.ts";
import { ownProgram } from "../../own-program.ts";

/** Room in the heap for the interpreter itself. */
const OWN_BYTES = 48 * MiB;

/** What a runtime needs to start, tell the time and reach the network. The server's credentials stay behind. */
const PASSED_ON =
  /^(?:PATH|HOME|TMPDIR|TE?MP|SYSTEMROOT|TZ|LANG|LC_\w+|(?:DY)?LD_LIBRARY_PATH|SSL_CERT_\w+|(?:HTTPS?|NO)_PROXY|NODE_(?:EXTRA_CA_CERTS|USE_\w+|ICU_DATA|COMPILE_CACHE|PRESERVE_SYMLINKS))$/i;

let found: { path: string | undefined } | undefined;

/** Why this server can start no interpreter, if that is so. */
export function obstacleToLaunch(): { reason: string; cure: string } | undefined {
  if (process.permission?.has("child") === false || process.permission?.has("worker") === false) {
    return { reason: "this process may not start others", cure: "allow child processes and workers" };
  }
  // A single executable would start itself again.
  if (interpreterPath() && !process.getBuiltinModule("node:sea")?.isSea()) return undefined;
  return { reason: "the shell's interpreter is not beside this bundle", cure: "keep s3-bun-cached-fs out of it" };
}

function interpreterPath(): string | undefined {
  found ??= { path: ownProgram("s3cfs-interpreter.js", "simulated/isolation/child/main.ts") };
  return found.path;
}

export function launch(memoryBytes: number): ChildProcess {
  const path = interpreterPath() as string;
  // The watchdog keeps the limit. These make the collector work harder near it, so that garbage does not count.
  const heapBytes = Math.min(memoryBytes + OWN_BYTES, 2 ** 40);
  const youngBytes = Math.min(memoryBytes / 32, 32 * MiB);
  const flags = process.versions.bun
    ? ["--no-install"]
    : [`--max-old-space-size=${Math.ceil(heapBytes / MiB)}`, `--max-semi-space-size=${Math.ceil(youngBytes / MiB)}`];
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_ON.test(name))),
    // Ours alone, since only its lines can be told from the last words of an interpreter that dies.
    NODE_DEBUG: isDebugging() ? "s3cfs" : undefined,
    // Yarn's Plug'n'Play finds packages only through its loader.
    NODE_OPTIONS: process.versions.pnp && process.env.NODE_OPTIONS,
    ...(process.versions.bun && { BUN_BE_BUN: "1", BUN_JSC_forceRAMSize: String(Math.ceil(heapBytes)) }),
    ...(process.versions.electron && { ELECTRON_RUN_AS_NODE: "1" }),
  };
  return spawn(process.execPath, ["--expose-gc", ...flags, path, String(process.pid)], {
    // Bun would load the `.env` and `bunfig.toml` of the server's folder.
    cwd: dirname(path),
    env,
    stdio: ["ignore", "ignore", "pipe", "pipe", "pipe", "pipe"],
    windowsHide: true,
  });
}

/** Bun has no `debug.enabled`. */
function isDebugging(): boolean {
  const sections = process.env.NODE_DEBUG?.split(",").filter((section) => /^[\w*]+$/.test(section)) ?? [];
  return sections.some((section) => new RegExp(`^${section.replaceAll("*", ".*")}$`, "i").test("s3cfs"));
}

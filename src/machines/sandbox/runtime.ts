import { execFile } from "node:child_process";
import { realpathSync, statSync } from "node:fs";
import { basename, delimiter } from "node:path";
import { promisify } from "node:util";
import { logCaught, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { findProgram, SYSTEM_PATH, systemTool } from "../../host/find-program.ts";
import { PROCESS_NAME } from "../../supervisor/protocol/launch.ts";

/** A program of another name has been compiled, and holds the server's own code. */
const BARE_RUNTIME = /^(?:node|nodejs|bun)[-\d.]*(?:\.exe)?$/;
/** What the loader, which then bears the process's name, is to run. */
export const LOADED: string = `${PROCESS_NAME}-0`;

export const NO_RUNTIME = "it has no node or bun to run its supervisor, and the server's own cannot be lent to it";
export const RUNTIME_CURE = "put Node 20 or later, or Bun, on the sandbox's PATH";

const libraries = new Map<string, Record<string, string>>();

/** The server's own, unless it is compiled, or an upgrade has removed it. */
function ownRuntime(): string | undefined {
  const { execPath } = process;
  const isCompiled = !BARE_RUNTIME.test(basename(execPath)) || /^(?:file:\/\/)?\/\$bunfs\//.test(import.meta.url);
  return !isCompiled && quietly(() => statSync(execPath).isFile()) ? execPath : undefined;
}

/** For a supervisor among the host's files. */
export function hostRuntime(): string {
  const path = (process.env.PATH ?? "") + delimiter + SYSTEM_PATH;
  const runtime = ownRuntime() ?? findProgram("node", path) ?? findProgram("bun", path);
  if (runtime) return runtime;
  throw new FsError("ENOTSUP", `the sandbox cannot start: ${NO_RUNTIME}`, { cure: RUNTIME_CURE });
}

/** The files with which the server's runtime runs in any Linux guest, by their names there. None if it cannot be lent. */
export async function lentRuntime(): Promise<Record<string, string>> {
  const runtime = process.platform === "linux" ? ownRuntime() : undefined;
  if (!runtime) return {};
  const needed = libraries.get(runtime) ?? (await librariesOf(runtime));
  if (!needed) return {};
  libraries.set(runtime, needed);
  const files = { ...needed, [PROCESS_NAME in needed ? LOADED : PROCESS_NAME]: runtime };
  return Object.fromEntries(Object.entries(files).map(([name, path]) => [name, realpathSync(path)]));
}

async function librariesOf(runtime: string): Promise<Record<string, string> | undefined> {
  const { LD_LIBRARY_PATH } = process.env;
  const env = { PATH: SYSTEM_PATH, LC_ALL: "C", ...(LD_LIBRARY_PATH && { LD_LIBRARY_PATH }) };
  try {
    const { stdout } = await promisify(execFile)(systemTool("ldd"), [runtime], { env, cwd: "/" });
    const found = [...stdout.matchAll(/^\s*(?:(\S+) => )?(\/.*) \(0x/gm)];
    return Object.fromEntries(
      found.map(([, name = "/", path = ""]) => [name.includes("/") ? PROCESS_NAME : name, path]),
    );
  } catch (error) {
    logCaught(error);
    // A static program needs nothing more.
    return /not a (?:valid )?dynamic/i.test(String((error as { stderr?: string }).stderr)) ? {} : undefined;
  }
}

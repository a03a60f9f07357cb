import { FsError } from "../../errors.ts";
import { GiB } from "../../limits.ts";
import type { ShellOptions } from "../../provider/shell-options.ts";
import { moduleUrls } from "../command-modules.ts";
import { obstacleToLaunch } from "./launch.ts";

export interface Isolation {
  readonly memoryBytes: number;
  readonly modules: string[];
  /** Shells share interpreters only if this is the same. */
  readonly key: string;
}

const decided = new WeakMap<ShellOptions, Isolation | undefined>();
let hasWarned = false;

/** Undefined where just-bash runs inside the server. */
export function isolationOf(options: ShellOptions): Isolation | undefined {
  if (!decided.has(options)) decided.set(options, decide(options));
  return decided.get(options);
}

function decide(options: ShellOptions): Isolation | undefined {
  const { isolation, bashOptions, Bash, justBashModule } = options;
  if (isolation === false) return undefined;
  const obstacle = Bash ? "Bash" : justBashModule ? "justBashModule" : findCode(bashOptions, "bashOptions");
  if (obstacle && isolation) {
    const cure = "give custom commands as commandModules, or leave isolation out";
    throw new FsError("EINVAL", `isolation runs commands in another process, which ${obstacle} cannot reach`, { cure });
  }
  if (obstacle) return undefined;
  const lack = obstacleToLaunch();
  if (lack) {
    const reason = `commands cannot be isolated, since ${lack.reason}`;
    const cure = `${lack.cure}, or set isolation: false`;
    if (isolation) throw new FsError("ENOTSUP", reason, { cure });
    // Such a program has always run its commands in the server.
    if (!hasWarned) process.emitWarning(`s3-bun-cached-fs: ${reason}; ${cure}`, { code: "S3CFS_NO_ISOLATION" });
    hasWarned = true;
    return undefined;
  }
  const memoryBytes = isolation?.memoryBytes ?? GiB;
  const modules = moduleUrls(options.commandModules);
  return { memoryBytes, modules, key: [memoryBytes, ...modules].join("\n") };
}

/** The name of the first value that is more than data: a function, or an object with methods. */
function findCode(value: unknown, name: string, seen = new Set<unknown>()): string | undefined {
  if (typeof value === "function" || typeof value === "symbol") return name;
  if (typeof value !== "object" || value === null || seen.has(value)) return undefined;
  seen.add(value);
  // By its depth, since a test runner may have made it with another realm's `Object`.
  const isPlain = Array.isArray(value) || !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype);
  if (!isPlain) return name;
  return Object.entries(value)
    .map(([key, item]) => findCode(item, `${name}.${key}`, seen))
    .find(Boolean);
}

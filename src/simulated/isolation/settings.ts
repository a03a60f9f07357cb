import { FsError } from "../../errors.ts";
import { GiB } from "../../limits.ts";
import type { ShellOptions } from "../../provider/shell-options.ts";
import { moduleUrls } from "../command-modules.ts";
import { obstacleToLaunch } from "./launch.ts";
import { optionData } from "./option-data.ts";

export interface Isolation {
  readonly memoryBytes: number;
  readonly modules: string[];
  /** Shells share interpreters only if this is the same. */
  readonly key: string;
}

const decided = new WeakMap<ShellOptions, Isolation | undefined>();

/** Undefined where just-bash runs inside the server. */
export function isolationOf(options: ShellOptions): Isolation | undefined {
  if (!decided.has(options)) decided.set(options, decide(options));
  return decided.get(options);
}

function decide(options: ShellOptions): Isolation | undefined {
  const { isolation, bashOptions, Bash, justBashModule } = options;
  if (isolation === false) return undefined;
  const injected = Bash ? "Bash" : justBashModule && "justBashModule";
  if (injected && isolation) {
    const cure = `leave out ${injected}, or isolation`;
    throw new FsError("EINVAL", `isolation runs commands in another process, which ${injected} cannot reach`, { cure });
  }
  if (injected) return undefined;
  const { defenseInDepth } = optionData(bashOptions);
  const lack = obstacleToLaunch();
  if (lack) {
    const cure = `${lack.cure}, or set isolation: false to run commands inside the server`;
    throw new FsError("ENOTSUP", `commands cannot be isolated, since ${lack.reason}`, { cure });
  }
  const memoryBytes = isolation?.memoryBytes ?? GiB;
  const modules = moduleUrls(options.commandModules);
  // It changes an interpreter for good.
  const isHardened = typeof defenseInDepth === "object" && defenseInDepth.processLifetimeIntrinsicHardening === true;
  return { memoryBytes, modules, key: [memoryBytes, isHardened, ...modules].join("\n") };
}

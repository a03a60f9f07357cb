import type { Bash, BashExecResult } from "just-bash";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { BOGUS_ENOENT } from "./bogus-enoent.ts";
import { stopByLimits, withoutStopMessages } from "./stop-by-limits.ts";
import { wrapBuiltin } from "./wrap-builtin.ts";

/** Tries what this folder takes for granted of just-bash, since a change there would otherwise pass in silence. */
export async function checkFit(BashClass: typeof Bash): Promise<void> {
  let fault: string | undefined;
  let cause: unknown;
  try {
    fault = await findFault(BashClass);
  } catch (error) {
    logCaught(error);
    cause = error;
    fault = `a trial script failed with ${error}`;
  }
  if (!fault) return;
  const cure = "install just-bash 3.6.0, or a newer s3-bun-cached-fs";
  throw new FsError("ENOTSUP", `this version of just-bash does not fit: ${fault}`, { cure, cause });
}

async function findFault(BashClass: typeof Bash): Promise<string | undefined> {
  let stopped = false;
  const stop = wrapBuiltin("echo", (args, builtin) => {
    stopped = args[0] === "stop";
    return builtin(args);
  });
  // The first defenses in a process are the only ones that just-bash takes from then on, so those are left to the user.
  const bash = new BashClass({ cwd: "/", commands: ["cat", "echo"], customCommands: [stop], defenseInDepth: false });
  if (!bash.transform || !bash.registerTransformPlugin) return "it has no transform plugins";
  if (!stopByLimits(bash, () => stopped)) return "its limits are not where a stop needs them";

  const writes: string[] = [];
  bash.fs.writeFile = async (_path, data) => void writes.push(String(data));
  bash.fs.readFileBuffer = () => Promise.reject(new Error("EIO: trial"));
  const { stdout, stderr } = await ownExec(bash, "echo x > f; cat f; echo stop; echo late");
  if (stdout !== "stop\n") return "its limits do not stop a script and keep its output";
  if (writes.join() !== ",x\n" && writes.join() !== "x\n") return "a redirection makes other calls than it did";
  const [failedRead = "", ...rest] = withoutStopMessages(stderr).trimEnd().split("\n");
  if (!BOGUS_ENOENT.test(failedRead) && !failedRead.includes("EIO")) return "it words a failed read in a new way";
  return rest.length > 0 ? "it words a stop in a new way" : undefined;
}

/** Passes over the `exec` of a user's subclass, which is meant for the user's scripts. */
function ownExec(bash: Bash, script: string): Promise<BashExecResult> {
  let base: Bash = bash;
  for (let at = bash; at; at = Object.getPrototypeOf(at)) if (Object.hasOwn(at, "exec")) base = at;
  return base.exec.call(bash, script);
}

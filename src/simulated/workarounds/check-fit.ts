import type { Bash, BashExecResult } from "just-bash";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { BOGUS_ENOENT } from "./bogus-enoent.ts";
import { type BashInternals, prepareClass, takeOverScripts } from "./internals.ts";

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
  // The first defenses in a process are the only ones that just-bash takes from then on, so those are left to the user.
  const bash = new BashClass({ cwd: "/", commands: ["cat"], defenseInDepth: false });
  const { commands, state, limits, execInScope, registerBundledCommand } = bash as unknown as Partial<BashInternals>;
  if (!bash.registerTransformPlugin) return "it has no transform plugins";
  if (!(commands instanceof Map && state?.arrays && limits && execInScope && registerBundledCommand))
    return "its private parts have changed";

  bash.fs.readFileBuffer = () => Promise.reject(new Error("EIO: trial"));
  const { stderr } = await ownExec(bash, "cat f");
  if (!BOGUS_ENOENT.test(stderr) && !stderr.includes("EIO")) return "it words a failed read in a new way";
  await prepareClass(bash, (script) => ownExec(bash, script));
  takeOverScripts(bash, async (_context, _script, { ExitError }) => ({
    stdout: "",
    stderr: "",
    exitCode: new ExitError(7).exitCode,
  }));
  return (await ownExec(bash, ":")).exitCode === 7 ? undefined : "its interpreter does not hand scripts over";
}

/** Passes over the `exec` of a user's subclass, which is meant for the user's scripts. */
function ownExec(bash: Bash, script: string): Promise<BashExecResult> {
  let base: Bash = bash;
  for (let at = bash; at; at = Object.getPrototypeOf(at)) if (Object.hasOwn(at, "exec")) base = at;
  return base.exec.call(bash, script);
}

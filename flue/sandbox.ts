import { posix } from "node:path";
import type { Sandbox, SandboxDriver } from "@flue/runtime";
import { workspacePath } from "../src/vfs/host-paths.ts";
import type { AcceleratedFlueSandboxApi } from "./driver.ts";
import { exportsTools, type FlueRuntime } from "./flue-runtime.ts";
import { PROBE, parseSearchCommand } from "./search-command.ts";
import { toolCall } from "./tool-call.ts";
import { search } from "./tools.ts";

/** Every call of the sandbox is made through this. */
export type Admit = <T>(call: () => Promise<T>) => Promise<T>;

export async function buildSandbox(
  flue: FlueRuntime,
  driver: AcceleratedFlueSandboxApi,
  admit: Admit,
): Promise<Sandbox> {
  const admitted: SandboxDriver = {
    readFile: (...args) => admit(() => driver.readFile(...args)),
    readFileBuffer: (...args) => admit(() => driver.readFileBuffer(...args)),
    writeFile: (...args) => admit(() => driver.writeFile(...args)),
    stat: (...args) => admit(() => driver.stat(...args)),
    readdir: (...args) => admit(() => driver.readdir(...args)),
    exists: (...args) => admit(() => driver.exists(...args)),
    mkdir: (...args) => admit(() => driver.mkdir(...args)),
    rm: (...args) => admit(() => driver.rm(...args)),
    exec: (...args) => admit(() => driver.exec(...args)),
  };
  const wrap = flue[Object.hasOwn(flue, "sandboxFromDriver") ? "sandboxFromDriver" : "createSandboxSessionEnv"];
  const wrapped = wrap(admitted, await driver.commandPath("."));
  const root = await driver.commandPath("/");
  const sandbox: Sandbox = {
    ...wrapped,
    // Flue passes an agent's own cwd through this, and tells the model the result.
    resolvePath(given) {
      const path = wrapped.resolvePath(given);
      return root === "/" ? path : posix.join(root, workspacePath(path), ".");
    },
    // Flue would follow any failure with `mkdir -p` and a second try: three waits for a store that is down.
    writeFile: async (path, ...rest) => admitted.writeFile(wrapped.resolvePath(path), ...rest),
    async exists(path) {
      const call = toolCall.getStore();
      if (call?.kind !== "describe") return wrapped.exists(path);
      call.description = driver.describe();
      return true;
    },
  };
  if (exportsTools(flue)) return sandbox;
  return {
    ...sandbox,
    exec(command, options) {
      // The bash tool always passes a signal, and the grep tool's probe never does.
      const isSearch = command === PROBE ? !options?.signal : parseSearchCommand(command);
      return isSearch ? search(sandbox, command, options) : sandbox.exec(command, options);
    },
  };
}

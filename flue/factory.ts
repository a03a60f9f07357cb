import { randomUUID } from "node:crypto";
import type { SandboxFactory, SandboxToolFactory } from "@flue/runtime";
import { FsError } from "../src/errors.ts";
import { aString, check, checkSurplus, pick } from "../src/options.ts";
import { baseCwd } from "../src/shell/options.ts";
import { loadProvider } from "../src/shell/providers.ts";
import { WorkspaceShell } from "../src/shell/shell.ts";
import { unlessPathError } from "../src/vfs/errors.ts";
import { type S3CachedFs, workspaceOf } from "../src/workspace/index.ts";
import { AcceleratedFlueSandboxApi } from "./driver.ts";
import { exportsTools, loadedFlue, loadFlue } from "./flue-runtime.ts";
import { type AcceleratedFsSandboxOptions, checkOptions, FOR_SHELL, mountConfig } from "./options.ts";
import { closeAdopted, Drain, managerFor, registry } from "./registry.ts";
import { type Admit, buildSandbox } from "./sandbox.ts";
import { standardTools } from "./tools.ts";

export type AcceleratedFsSandbox = SandboxFactory & {
  /** The application's way to the agent's files and history. `id` is needed where `mount` is a function. */
  filesystem(id?: string): Promise<S3CachedFs>;
  /** The application's shell on the agent's workspace, in the same sandbox as the agent's own commands. */
  shell(id?: string): Promise<WorkspaceShell>;
  /** Removes the agent's workspace for good. */
  destroy(id?: string): Promise<void>;
  /** Waits for running calls, then closes the mounts that this factory has used. Safe to repeat. */
  close(): Promise<void>;
};

/** A Flue sandbox on a durable workspace. It does no I/O, so it may be called on every render. */
export function acceleratedFsSandbox(
  given: AcceleratedFsSandboxOptions,
  ...surplus: undefined[]
): AcceleratedFsSandbox {
  checkSurplus(surplus, "acceleratedFsSandbox(options)");
  checkOptions(given);
  const options = { ...given };
  const { filesystem: supplied, closeOnClose = !supplied, managerConfig } = options;
  const cwd = baseCwd(options);
  const drain = new Drain();

  const track = <T>(call: () => Promise<T>): Promise<T> => drain.calls.track(() => registry.drain.calls.track(call));

  /** Throws once this factory, or every one, has been closed after now. */
  function untilClosed(): () => void {
    const signals = supplied && !closeOnClose ? [] : [drain.signal, registry.drain.signal];
    return () => {
      for (const signal of signals) signal.throwIfAborted();
    };
  }

  async function open(id: string | undefined, admit?: () => void): Promise<S3CachedFs> {
    if (supplied && closeOnClose) registry.adopted.add(supplied);
    const config = supplied ? undefined : await mountConfig(options, id);
    const filesystem = config
      ? await managerFor(managerConfig).mountFor(drain, config, admit, managerConfig?.onError)
      : (supplied as S3CachedFs);
    // Another server may have had the last turn. A handle that has just been mounted sees to that itself.
    if (supplied) await workspaceOf(filesystem).catchUp();
    await prepare(filesystem, cwd, config?.lease === "lazy");
    return filesystem;
  }

  const createSandbox: SandboxFactory["createSandbox"] = async ({ id }) => {
    // First, so that a missing peer leaves no lease behind.
    const [flue] = await Promise.all([loadFlue(), loadProvider(options)]);
    const filesystem = await open(id);
    // The sandbox is checked where a call comes in, so that a close lets a running one go on to its end.
    const throwIfClosed = untilClosed();
    const admit: Admit = async (call) => {
      throwIfClosed();
      return track(call);
    };
    // Flue asks for a sandbox once for each message.
    const driver = new AcceleratedFlueSandboxApi({ ...pick(options, FOR_SHELL), filesystem }, randomUUID());
    return buildSandbox(flue, driver, admit);
  };

  async function filesystem(id: string | undefined): Promise<S3CachedFs> {
    let throwIfClosed: (() => void) | undefined;
    const handle = await open(id, () => throwIfClosed?.());
    throwIfClosed = untilClosed();
    return handle;
  }

  async function shell(id: string | undefined): Promise<WorkspaceShell> {
    await loadProvider(options);
    return new WorkspaceShell({ ...pick(options, FOR_SHELL), filesystem: await filesystem(id) });
  }

  /** The id is checked even where `mount` has no use for it, or `destroy({ dryRun: true })` would pass. */
  function byAgent<T>(name: string, method: (id: string | undefined) => Promise<T>): (id?: string) => Promise<T> {
    return async (id, ...surplus: undefined[]) => {
      if (id !== undefined) check(aString, id, `the agent's id, which is all that ${name} takes,`);
      checkSurplus(surplus, `${name}(id)`);
      return track(() => method(id));
    };
  }

  return {
    createSandbox: (agent) => track(() => createSandbox(agent)),
    createSessionEnv: (agent) => track(() => createSandbox(agent)),
    // Flue reads it once the sandbox exists. Where it is absent, Flue uses its own tools.
    get tools() {
      const flue = loadedFlue();
      return flue && !exportsTools(flue) ? undefined : tools;
    },
    filesystem: byAgent("filesystem", filesystem),
    shell: byAgent("shell", shell),
    destroy: byAgent("destroy", async (id) => managerFor(managerConfig).destroy(await mountConfig(options, id))),
    async close(...surplus: undefined[]) {
      checkSurplus(surplus, "close()");
      if (!closeOnClose) return drain.calls.drain();
      await drain.close("the sandbox has been closed");
      await (supplied ? closeAdopted(supplied) : managerFor(managerConfig).release(drain));
    },
  };
}

const tools: SandboxToolFactory = (sandbox) => {
  const flue = loadedFlue();
  if (flue && exportsTools(flue)) return standardTools(flue, sandbox);
  throw new FsError("EINVAL", "tools needs Flue 2 or later, and a sandbox from createSandbox");
};

/** Flue never creates its cwd. A lazy mount shows it as an empty folder until it is used. */
async function prepare(filesystem: S3CachedFs, cwd: string, lazy: boolean): Promise<void> {
  if ((await filesystem.exists(cwd)) || lazy || workspaceOf(filesystem).policy.readonly) return;
  // An agent that has put something else in its place must still be able to take the next message.
  await unlessPathError(filesystem.mkdir(cwd, { recursive: true }));
}

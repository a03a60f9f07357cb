import type { CommandProvider, Runner, ShellSetup } from "../provider/contract.ts";
import { attachmentsOf } from "../vfs/attachments.ts";
import type { Vfs } from "../vfs/vfs.ts";
import { toolView } from "../vfs/view.ts";
import { compileExclude, type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { listed, quoted } from "./conflict-tracker.ts";
import type { NativeRunner } from "./runner.ts";
import { checkProvider, optionSchemas } from "./sandbox/options.ts";
import { describeSandbox, keepsPaths, reservedPaths, sandboxProvider } from "./sandbox/registry.ts";
import { type Successor, Takeover } from "./takeover.ts";

/** Runs real programs on a checkout, in a sandbox of the registered `type`. */
export function nativeProvider(type: string): CommandProvider {
  // A malformed glob is refused now, and not at the first command.
  const check = (provider: { type: string }): void => void compileExclude(checkProvider(provider).localPaths ?? []);
  return { options: optionSchemas(sandboxProvider(type)), check, open };
}

function open(shell: ShellSetup): Runner {
  const config = checkProvider(shell.provider);
  const hasOwnPaths = !keepsPaths(config);
  attachmentsOf(shell.options.attach, reservedPaths(config));
  let loading: Promise<NativeRunner> | undefined;
  const load = (): Promise<NativeRunner> => {
    loading ??= import("./runner.ts").then(({ NativeRunner }) => new NativeRunner(shell, config));
    return loading;
  };
  const files = async (fs: S3CachedFs): Promise<Vfs> => {
    const tmp = workspaceOf(fs).policy.readonly ? await (await load()).privateTmp(fs) : undefined;
    return toolView(fs, { cwd: shell.cwd, attachments: shell.attachments, tmp, takesHostPaths: hasOwnPaths });
  };
  const runner: Runner & Successor = {
    filesystem: shell.filesystem,
    takeOver: async (mount, homes) => (await load()).takeOver(mount, homes),
    describe() {
      const hidden = workspaceOf(shell.filesystem).storedAt(reservedPaths(config));
      const note = ` The system's own files hide these stored ones from commands: ${listed(hidden.map(quoted))}.`;
      return describeSandbox(config) + (hidden.length > 0 ? note : "");
    },
    run: async (job) => (await load()).run(job),
    commandPath: hasOwnPaths ? async (path) => (await load()).hostPath(path) : undefined,
    files,
    portUrl: async (port) => (await load()).portUrl(port),
    processes: {
      spawn: async (job) => (await load()).spawn(job),
      get: async (id) => (await load()).get(id),
      list: async () => (await load()).list(),
    },
    async close(options) {
      withdraw?.();
      await (await loading)?.close(options);
    },
  };
  const withdraw = workspaceOf(shell.filesystem).policy.readonly ? undefined : Takeover.offer(runner);
  return runner;
}

import { FsError } from "../src/errors.ts";
import { amount, anything, aString, check, flag, optionsOf, type Schema } from "../src/options.ts";
import type { ShellOptions } from "../src/provider/shell-options.ts";
import { type Provider, providerOption, SHELL_OPTIONS } from "../src/shell/options.ts";
import { chooseProvider } from "../src/shell/providers.ts";
import { attachmentsOf } from "../src/vfs/attachments.ts";
import {
  checkFilesystem,
  checkManagerConfig,
  checkMountConfig,
  DEFAULT_SETTINGS,
  type ManagerConfig,
  type MountConfig,
  type S3CachedFs,
} from "../src/workspace/index.ts";
import { agentKey } from "./agent-key.ts";

const DEFAULT_IDLE_MS = 5 * 60_000;

export interface AcceleratedFsSandboxOptions extends ShellOptions {
  /** The workspace, or a function that gives each agent its own. `key` is `id`, made safe as one segment of a prefix. */
  mount?: MountConfig | ((agent: { id: string; key: string }) => MountConfig | Promise<MountConfig>);
  managerConfig?: ManagerConfig;
  /** What runs the bash tool and `exec`. The other tools stay on the workspace. Default: `S3CFS_PROVIDER`, or just-bash. */
  provider?: Provider;
  /** Instead of `mount`: a workspace that you have mounted yourself. */
  filesystem?: S3CachedFs;
  /** Whether `close()` closes the workspace. Default: true with `mount`, false with `filesystem`. */
  closeOnClose?: boolean;
  /** An unused mount is closed after this, and reopened on demand. Default: 5 minutes. */
  idleMs?: number;
}

/** Those that go on to each shell. */
export const FOR_SHELL: Record<keyof ShellOptions | "provider", Schema> = {
  ...SHELL_OPTIONS,
  provider: providerOption,
};

const OPTIONS = optionsOf({
  ...FOR_SHELL,
  mount: anything,
  filesystem: anything,
  managerConfig: anything,
  closeOnClose: flag,
  idleMs: amount,
});

export function checkOptions(options: AcceleratedFsSandboxOptions): void {
  check<unknown>(OPTIONS, options, "the options of acceleratedFsSandbox");
  const { mount, filesystem, managerConfig } = options;
  if (mount === undefined && filesystem === undefined) {
    throw new FsError("EINVAL", 'the sandbox needs a workspace: pass mount, such as { bucket: "name" }, or filesystem');
  }
  if (mount !== undefined && filesystem !== undefined)
    throw new FsError("EINVAL", "pass mount or filesystem, not both");
  if (mount === undefined) checkFilesystem(filesystem);
  else if (typeof mount !== "function") checkMountConfig(mount);
  if (managerConfig !== undefined) checkManagerConfig(managerConfig);
  if (filesystem !== undefined && managerConfig?.onError !== undefined) {
    throw new FsError("EINVAL", "managerConfig.onError would never be called, since filesystem has its own manager", {
      cure: "give onError to the manager that mounted it",
    });
  }
  attachmentsOf(options.attach);
  if (options.provider !== undefined || options.isolation) chooseProvider(options);
}

export async function mountConfig(options: AcceleratedFsSandboxOptions, id: string | undefined): Promise<MountConfig> {
  const config = await givenConfig(options.mount, id);
  return {
    ...config,
    // Another server's turn is a reason to wait, not to fail the message.
    leaseWaitMs: config.leaseWaitMs ?? 2 * (config.leaseMs ?? DEFAULT_SETTINGS.leaseMs),
    idleMs: options.idleMs ?? config.idleMs ?? DEFAULT_IDLE_MS,
  };
}

async function givenConfig(mount: AcceleratedFsSandboxOptions["mount"], id: string | undefined): Promise<MountConfig> {
  if (mount === undefined) {
    throw new FsError("EINVAL", "this sandbox was given a filesystem", {
      cure: "destroy it with the manager that mounted it",
    });
  }
  if (typeof mount !== "function") return mount;
  check(aString, id, "the agent's id");
  const config = await mount({ id, key: agentKey(id) });
  checkMountConfig(config, "the result of the mount function");
  return config;
}

// A sandbox whose checkout lies on this host.

import { createHash } from "node:crypto";
import { join } from "node:path";
import { readRecord, type SandboxRecord } from "../../host/sandbox-record.ts";
import { endSandbox, removeSandboxFolder } from "../../host/stop-processes.ts";
import type { Backing } from "./backing.ts";
import { Layout, supervisorBinds } from "./layout.ts";
import { withoutSecretValues } from "./options.ts";
import { hostRoute } from "./reach.ts";
import { hostProvider } from "./registry.ts";
import type { ProviderConfig, SandboxBind, SandboxPlan, SandboxSpec } from "./types.ts";

export interface SandboxSetup {
  /** From `checkProvider`. */
  config: ProviderConfig;
  root: string;
  /** The sandbox's alone, outside `root`. */
  folder: string;
  /** The supervisor's, outside both. It outlasts the sandbox. */
  state: string;
  /** A server cannot displace one of a later tenure that is still connected. */
  tenure?: number;
  readonly?: boolean;
  binds?: SandboxBind[];
  hidden?: string[];
  /** Stands for `config` when a running sandbox is compared with this setup. */
  variant?: string;
  /** Tells the workspace from any other, on every server. */
  workspace?: string;
}

interface Planned {
  spec: SandboxSpec;
  plan: SandboxPlan;
  layout: Layout;
  shape: string;
}

export function hostBacking(
  { spec, plan }: Planned,
  record: SandboxRecord & { driver: string },
  { tenure, workspace = spec.id }: SandboxSetup,
): Backing {
  const { folder } = spec;
  const { confines } = hostProvider(record.type);
  return {
    id: record.prefix,
    spec,
    plan,
    seeds: { workspace, sandbox: record.seed ?? record.driver },
    route: hostRoute(record, plan.hostEnv ?? {}),
    caller: { role: "drive", version: record.version, session: record.driver, tenure },
    pathOf: (path) => (confines ? path : join(spec.root, `.${path}`, ".")),
    async end(how) {
      if (isDrivenBy(folder, record)) await endSandbox(folder, record, how === "leaving");
    },
    async clear() {
      if (isDrivenBy(folder, record)) await removeSandboxFolder(folder);
    },
  };
}

/** By the host's record, since a machine would be glad to say that it is another's. */
export function isDrivenBy(folder: string, record: SandboxRecord): boolean {
  return (readRecord(folder) ?? record).driver === record.driver;
}

export async function planOf(setup: SandboxSetup): Promise<Planned> {
  const { config, root, folder, state, readonly = false, binds = [], hidden = [], variant } = setup;
  const provider = hostProvider(config.type);
  const own = provider.confines ? await supervisorBinds(root, state, folder) : [];
  const places = { id: hash(folder).slice(0, 32), root, folder, shared: join(folder, "shared") };
  const spec = { ...places, options: config, readonly, binds: [...binds, ...own], hidden };
  const plan = await provider.plan(spec);
  const shape = hash([config.type, variant ?? withoutSecretValues(config), root, state, readonly, binds]);
  return { spec, plan, shape, layout: new Layout(spec, plan, state, provider.confines) };
}

function hash(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex");
}

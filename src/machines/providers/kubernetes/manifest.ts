import { GiB } from "../../../limits.ts";
import { volumesOf } from "../../remote/descriptions.ts";
import type { MachineSpec } from "../../remote/types.ts";
import { ALLOWANCE } from "../../sandbox/limits/options.ts";
import { SCRIPTS } from "../../sandbox/supervisor-program.js";

export const CONTAINER = "sandbox";
export const LABELS = {
  managedBy: "app.kubernetes.io/managed-by",
  /** Its value cannot be told from the pod's name, nor by anybody who cannot read the workspace. */
  proof: "s3-bun-cached-fs/sandbox",
  /** `isolated` or `open`. The shipped NetworkPolicy selects by it. */
  network: "s3-bun-cached-fs/network",
} as const;
export const MANAGER = "s3-bun-cached-fs";

const DEFAULT_MEMORY = 4 * GiB;
const USER = 1000;
/** The folder of each volume that the pod is shown. */
const OWN = "own";

type Json = Record<string, unknown>;

export function podName({ id }: Pick<MachineSpec, "id">): string {
  return `s3cfs-${id}`;
}

/** It passes the restricted Pod Security level, unless `pod` asks for more. */
export function podManifest(spec: MachineSpec): Json {
  const { image = "", limits = {}, network, pod = {} } = spec.options;
  const paths = volumesOf(spec);
  const { memoryBytes = DEFAULT_MEMORY, cpus, diskBytes } = limits;
  const bounds = {
    memory: memoryBytes + ALLOWANCE.memoryBytes,
    cpu: cpus,
    "ephemeral-storage": diskBytes && diskBytes + ALLOWANCE.memoryBytes,
  };
  const finite = Object.entries(bounds).filter(([, amount]) => Number.isFinite(amount));
  const container = {
    name: CONTAINER,
    image: image.trim(),
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    // Without requests, each limit would be reserved in full.
    resources: {
      limits: Object.fromEntries(finite.map(([name, amount]) => [name, `${amount}`])),
      requests: {
        memory: "256Mi",
        cpu: `${Math.min(cpus ?? 1, 0.1)}`,
        ...(Number.isFinite(diskBytes) && { "ephemeral-storage": "256Mi" }),
      },
    },
    volumeMounts: paths.map((mountPath, n) => ({ name: `s3cfs-${n}`, mountPath, subPath: OWN })),
  };
  const defaults = {
    spec: {
      enableServiceLinks: false,
      terminationGracePeriodSeconds: 1,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: USER,
        runAsGroup: USER,
        seccompProfile: { type: "RuntimeDefault" },
      },
      containers: [container],
      volumes: paths.map((_, n) => ({ name: `s3cfs-${n}`, emptyDir: {} })),
    },
  };
  const labels = {
    [LABELS.managedBy]: MANAGER,
    [LABELS.proof]: spec.proof,
    [LABELS.network]: network === "host" ? "open" : "isolated",
  };
  const required = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: podName(spec), labels },
    spec: {
      automountServiceAccountToken: false,
      restartPolicy: "Never",
      containers: [{ name: CONTAINER, command: ["sh", "-c", SCRIPTS.pod], args: null }],
    },
  };
  const given = ["metadata", "spec"].some((key) => key in pod) ? pod : { spec: pod };
  const manifest = merge(merge(defaults, given), required) as { spec: { containers: Json[]; initContainers?: Json[] } };
  const { containers, initContainers = [] } = manifest.spec;
  manifest.spec.initContainers = [folderMaker(containers[0] as Json, paths), ...initContainers];
  return manifest;
}

/** A volume is root's, so that `tar -x` and `cp -a` could not set its mode or time. A folder in it can be the user's. */
function folderMaker({ image, imagePullPolicy, securityContext, resources }: Json, paths: string[]): Json {
  const volumeMounts = paths.map((_, n) => ({ name: `s3cfs-${n}`, mountPath: `/s3cfs/${n}` }));
  const steps = paths.map((path, n) => `mkdir -p -m ${path.endsWith("/tmp") ? 1777 : 755} /s3cfs/${n}/${OWN}`);
  const command = ["sh", "-c", steps.join(" && ")];
  return { name: "folders", image, imagePullPolicy, securityContext, resources, volumeMounts, command };
}

/** As `kubectl patch` does: lists of named things are merged by name, and null removes. A container with no name is ours. */
function merge(base: unknown, patch: unknown, key = ""): unknown {
  if (Array.isArray(base) && Array.isArray(patch) && base.every(isNamed)) {
    const named = patch.map((item) => (key === "containers" ? { name: CONTAINER, ...item } : item));
    const merged = base.map((item) =>
      named.filter(({ name }) => name === item.name).reduce((all, each) => merge(all, each), item),
    );
    return [...merged, ...named.filter(({ name }) => !base.some((item) => item.name === name))];
  }
  if (!isObject(patch)) return patch;
  const result: Json = { ...(isObject(base) && base) };
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) delete result[name];
    else if (value !== undefined) result[name] = merge(result[name], value, name);
  }
  return result;
}

function isObject(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isNamed(value: unknown): value is Json {
  return isObject(value) && "name" in value;
}

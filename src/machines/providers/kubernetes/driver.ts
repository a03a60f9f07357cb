import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { safeText } from "../../../supervisor/protocol/wire-error.ts";
import { childShell } from "../../remote/child-shell.ts";
import type { MachineDriver, MachineSpec, Transport } from "../../remote/types.ts";
import { checkEnforcement, checkPolicies } from "./isolation.ts";
import { Kubectl, KubectlError } from "./kubectl.ts";
import { CONTAINER, LABELS, MANAGER, podManifest, podName } from "./manifest.ts";

interface Pod {
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    labels?: Record<string, string>;
    creationTimestamp: string;
    deletionTimestamp?: string;
  };
  status?: {
    phase?: string;
    message?: string;
    conditions?: { type: string; status: string; message?: string }[];
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
  };
}

interface ContainerStatus {
  name: string;
  state?: Record<string, { reason?: string; message?: string } | undefined>;
}

/** A node may have to be added, and an image pulled. */
const START_MS = 10 * 60_000;
const HOPELESS = [
  "ErrImagePull",
  "ErrImageNeverPull",
  "ImagePullBackOff",
  "InvalidImageName",
  "CreateContainerConfigError",
  "CreateContainerError",
];

/** The namespaces that have been swept lately. */
const swept = new LRUCache<string, true>({ max: 100, ttl: 5 * 60_000 });

export const driver: MachineDriver = {
  async reach(spec) {
    const kubectl = new Kubectl(spec.options);
    const { pod, isNew } =
      spec.starts === "any" ? await provide(kubectl, spec) : { pod: await find(kubectl, spec), isNew: false };
    return pod && isRunning(pod) ? transportOf(kubectl, pod, spec, isNew) : undefined;
  },
  destruction: ({ options, proof }) => ({
    argv: [...new Kubectl(options).command, "delete", "pods", `--selector=${LABELS.proof}=${proof}`, "--wait=false"],
  }),
};

function transportOf(kubectl: Kubectl, pod: Pod, { options }: MachineSpec, isNew: boolean): Transport {
  const isIsolated = options.network !== "host";
  const end = (): Promise<void> => remove(kubectl, pod);
  return {
    shell: () =>
      childShell([...kubectl.command, "exec", "--stdin", `--container=${CONTAINER}`, pod.metadata.name, "--", "sh"]),
    isEphemeral: true,
    proxied: isIsolated,
    async admit(peer) {
      if (!isIsolated) return;
      await Promise.all([checkPolicies(kubectl, pod.metadata.labels ?? {}), checkEnforcement(peer)]).catch(
        async (error) => {
          // Any other may hold work, and ends by itself if no server can use it.
          if (isNew) await end().catch(logCaught);
          throw error;
        },
      );
    },
    halt: end,
    release: end,
    cure: () =>
      "see that the image has `sh` and the tools that busybox has, and that the server's account may use pods/exec",
  };
}

async function find(kubectl: Kubectl, spec: MachineSpec): Promise<Pod | undefined> {
  const pod = await kubectl.json<Pod>(["get", "pod", podName(spec), "--ignore-not-found"]);
  if (!pod || pod.metadata.labels?.[LABELS.proof] === spec.proof) return pod;
  throw new FsError(
    "ENOTSUP",
    `the pod ${podName(spec)} lacks the label that would prove it ours, and was left alone`,
    { cure: "remove it" },
  );
}

/** Resolves to the running pod. One that has ended is replaced. */
async function provide(kubectl: Kubectl, spec: MachineSpec): Promise<{ pod: Pod; isNew: boolean }> {
  const deadline = performance.now() + START_MS;
  sweep(kubectl).catch(logCaught);
  let made: string | undefined;
  for (let pause = 50; ; pause = Math.min(pause * 1.5, 2000)) {
    const pod =
      (await find(kubectl, spec)) ??
      (await create(kubectl, spec).then((created) => {
        made ??= created?.metadata.uid;
        return created;
      }));
    if (pod && isRunning(pod)) return { pod, isNew: pod.metadata.uid === made };
    const { initContainerStatuses = [], containerStatuses = [] } = pod?.status ?? {};
    const trouble = [...initContainerStatuses, ...containerStatuses]
      .flatMap(({ state }) => state?.waiting ?? state?.terminated ?? [])
      .find(({ reason }) => reason !== "Completed");
    const isLate = performance.now() > deadline;
    const hasFailed =
      isLate || HOPELESS.includes(trouble?.reason ?? "") || (pod && hasEnded(pod) && pod.metadata.uid === made);
    if (pod && (hasFailed || hasEnded(pod))) await remove(kubectl, pod);
    if (hasFailed) {
      const unmet = pod?.status?.conditions?.find(({ status, message }) => status === "False" && message)?.message;
      const why = [trouble?.reason, trouble?.message ?? pod?.status?.message ?? unmet].filter(Boolean).join(": ");
      throw new FsError(
        "ENOTSUP",
        `the pod ${podName(spec)} did not start: ${safeText(why) || "the cluster gave no reason"}`,
        {
          cure: "see that the cluster has room, can pull the image, and that the image has `sh`",
        },
      );
    }
    await sleep(pause, undefined, { signal: spec.signal }).catch((error) => {
      throw spec.signal?.reason ?? error;
    });
  }
}

/** Undefined if another server was quicker. */
async function create(kubectl: Kubectl, spec: MachineSpec): Promise<Pod | undefined> {
  const manifest = podManifest(spec);
  // Before it is made, since an image could be pulled for minutes in vain.
  if (spec.options.network !== "host")
    await checkPolicies(kubectl, (manifest.metadata as Pod["metadata"]).labels ?? {});
  return kubectl.json<Pod>(["create", "--filename=-", "--validate=false"], manifest).catch((error) => {
    if (!(error instanceof KubectlError) || error.status !== "AlreadyExists") throw error;
    return logCaught(error);
  });
}

/** Only that very pod, and not a later one of its name. */
async function remove(kubectl: Kubectl, { metadata: { namespace, name, uid } }: Pod): Promise<void> {
  const options = { apiVersion: "v1", kind: "DeleteOptions", preconditions: { uid } };
  await kubectl
    .call(["delete", `--raw=/api/v1/namespaces/${namespace}/pods/${name}`, "--filename=-"], options)
    .catch((error) => {
      if (!(error instanceof KubectlError) || !["NotFound", "Conflict"].includes(error.status ?? "")) throw error;
      logCaught(error);
    });
}

/** Removes the pods that servers have left behind: those that have ended by themselves, and those that never started. */
async function sweep(kubectl: Kubectl): Promise<void> {
  const key = kubectl.command.join(" ");
  if (swept.has(key)) return;
  swept.set(key, true);
  const ours = `--selector=${LABELS.managedBy}=${MANAGER},${LABELS.proof}`;
  const { items = [] } =
    (await kubectl.json<{ items: Pod[] }>(["get", "pods", ours, "--field-selector=status.phase!=Running"])) ?? {};
  const isStuck = ({ metadata }: Pod): boolean => Date.now() - Date.parse(metadata.creationTimestamp) > 3 * START_MS;
  for (const pod of items)
    if (hasEnded(pod) || (pod.status?.phase === "Pending" && isStuck(pod))) await remove(kubectl, pod);
}

function isRunning(pod: Pod): boolean {
  const ours = pod.status?.containerStatuses?.find(({ name }) => name === CONTAINER);
  return pod.status?.phase === "Running" && !pod.metadata.deletionTimestamp && !hasEnded(pod) && !ours?.state?.waiting;
}

/** A container that `pod` has added may outlive ours. */
function hasEnded({ status }: Pod): boolean {
  const ours = status?.containerStatuses?.find(({ name }) => name === CONTAINER);
  return status?.phase === "Succeeded" || status?.phase === "Failed" || ours?.state?.terminated !== undefined;
}

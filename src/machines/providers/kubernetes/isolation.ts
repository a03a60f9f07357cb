import { setTimeout as sleep } from "node:timers/promises";
import { FsError } from "../../../errors.ts";
import type { Peer } from "../../../supervisor/protocol/peer.ts";
import { inTime } from "../../remote/approach.ts";
import type { Kubectl } from "./kubectl.ts";

interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

interface NetworkPolicy {
  metadata: { name: string };
  spec: { podSelector?: Selector; policyTypes?: string[]; ingress?: unknown[]; egress?: unknown[] };
}

/** A network plugin applies a policy a moment after a pod has started. */
const SETTLING = { tries: 10, ms: 500 };
const WAY_OUT = 'or say network: "host", which gives the pod all that the cluster lets it reach';

/** Rejects unless the namespace's policies leave a pod with these labels no way in or out. */
export async function checkPolicies(kubectl: Kubectl, labels: Record<string, string>): Promise<void> {
  const { items = [] } = (await kubectl.json<{ items: NetworkPolicy[] }>(["get", "networkpolicies"])) ?? {};
  const applying = items.filter(({ spec }) => selects(spec.podSelector ?? {}, labels));
  for (const [type, rules] of [
    ["Egress", "egress"],
    ["Ingress", "ingress"],
  ] as const) {
    const ofType = applying.filter(({ spec }) => spec.policyTypes?.includes(type));
    if (ofType.length === 0)
      throw cannotIsolate(
        `no NetworkPolicy denies its ${rules}`,
        "apply deploy/kubernetes/network-policy.yaml to the namespace",
      );
    const opening = ofType.find(({ spec }) => spec[rules]?.length);
    if (opening)
      throw cannotIsolate(
        `the NetworkPolicy ${opening.metadata.name} allows it some ${rules}`,
        "keep that from selecting our pods",
      );
  }
}

/** An API server takes policies whether or not anything enforces them. It is the one address that surely answers. */
export async function checkEnforcement(peer: Peer): Promise<void> {
  const address = { host: "KUBERNETES_SERVICE_HOST", port: "KUBERNETES_SERVICE_PORT" };
  for (let tries = 0; tries < SETTLING.tries; tries++) {
    const isReached = await inTime(peer.call("machine.reaches", address));
    if (isReached === false) return;
    if (isReached !== true)
      throw cannotIsolate("it was given no address of the API server to try", "leave its variables alone");
    await sleep(SETTLING.ms);
  }
  throw cannotIsolate(
    "it can reach the API server in spite of its NetworkPolicy",
    "use a network plugin that enforces policies",
  );
}

function selects({ matchLabels = {}, matchExpressions = [] }: Selector, labels: Record<string, string>): boolean {
  const holds = ({ key, operator, values = [] }: NonNullable<Selector["matchExpressions"]>[number]): boolean => {
    const has = operator.endsWith("In") ? values.includes(labels[key] as string) : key in labels;
    return has === (operator === "In" || operator === "Exists");
  };
  return Object.entries(matchLabels).every(([key, value]) => labels[key] === value) && matchExpressions.every(holds);
}

function cannotIsolate(why: string, cure: string): FsError {
  return new FsError("ENOTSUP", `the pod's network cannot be shown to be closed: ${why}`, {
    cure: `${cure}; ${WAY_OUT}`,
  });
}

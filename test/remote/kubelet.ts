// A stand-in for the scheduler, a kubelet and a network plugin. It runs each pod in a box, and serves `exec`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:https";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocketServer } from "ws";
import { tempDir } from "../support/temp.ts";
import { Box } from "./box.ts";
import { type Cluster, NAMESPACE, PODS, startCluster } from "./cluster.ts";

/** It has this host's /usr. No other can be pulled. */
export const IMAGE = "localhost/host";

/** Without this, the API server would speak SPDY to the kubelet. */
const WEBSOCKETS = "--feature-gates=TranslateStreamCloseWebsocketRequests=false";

export async function startKubernetes() {
  const cluster = await startCluster([WEBSOCKETS]);
  const kubelet = await startKubelet(cluster);
  return {
    ...cluster,
    ...kubelet,
    provider: { type: "kubernetes", image: IMAGE, namespace: NAMESPACE },
    async killMachines() {
      await cluster.api("DELETE", PODS);
      while ((await cluster.pods()).length > 0) await sleep(20);
    },
    leftovers: async () => (await cluster.pods()).map(({ metadata }) => metadata.name),
    stop: () => kubelet.stop().finally(cluster.stop),
  };
}

async function startKubelet({ api, pods, port, certificate }: Cluster) {
  const folder = tempDir();
  /** By name. */
  const boxes = new Map<string, Box>();
  const plugin = { enforcesPolicies: true };
  /** How long output takes to leave a pod. What is on its way ends with the pod. */
  const lag = { ms: 0 };
  const server = createServer(certificate).listen(0, "127.0.0.1");
  await once(server, "listening");
  new WebSocketServer({ server, handleProtocols: () => "v5.channel.k8s.io" }).on("connection", (socket, { url }) => {
    const { pathname, searchParams } = new URL(url, "https://node");
    const box = boxes.get(pathname.split("/")[3]);
    if (box?.isRunning) serveExec(socket, box, searchParams.getAll("command"), lag);
    else socket.close();
  });
  await api("POST", "/api/v1/nodes", {
    metadata: { name: "stand-in" },
    status: {
      addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
      daemonEndpoints: { kubeletEndpoint: { Port: server.address().port } },
    },
  });

  async function reconcile({ metadata, spec, status }) {
    const { name, uid, labels, deletionTimestamp } = metadata;
    const [container] = spec.containers;
    const report = (phase: string, state: object) =>
      api("PATCH", `${PODS}/${name}/status`, {
        status: {
          phase,
          containerStatuses: [
            { name: container.name, image: container.image, imageID: "", ready: false, restartCount: 0, state },
          ],
        },
      });
    const box = new Box(join(folder, uid));
    if (deletionTimestamp) {
      await box.remove();
      await api("DELETE", `${PODS}/${name}`, { gracePeriodSeconds: 0, preconditions: { uid } });
    } else if (!spec.nodeName) {
      await api("POST", `${PODS}/${name}/binding`, { metadata: { name }, target: { name: "stand-in" } });
      if (container.image !== IMAGE)
        return report("Pending", { waiting: { reason: "ErrImagePull", message: "no such image" } });
      const policies = (await api("GET", `/apis/networking.k8s.io/v1/namespaces/${NAMESPACE}/networkpolicies`)).items;
      const denies = ({ spec: { policyTypes, podSelector } }) =>
        policyTypes.includes("Egress") &&
        Object.entries(podSelector.matchLabels ?? {}).every(([key, value]) => labels[key] === value);
      await box.start({
        command: container.command,
        uid: spec.securityContext.runAsUser,
        volumes: container.volumeMounts.map(({ mountPath }) => mountPath),
        flags: plugin.enforcesPolicies && policies.some(denies) ? ["--unshare-net"] : [],
        env: {
          KUBERNETES_SERVICE_HOST: "127.0.0.1",
          KUBERNETES_SERVICE_PORT: `${port}`,
          ...Object.fromEntries((container.env ?? []).map(({ name, value }) => [name, value])),
        },
      });
      boxes.set(name, box);
      await report("Running", { running: {} });
    } else if (status.phase === "Running" && !box.isRunning) {
      await report("Succeeded", { terminated: { exitCode: 0 } });
    }
  }

  let isStopped = false;
  const loop = (async () => {
    for (; !isStopped; await sleep(100)) for (const pod of await pods()) await reconcile(pod);
  })();
  return {
    boxes,
    plugin,
    lag,
    async stop() {
      isStopped = true;
      await loop;
      server.close();
      await Promise.all([...boxes.values()].map((box) => box.remove()));
    },
  };
}

/** The first byte of a message is its stream: 0 to 2 as usual, 3 for the result, and 255 to close one. */
function serveExec(socket, box: Box, command: string[], lag: { ms: number }): void {
  const [program, ...args] = box.enter(command);
  const child = spawn(program, args);
  let sent = Promise.resolve();
  const send = (stream: number) => (bytes) => {
    const isLost = lag.ms > 0 && sleep(lag.ms).then(() => !box.isRunning);
    sent = sent.then(async () => {
      if (!(await isLost)) socket.send(Buffer.concat([Buffer.of(stream), Buffer.from(bytes)]));
    });
  };
  child.stdin.on("error", () => {});
  child.stdout.on("data", send(1));
  child.stderr.on("data", send(2));
  socket.on("message", (bytes: Buffer) =>
    bytes[0] === 0 ? child.stdin.write(bytes.subarray(1)) : bytes[0] === 255 && child.stdin.end(),
  );
  socket.on("error", () => {}).on("close", () => child.stdin.end());
  child.once("close", (code) => {
    send(3)(JSON.stringify({ status: code === 0 ? "Success" : "Failure", message: `it ended with ${code}` }));
    void sent.then(() => socket.close());
  });
}

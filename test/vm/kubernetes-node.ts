// A real kubelet, with containerd and runc, in a VM. It is the one node of a cluster on this host's loopback.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Cluster, PODS } from "../remote/cluster.ts";
import { fromDebian, unpackDebian } from "../support/debian.ts";
import { findProgram } from "../support/minio-server.ts";
import { freePort } from "../support/ports.ts";
import { tempDir } from "../support/temp.ts";
import { bootDebian, type Vm } from "./debian-vm.ts";

/** Busybox and this Node. As in the official image of Node, user 1000 is `node`. */
export const IMAGE = "localhost/node:test";
const NODE = "vm";
/** Where the guest finds the API server, whose certificate names it. */
const API_ADDRESS = "10.0.2.2";

export async function startNode(cluster: Cluster, minutes: number): Promise<Vm> {
  const [folder, port] = [tempDir(), await freePort()];
  const busybox = fromDebian("busybox-static", "busybox");
  writeConfiguration(folder, cluster, port);
  writeImage(join(folder, "pause.tar"), "localhost/pause:test", ["sleep", "1000000"]);
  writeImage(join(folder, "node.tar"), IMAGE, ["node"]);
  const vm = await bootDebian({
    minutes,
    shares: {
      "/opt/cluster": folder,
      "/opt/kubernetes": dirname(realpathSync(findProgram("kubelet", "kubernetes-server") as string)),
      "/usr/lib/cni": join(unpackDebian("containernetworking-plugins"), "usr/lib/cni"),
    },
    // Nothing passes but these two ports.
    nic: [
      "user,model=virtio-net-pci,restrict=on,ipv6=off,host=10.0.2.1",
      `hostfwd=tcp:127.0.0.1:${port}-10.0.2.15:${port}`,
      `guestfwd=tcp:${API_ADDRESS}:${cluster.port}-cmd:${busybox} nc 127.0.0.1 ${cluster.port}`,
    ].join(),
  });
  try {
    await vm.sh("/project/test/vm/guest/start-kubelet.sh");
    await untilReady(cluster, vm);
  } catch (error) {
    await vm.stop();
    throw error;
  }
  const stopScheduler = schedule(cluster);
  return { ...vm, stop: () => stopScheduler().finally(vm.stop) };
}

function writeConfiguration(folder: string, cluster: Cluster, port: number): void {
  const write = (name: string, value: object) => writeFileSync(join(folder, name), JSON.stringify(value));
  const server = `https://${API_ADDRESS}:${cluster.port}`;
  write("kubeconfig.json", {
    apiVersion: "v1",
    kind: "Config",
    "current-context": "test",
    clusters: [{ name: "test", cluster: { server, "certificate-authority-data": btoa(cluster.certificate.cert) } }],
    users: [{ name: "kubelet", user: { token: cluster.adminToken } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "kubelet" } }],
  });
  write("kubelet.json", {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    port,
    // The API server has no certificate to show it.
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: "AlwaysAllow" },
    makeIPTablesUtilChains: false,
    resolvConf: "",
  });
}

/** In the format of `docker save`. It has busybox, and Node if that is its command. */
function writeImage(file: string, name: string, command: string[]): void {
  const busybox = fromDebian("busybox-static", "busybox");
  const [root, archive] = [join(tempDir(), "root"), tempDir()];
  const output = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: "utf8" });
  const copy = (from: string, to: string) => cpSync(realpathSync(from), join(root, to));
  for (const folder of ["bin", "etc"]) mkdirSync(join(root, folder), { recursive: true });
  copy(busybox, "bin/busybox");
  for (const applet of output(busybox, "--list").trim().split("\n"))
    if (applet !== "busybox") symlinkSync("busybox", join(root, "bin", applet));
  if (command[0] === "node") {
    // start-kubelet.sh puts it in.
    writeFileSync(join(root, "bin/node"), "");
    for (const library of output("ldd", process.execPath).match(/\/\S+/g) ?? []) copy(library, library);
  }
  writeFileSync(join(root, "etc/passwd"), "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n");
  output("tar", "--create", "--owner=0", "--group=0", "--mode=a+rX", "-f", join(archive, "layer.tar"), "-C", root, ".");

  const digest = createHash("sha256")
    .update(readFileSync(join(archive, "layer.tar")))
    .digest("hex");
  const config = {
    architecture: "amd64",
    os: "linux",
    config: { Cmd: command, Env: ["PATH=/bin"] },
    rootfs: { type: "layers", diff_ids: [`sha256:${digest}`] },
  };
  writeFileSync(join(archive, "config.json"), JSON.stringify(config));
  const manifest = [{ Config: "config.json", RepoTags: [name], Layers: ["layer.tar"] }];
  writeFileSync(join(archive, "manifest.json"), JSON.stringify(manifest));
  output("tar", "--create", "-f", file, "-C", archive, "manifest.json", "config.json", "layer.tar");
}

async function untilReady({ api }: Cluster, vm: Vm): Promise<void> {
  const path = `/api/v1/nodes/${NODE}`;
  const isReady = ({ type, status }) => type === "Ready" && status === "True";
  for (let tries = 0; !(await api("GET", path)).status.conditions?.some(isReady); tries++) {
    if (tries === 300) throw new Error(`the node is not ready:\n${await vm.sh("journalctl -u kubelet -n 40 -o cat")}`);
    await sleep(1000);
  }
  // A kubelet refuses to report loopback, but leaves its address to a cloud provider.
  await api("PATCH", `${path}/status`, { status: { addresses: [{ type: "InternalIP", address: "127.0.0.1" }] } });
}

/** Binds every pod to the node, until the function that it returns is called. */
function schedule({ api, pods }: Cluster): () => Promise<void> {
  let isStopped = false;
  const loop = (async () => {
    for (; !isStopped; await sleep(250))
      for (const {
        metadata: { name },
        spec,
      } of await pods())
        if (!spec.nodeName)
          await api("POST", `${PODS}/${name}/binding`, { metadata: { name }, target: { name: NODE } });
  })();
  return () => {
    isStopped = true;
    return loop;
  };
}

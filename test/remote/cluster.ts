// A real kube-apiserver and etcd on loopback, with the shipped manifests.

import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { writeFileSync } from "node:fs";
import { request } from "node:https";
import { delimiter, dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { newCertificate } from "../secrets/rig.ts";
import { findProgram, runServer } from "../support/minio-server.ts";
import { freePort } from "../support/ports.ts";
import { tempDir } from "../support/temp.ts";

export const NAMESPACE = "s3cfs-sandboxes";
export const PODS = `/api/v1/namespaces/${NAMESPACE}/pods`;

function installed(program: string, condaPackage: string): string {
  const found = findProgram(program, condaPackage);
  if (!found) throw new Error(`Put \`${program}\` on PATH, or \`micromamba\` to install it.`);
  return found;
}

export async function startCluster(flags: string[] = []) {
  const [apiserver, etcd] = [installed("kube-apiserver", "kubernetes-server"), installed("etcd", "etcd")];
  // That package brings a kubectl of the same version.
  process.env.PATH = dirname(apiserver) + delimiter + process.env.PATH;
  const folder = tempDir();
  const at = (name: string) => join(folder, name);
  const [port, clients, peers] = [await freePort(), await freePort(), await freePort()];
  const certificate = newCertificate("IP:127.0.0.1,IP:10.0.2.2");
  const adminToken = crypto.randomUUID();
  writeFileSync(at("tls.key"), certificate.key);
  writeFileSync(at("tokens.csv"), `${adminToken},admin,1,system:masters\n`);
  writeFileSync(
    at("accounts.key"),
    generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "sec1", format: "pem" }),
  );

  const [clientUrl, peerUrl] = [`http://127.0.0.1:${clients}`, `http://127.0.0.1:${peers}`];
  const stopEtcd = runServer(
    etcd,
    (data) => [
      ...[
        `--data-dir=${data}/etcd`,
        "--unsafe-no-fsync",
        `--listen-client-urls=${clientUrl}`,
        `--advertise-client-urls=${clientUrl}`,
      ],
      ...[
        `--listen-peer-urls=${peerUrl}`,
        `--initial-advertise-peer-urls=${peerUrl}`,
        `--initial-cluster=default=${peerUrl}`,
      ],
    ],
    {},
  );
  const stopServer = runServer(
    apiserver,
    () => [
      ...[
        `--etcd-servers=${clientUrl}`,
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        `--secure-port=${port}`,
      ],
      ...[
        `--tls-cert-file=${certificate.file}`,
        `--tls-private-key-file=${at("tls.key")}`,
        `--token-auth-file=${at("tokens.csv")}`,
      ],
      ...["--authorization-mode=RBAC", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"],
      ...[
        `--service-account-key-file=${at("accounts.key")}`,
        `--service-account-signing-key-file=${at("accounts.key")}`,
      ],
      ...["--service-account-issuer=https://127.0.0.1", "--kubelet-preferred-address-types=InternalIP", ...flags],
    ],
    {},
  );

  /** As the administrator. */
  function api(method: string, path: string, body?: object) {
    const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
    const options = {
      host: "127.0.0.1",
      port,
      method,
      path,
      ca: certificate.cert,
      headers: {
        authorization: `Bearer ${adminToken}`,
        "content-type": type,
        "content-length": body ? Buffer.byteLength(JSON.stringify(body)) : 0,
      },
    };
    return new Promise((resolve, reject) => {
      request(options, (reply) => json(reply).then(resolve, reject))
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
  }

  function kubeconfig(name: string, token: string): string {
    const cluster = { server: `https://127.0.0.1:${port}`, "certificate-authority": certificate.file };
    const contexts = [{ name: "test", context: { cluster: "test", user: name } }];
    writeFileSync(
      at(name),
      JSON.stringify({
        apiVersion: "v1",
        kind: "Config",
        "current-context": "test",
        clusters: [{ name: "test", cluster }],
        users: [{ name, user: { token } }],
        contexts,
      }),
    );
    return at(name);
  }

  const stop = async () => void (await Promise.all([stopServer(), stopEtcd()]));
  for (
    let tries = 0;
    !(await api("GET", "/api/v1/namespaces/default").catch(() => undefined))?.metadata?.name;
    tries++
  ) {
    if (tries === 1000) throw new Error("kube-apiserver did not start");
    await sleep(100);
  }
  process.env.KUBECACHEDIR = at("cache");
  const admin = `--kubeconfig=${kubeconfig("admin", adminToken)}`;
  const kubectl = (...args: string[]) => execFileSync("kubectl", [admin, ...args], { encoding: "utf8" });
  const applyManifests = (...names: string[]) =>
    names.map((name) =>
      kubectl("apply", "--validate=strict", "-f", join(import.meta.dirname, "../../deploy/kubernetes", name)),
    );
  applyManifests("rbac.yaml", "network-policy.yaml");
  // A controller would make it.
  await api("POST", `/api/v1/namespaces/${NAMESPACE}/serviceaccounts`, { metadata: { name: "default" } });
  // The product has the shipped role, and no more.
  process.env.KUBECONFIG = kubeconfig(
    "server",
    kubectl("create", "token", "s3cfs-server", "--namespace=s3cfs", "--duration=24h").trim(),
  );
  return { port, certificate, adminToken, api, applyManifests, stop, pods: async () => (await api("GET", PODS)).items };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

import { execFileSync } from "node:child_process";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { Kubectl } from "../../src/machines/providers/kubernetes/kubectl.ts";
import { text } from "../checkout/rig.ts";
import { gate, printed, write } from "../processes/helpers.ts";
import { canRunBoxes } from "./box.ts";
import { NAMESPACE, PODS } from "./cluster.ts";
import { remoteContract, remoteSite, soon } from "./contract.ts";
import { startKubernetes } from "./kubelet.ts";

const POLICIES = `/apis/networking.k8s.io/v1/namespaces/${NAMESPACE}/networkpolicies`;

describe.runIf(canRunBoxes)("kubernetes", () => {
  let cluster: Awaited<ReturnType<typeof startKubernetes>>;
  beforeAll(async () => {
    cluster = await startKubernetes();
  }, 600_000);
  afterAll(() => cluster?.stop());
  const expectNoPod = () => soon(async () => expect(await cluster.leftovers()).toEqual([]));

  remoteContract(() => cluster);

  it("takes the shipped Deployment, whose pod passes the restricted level", async () => {
    expect(cluster.applyManifests("server.yaml")).toEqual([
      "deployment.apps/s3cfs-server created\nservice/s3cfs-server created\n",
    ]);
    const { spec } = await cluster.api("GET", "/apis/apps/v1/namespaces/s3cfs/deployments/s3cfs-server");
    // The sandboxes' namespace is the one that enforces that level.
    const account = { serviceAccountName: "default", serviceAccount: "default" };
    const pod = { metadata: { name: "server" }, spec: { ...spec.template.spec, ...account } };
    expect(await cluster.api("POST", `${PODS}?dryRun=All`, pod)).toMatchObject({ kind: "Pod" });
  });

  it("makes one pod with no token and no network, merges `pod` into it, and removes it when it is idle", async () => {
    const pod = {
      automountServiceAccountToken: true,
      nodeSelector: { pool: "agents" },
      containers: [{ env: [{ name: "FROM_POD", value: "hush" }] }],
    };
    const here = remoteSite(cluster, { pod, limits: { memoryBytes: 2 ** 30, cpus: 0.5 } });
    const { sh, fs, shell, manager } = await here.next();
    await write(fs, "/data/set", "stored");
    expect(
      await sh(`echo $FROM_POD; cat /data/set; curl -sk https://127.0.0.1:${cluster.port} || echo ' closed'`),
    ).toBe("hush\nstored closed\n");
    const [{ spec }, ...others] = await cluster.pods();
    expect([others, spec.automountServiceAccountToken, spec.nodeSelector]).toEqual([[], false, pod.nodeSelector]);
    expect(spec.volumes.filter(({ emptyDir }) => !emptyDir)).toEqual([]);
    expect(spec.containers).toMatchObject([{ resources: { limits: { cpu: "500m", memory: `${1.5 * 2 ** 30}` } } }]);

    await write(fs, "/later/file", "");
    expect((await shell.exec("true")).stderr).toContain("do not see the stored '/later'");
    await (await shell.spawn("true")).wait();
    expect(() => execFileSync("grep", ["-r", "hush", here.checkoutRoot])).toThrow(
      expect.objectContaining({ status: 1 }),
    );
    await manager.close();
    await expectNoPod();
  });

  it("two live replicas take turns on one pod, and a look by one stops nothing of the other's", async () => {
    const here = remoteSite(cluster, { autosaveMs: 1e9 });
    const [a, b] = [await here.replica({ leaseMs: 1000 }), await here.replica({ leaseMs: 1000 })];
    const counter = await a.shell.spawn(`echo a >by-process; echo ready; ${gate("go")}; echo ended >>by-process`);
    await printed(counter, "ready");
    const command = await a.start("echo '<paused>' >&2; read -r _; echo a >by-command");
    expect((await b.shell.listProcesses()).map(({ id }) => id)).toEqual([counter.id]);
    expect((await command.resume()).exitCode).toBe(0);

    expect(await b.sh("cat by-process by-command; echo b >>by-command")).toBe("a\na\n");
    expect(await a.sh("cat by-command")).toBe("a\nb\n");
    await b.sh("touch go");
    expect((await counter.wait()).exitCode).toBe(0);
    expect([await text(await here.stored(), "by-process"), (await cluster.pods()).length, here.errors]).toEqual([
      "a\nended\n",
      1,
      [],
    ]);
  });

  it("a pod whose server has died ends by itself, and the next start in its namespace removes it", async () => {
    const here = remoteSite(cluster);
    await (await here.server([{ exec: "true" }])).kill();
    const [{ metadata }] = await cluster.pods();
    const box = cluster.boxes.get(metadata.name);
    const [program, ...args] = box.enter([
      "sh",
      "-c",
      "echo $(($(cat $0) - $(date +%s))); echo 1 >$0",
      "/var/lib/s3cfs/keep-until",
    ]);
    // Five minutes, which are not waited for.
    expect(Number(execFileSync(program, args))).toBeLessThanOrEqual(300);
    await soon(async () => expect((await cluster.pods())[0].status.phase).toBe("Succeeded"));
    await remoteSite(cluster).server([{ exec: "true" }]);
    await soon(async () => expect(await cluster.leftovers()).not.toContain(metadata.name));
  });

  it("a close removes a pod whose last answer is slow to leave it", async () => {
    const { sh, manager } = await remoteSite(cluster).next();
    await sh("true");
    // Longer than the pod takes to see that its time has come.
    cluster.lag.ms = 2200;
    await manager.close().finally(() => (cluster.lag.ms = 0));
    expect((await cluster.pods()).filter(({ metadata }) => !metadata.deletionTimestamp).length).toBe(0);
  });

  it("a pod that a close could not remove gives way to the next command's", async () => {
    const here = remoteSite(cluster);
    const first = await here.next();
    await first.sh("echo kept >file");
    const [{ metadata }] = await cluster.pods();
    const refusal = vi.spyOn(Kubectl.prototype, "call").mockRejectedValue(new Error("the API server is down"));
    await expect(first.manager.close().finally(() => refusal.mockRestore())).rejects.toThrow();
    expect(await (await here.next()).sh("cat file")).toBe("kept\n");
    expect((await cluster.pods()).map((pod) => pod.metadata.uid === metadata.uid)).toEqual([false]);
  });

  it("leaves alone a pod of its name that lacks its label", async () => {
    const here = remoteSite(cluster);
    await (await here.server([{ exec: "true" }])).kill();
    const [name] = await cluster.leftovers();
    await cluster.api("PATCH", `${PODS}/${name}`, {
      metadata: { labels: { "s3-bun-cached-fs/sandbox": name.slice(6) } },
    });
    const { shell, manager } = await here.next();
    await expect(shell.exec("true")).rejects.toThrow(/ENOTSUP.*lacks the label/);
    await manager.destroy({ directory: here.directory });
    expect((await cluster.pods()).map(({ metadata }) => metadata.deletionTimestamp)).toEqual([undefined]);
  });

  it("refuses a network that cannot be shown to be closed, and runs nothing", async () => {
    onTestFinished(async () => {
      cluster.plugin.enforcesPolicies = true;
      await cluster.api("DELETE", POLICIES);
      cluster.applyManifests("network-policy.yaml");
    });
    const here = remoteSite(cluster);
    const { shell, fs, manager } = await here.next();
    cluster.plugin.enforcesPolicies = false;
    await expect(shell.exec("touch ran")).rejects.toThrow(/ENOTSUP.*can reach the API server/);
    await expectNoPod();
    await cluster.api("POST", POLICIES, {
      metadata: { name: "dns" },
      spec: { podSelector: {}, policyTypes: ["Egress"], egress: [{ ports: [{ port: 53 }] }] },
    });
    await expect(shell.exec("touch ran")).rejects.toThrow(/ENOTSUP.*NetworkPolicy dns allows it some egress/);
    await cluster.api("DELETE", POLICIES);
    await expect(shell.exec("touch ran")).rejects.toThrow(/ENOTSUP.*network-policy.yaml/);
    expect([await fs.exists("/workspace/ran"), await cluster.leftovers()]).toEqual([false, []]);
    await manager.close();
    const open = await here.next({ provider: { network: "host" } });
    await open.sh(`curl -sk https://127.0.0.1:${cluster.port}`);
  });

  it("a pod that holds work outlasts a failed check of its network", async () => {
    onTestFinished(() => cluster.applyManifests("network-policy.yaml"));
    const here = remoteSite(cluster, { autosaveMs: 1e9 });
    const first = await here.next();
    await printed(await first.shell.spawn(`echo early >unsaved; echo ready; ${gate("go")}`), "ready");
    await first.shell.close({ detach: true });
    await first.manager.close();
    await cluster.api("DELETE", POLICIES);
    const { shell, sh } = await here.replica();
    await expect(shell.exec("true")).rejects.toThrow(/ENOTSUP.*network-policy.yaml/);
    cluster.applyManifests("network-policy.yaml");
    expect(await sh("cat unsaved")).toBe("early\n");
    expect(await (await shell.listProcesses())[0].status()).toEqual({ state: "running" });
  });

  it.each([
    [{ image: "localhost/none" }, /ErrImagePull: no such image/],
    [{ pod: { spec: { hostPID: true } } }, /PodSecurity.*take out of `pod`/],
    [{ namespace: "default" }, /forbidden.*rbac.yaml/],
    [{ context: "none" }, /"none" does not exist.*kubectl get pods/],
  ])("says why a pod cannot be had with %j", async (options, reason) => {
    const { shell } = await remoteSite(cluster, options).next();
    await expect(shell.exec("true")).rejects.toMatchObject({ code: "ENOTSUP", message: expect.stringMatching(reason) });
    await expectNoPod();
  });
});

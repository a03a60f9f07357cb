import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { text } from "../checkout/rig.ts";
import { output, printed, write } from "../processes/helpers.ts";
import { type Cluster, NAMESPACE, PODS, startCluster } from "../remote/cluster.ts";
import { type Kind, remoteSite, soon } from "../remote/contract.ts";
import type { Vm } from "./debian-vm.ts";
import { IMAGE, startNode } from "./kubernetes-node.ts";

const MINUTES = 30;

describe("the provider kubernetes on a real kubelet", { timeout: 10 * 60_000 }, () => {
  let cluster: Cluster;
  let node: Vm;
  beforeAll(async () => {
    cluster = await startCluster();
    node = await startNode(cluster, MINUTES);
  }, MINUTES * 60_000);
  afterAll(async () => {
    await node?.stop();
    await cluster?.stop();
  });

  const kind: Kind = {
    // Nothing on this node enforces a NetworkPolicy.
    provider: { type: "kubernetes", image: IMAGE, namespace: NAMESPACE, network: "host" },
    leftovers: async () => (await cluster.pods()).map(({ metadata }) => metadata.uid),
    async killMachines() {
      await cluster.api("DELETE", PODS);
      await soon(async () => expect(await kind.leftovers()).toEqual([]));
    },
  };
  const expectNoPod = async () => {
    await soon(async () => expect(await kind.leftovers()).toEqual([]));
    expect(await node.sh("ctr --namespace k8s.io tasks list")).not.toContain("RUNNING");
  };

  it("starts a restricted pod, passes files both ways, and removes the pod at the close", async () => {
    const { sh, shell, fs, manager } = await remoteSite(kind).next();
    const folders = ["/workspace", "/tmp", "/home/user"];
    const bytes = randomBytes(300_000);
    for (const folder of folders) await write(fs, `${folder}/in`, folder);
    await fs.writeFile("/workspace/bytes", bytes);

    expect(await sh("pwd; id -u; whoami; echo ~")).toBe("/workspace\n1000\nnode\n/home/user\n");
    const { metadata } = await cluster.api("GET", `/api/v1/namespaces/${NAMESPACE}`);
    expect(metadata.labels["pod-security.kubernetes.io/enforce"]).toBe("restricted");
    expect((await cluster.pods()).map(({ status }) => status.containerStatuses)).toMatchObject([
      [{ containerID: expect.stringMatching(/^containerd:/), ready: true }],
    ]);
    expect(await sh("grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status")).toBe(
      "CapBnd:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n",
    );
    expect((await shell.exec("touch /etc/new")).stderr).toContain("Read-only file system");
    expect((await shell.exec("ls /var/run/secrets")).stderr).toContain("No such file");
    await sh("mkdir /tmp/from; touch /tmp/from/copied; cp -a /tmp/from/. .; chmod 755 . ~");
    expect(await sh("stat -c '%u %a' . /tmp ~")).toBe("1000 755\n1000 1777\n1000 755\n");
    expect(await sh("cat /proc/mounts")).not.toContain("serviceaccount");

    await sh(
      `cp bytes ~/bytes; for folder in ${folders.join(" ")}; do echo "$(cat $folder/in) seen" >$folder/out; done`,
    );
    for (const folder of folders) expect(await fs.readFile(`${folder}/out`, "utf8")).toBe(`${folder} seen\n`);
    expect(bytes.equals(await fs.readFile("/home/user/bytes"))).toBe(true);
    for (const folder of folders) await write(fs, `${folder}/out`, "again ");
    expect(await sh("cat out /tmp/out ~/out")).toBe("again again again ");

    expect(await node.sh("ctr --namespace k8s.io tasks list")).toContain("RUNNING");
    await manager.close();
    await expectNoPod();
  });

  it("a server with another checkoutRoot adopts the process of one that was killed", async () => {
    const here = remoteSite(kind, { autosaveMs: 1e9 });
    const server = await here.server([
      { exec: "echo first >file" },
      { spawn: "echo early >unsaved; echo building; until [ -e go ]; do sleep 1; done; cat file >built" },
    ]);
    await server.kill();
    const pods = await kind.leftovers();

    const { shell, fs, sh, manager } = await here.replica();
    const [build, ...others] = await shell.listProcesses();
    expect([[build.id], others]).toEqual([server.ids, []]);
    await printed(build, "building");
    await sh("touch go");
    expect(await build.wait()).toMatchObject({ exitCode: 0 });
    expect([await text(fs, "built"), await text(fs, "unsaved"), (await output(build)).stdout]).toEqual([
      "first\n",
      "early\n",
      "building\n",
    ]);
    expect([pods.length, await kind.leftovers(), here.errors]).toEqual([1, pods, []]);
    await manager.close();
    await expectNoPod();
  });

  it("a pod whose server has died ends by itself", async () => {
    await (await remoteSite(kind).server([{ exec: "true" }])).kill();
    const [{ metadata, status }] = await cluster.pods();
    expect(status.phase).toBe("Running");
    // Five minutes, which are not waited for.
    await node.sh(`echo 1 >/var/lib/kubelet/pods/${metadata.uid}/volumes/*/*/own/keep-until`);
    await soon(async () => expect((await cluster.pods())[0].status.phase).toBe("Succeeded"));
  });

  it("says why a pod does not start", async () => {
    const pod = { containers: [{ imagePullPolicy: "Never" }] };
    const { shell } = await remoteSite(kind, { image: "localhost/none:test", pod }).next();
    await expect(shell.exec("true")).rejects.toThrow(/ENOTSUP.*did not start: ErrImageNeverPull/);
    await expectNoPod();
  });
});

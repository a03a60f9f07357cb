import { expect, it, onTestFinished } from "vitest";
import { failed } from "../checkout/rig.ts";
import { remoteSite } from "../remote/contract.ts";
import { startKubernetes } from "../remote/kubelet.ts";
import { startSshd } from "../remote/sshd.ts";
import { enginePid } from "../sandbox/rig.ts";
import { emulatedMicrovm } from "./microvm.ts";

it("a git project goes from bubblewrap to microvm to ssh to kubernetes, each is killed, and no acknowledged command is lost", async () => {
  const [sshd, cluster] = [await startSshd(), await startKubernetes()];
  onTestFinished(async () => void (await Promise.all([sshd.stop(), cluster.stop()])));
  const bubblewrap = {
    provider: { type: "bubblewrap" },
    killMachines: async () => void process.kill(enginePid({ folder: `${here.homes()[0]}/sandbox` }), "SIGKILL"),
  };
  const here = remoteSite({ ...bubblewrap, killMachines: async () => {} });
  const acknowledged: string[] = [];
  const expectWhole = async (sh) =>
    expect(await sh("git fsck --no-progress && git status --short && git log --reverse --format=%s")).toBe(
      acknowledged.join(""),
    );

  for (const { provider, killMachines } of [bubblewrap, emulatedMicrovm(), sshd, cluster]) {
    const { sh, start, manager } = await here.next({ provider });
    if (acknowledged.length === 0) await sh("git init -q -b main");
    else await expectWhole(sh);
    for (const step of [`${provider.type}-1`, `${provider.type}-2`]) {
      await sh(`head -c 300000 /dev/urandom >${step}; echo ${step} >>notes; git add -A; git commit -qm ${step}`);
      acknowledged.push(`${step}\n`);
    }
    const unfinished = await start("git rm -q notes; git commit -qm unfinished; echo '<paused>' >&2; read -r _");
    await killMachines(here.checkoutRoot);
    expect(await unfinished.ended).toMatchObject(failed("EIO"));
    await manager.close();
  }
  const { sh } = await here.replica();
  await expectWhole(sh);
  expect([acknowledged.length, await sh("cat notes")]).toEqual([8, acknowledged.join("")]);
});

import { describe, expect, it } from "vitest";
import { text } from "../checkout/rig.ts";
import { gate } from "../processes/helpers.ts";
import { canRunPodman, installPodman } from "../support/podman.ts";
import { remoteSite } from "./contract.ts";

describe.runIf(canRunPodman)("container, with its checkout in volumes", { timeout: 300_000 }, () => {
  it("binds no folder of the host, is adopted from another host, and goes when it is idle", async () => {
    const { podman, provider, containers, makeImages } = installPodman();
    makeImages();
    const killMachines = async () => void podman("rm", "--all", "--force", "--volumes", "--time=0");
    const here = remoteSite({ provider, killMachines }, { volume: true });
    const server = await here.server([{ exec: "echo first >file" }, { spawn: `${gate("go")}; cat file >built` }]);
    await server.kill();
    expect(podman("inspect", "--format={{range .Mounts}}{{.Type}} {{end}}", containers()[0])).toMatch(/^(volume ?)+$/);

    const { sh, shell, fs, manager } = await here.replica();
    expect(await sh("pwd; touch go")).toBe("/workspace\n");
    await (await shell.getProcess(server.ids[0])).wait();
    expect([await text(fs, "built"), containers().length]).toEqual(["first\n", 1]);
    await manager.close();
    expect([containers(), podman("volume", "ls", "--quiet")]).toEqual([[], ""]);
  });
});

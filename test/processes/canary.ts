import { existsSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { text } from "../checkout/rig.ts";
import { processesNaming, sleeper, until } from "../sandbox/rig.ts";
import { gate, output, printed, site } from "./helpers.ts";

/** Drives a provider through its whole life, and then looks at the host. `leftovers` lists an engine's own. */
export function canary({ type, ...options }: { type: string }, leftovers = async (): Promise<string[]> => []): void {
  const expectNothingLeft = async (here, sleep) => {
    expect(sleep.count()).toBe(0);
    expect(existsSync(here.checkoutRoot) ? here.homes() : []).toEqual([]);
    await expect.poll(() => processesNaming(here.checkoutRoot), { timeout: 30_000 }).toEqual([]);
    expect(await leftovers()).toEqual([]);
  };

  describe("the canary", () => {
    it.each([1, 2, 3])("starts, commits, crashes, adopts and destroys, leaving nothing (%i)", async () => {
      const here = site(type, options);
      const sleep = sleeper();
      const server = await here.server([
        { exec: "echo first >file" },
        { spawn: `echo building; ${gate("go")}; cat file >built` },
        { spawn: `(setsid ${sleep.command} &); echo serving; exec ${sleep.command}` },
      ]);
      await server.kill();

      const { shell, fs, sh, manager } = await here.next();
      const [build, service] = await shell.listProcesses();
      await printed(service, "serving");
      await sh("touch go");
      expect(await build.wait()).toMatchObject({ exitCode: 0 });
      expect([await text(fs, "built"), (await output(build)).stdout]).toEqual(["first\n", "building\n"]);
      expect(await service.status()).toEqual({ state: "running" });
      expect(processesNaming(here.checkoutRoot)).not.toEqual([]);

      await manager.destroy({ directory: here.directory });
      await expectNothingLeft(here, sleep);
      await expect(service.wait()).rejects.toThrow(/EIO/);
    });

    it("leaves nothing when a destroy races a start, at any point of that", async () => {
      const here = site(type, options);
      const sleep = sleeper();
      const inHome = (name: string) => () =>
        existsSync(here.checkoutRoot) && here.homes().some((home) => existsSync(`${home}/${name}`));
      for (const hasReached of [() => true, inHome("root"), inHome("sandbox"), inHome("state"), inHome("journal")]) {
        const { shell, manager } = await here.next();
        const starts = Promise.allSettled([shell.spawn(sleep.command), shell.exec(`${sleep.command} &`)]);
        while (!hasReached()) await new Promise(setImmediate);
        await manager.destroy({ directory: here.directory });
        for (const start of await starts) if (start.status === "rejected") expect(start.reason.name).toBe("FsError");
        await expectNothingLeft(here, sleep);
        await manager.close();
      }
    });

    it("leaves nothing when another server destroys the workspace under a live one", async () => {
      const here = site(type, options);
      const sleep = sleeper();
      const server = await here.server([{ exec: `${sleep.command} &` }, { spawn: sleep.command }]);
      await here.manager().destroy({ directory: here.directory, leaseWaitMs: 30_000 });
      await until(() => processesNaming(here.checkoutRoot).length === 1);
      await server.kill();
      await expectNothingLeft(here, sleep);
    });
  });
}

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { machine, proxied, seeded } from "../faults/rig.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { startChild } from "../support/child.ts";
import { hasMinio } from "../support/minio.ts";
import { tempDir } from "../support/temp.ts";
import { names, text } from "./rig.ts";

const KILLS = Number(process.env.S3CFS_KILLS ?? 3);

/** The step that the store holds, which must be whole. */
async function wholeStep(fs) {
  if (!(await fs.exists("/workspace"))) return 0;
  const step = Number(await text(fs, "step"));
  expect(await names(fs)).toEqual(["big", `dir-${step}`, "link", "step"]);
  for (let file = 1; file <= 8; file++) expect(await text(fs, `dir-${step}/${file}`)).toBe(`${step}\n`);
  expect(await fs.readlink("/workspace/link")).toBe(`dir-${step}/1`);
  expect((await text(fs, "big")).endsWith(`\n${step}\n`)).toBe(true);
  return step;
}

test.skipIf(!hasMinio)(
  "SIGKILL of the server loses no acknowledged write, and leaves no command half done",
  { timeout: 120_000 + KILLS * 30_000 },
  async () => {
    const { proxy, config, direct } = await proxied();
    const random = seeded(process.env.S3CFS_SEED ?? "kills");
    const manager = { cacheRoot: tempDir(), checkoutRoot: tempDir() };
    const acknowledged = { command: 0, call: 0 };
    for (let kill = 1; kill <= KILLS; kill++) {
      if (random() < 0.2) manager.checkoutRoot = tempDir();
      const provider = hasBubblewrap && kill % 5 !== 0 ? "bubblewrap" : "local";
      const child = startChild(join(import.meta.dirname, "server-process.ts"), { mount: config, manager, provider });
      onTestFinished(child.kill);
      // Counted in puts, so that kills fall in the first checkout, in commands and in commits on any machine.
      const moment = Promise.withResolvers();
      let puts = kill === KILLS ? 12 : 1 + Math.ceil(random() * 16);
      proxy.fault = ({ kind }) => void (kind === "put" && --puts <= 0 && moment.resolve(undefined));
      await Promise.race([moment.promise, child.ended]);
      await sleep(random() ** 2 * 150);
      await child.kill();
      expect(await child.ended).toBe("SIGKILL");

      for (const [what, step] of child.lines.slice(1).map((line) => line.split(" "))) acknowledged[what] = Number(step);
      const reader = machine();
      const fs = await reader.mount({ ...direct, mode: "readonly" });
      expect(await wholeStep(fs), `after kill ${kill}`).toBeGreaterThanOrEqual(acknowledged.command);
      const called = acknowledged.call && Number(Buffer.from(await fs.readFile("/called")));
      expect(called).toBeGreaterThanOrEqual(acknowledged.call);
      if (kill === KILLS) expect(await fs.check()).toEqual({ problems: [] });
      await reader.close();
    }
    expect(acknowledged.command).toBeGreaterThan(0);
    console.log(`${KILLS} kills, ${acknowledged.command} commands, none lost or half done`);
  },
);

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { SandboxPolicy } from "../../src/machines/sandbox/policy.ts";
import { systemRuntime } from "../../src/runtime.ts";
import { connectInProcess } from "../../src/supervisor/protocol/in-process.ts";
import { tempDir } from "../support/temp.ts";
import { MIB } from "./rig.ts";

const IDLE = { threads: 0, residentBytes: 0, ownThreads: 7 };

/** A policy around a supervisor that answers as it is told to, with timers that run 100 times as fast. */
async function watched(handlers: object, limits: object = { memoryBytes: 64 * MIB }) {
  const { after } = systemRuntime;
  const timers = vi.spyOn(systemRuntime, "after").mockImplementation((ms, ...rest) => after(ms / 100, ...rest));
  const inside = {
    spec: { options: { limits }, root: tempDir(), binds: [] },
    plan: { limits: () => ({ memoryBytes: { by: "sampling" }, processes: { by: "sampling" } }) },
    peer: connectInProcess({
      "walls.sample": () => IDLE,
      "walls.removed": () => 0,
      "walls.purge": () => 1,
      ...handlers,
    }),
    alive: true,
    kill: () => Object.assign(inside, { alive: false }),
  };
  const policy = new SandboxPolicy(inside as never);
  onTestFinished(() => policy.close());
  await policy.apply(false);
  return { policy, inside, timers, root: inside.spec.root };
}

afterEach(() => void vi.restoreAllMocks());

describe("the watch of the limits", () => {
  it.each([
    ["is silent", () => new Promise(() => {}), "its supervisor did not answer"],
    ["answers nonsense", () => ({ ...IDLE, threads: -1 }), "its supervisor did not answer"],
    ["kills nothing", () => ({ ...IDLE, threads: 1, residentBytes: 99 * MIB }), "its processes could not be killed"],
  ])("ends a sandbox whose supervisor %s", async (_, sample, why) => {
    const { policy, inside } = await watched({ "walls.sample": sample });
    const { leave } = await policy.admit();
    await expect.poll(() => inside.alive, { timeout: 15_000 }).toBe(false);
    expect((await leave()).notices).toContain(`sandbox: it was ended, since ${why}\n`);
  });

  it("asks nothing for a short command, and sets no timer while the sandbox is idle", async () => {
    const sample = vi.fn(() => IDLE);
    const { policy, timers } = await watched({ "walls.sample": sample });
    expect(timers).not.toHaveBeenCalled();
    await (await policy.admit()).leave(0);
    expect(sample).not.toHaveBeenCalled();
    await expect.poll(() => sample.mock.calls.length, { timeout: 15_000 }).toBe(1);
    timers.mockClear();
    await new Promise((resolve) => setTimeout(resolve, 50));
    expect(timers).not.toHaveBeenCalled();
  });

  it("leaves the supervisor's drafts out of the disk, but not what a guest hoards there", async () => {
    const { policy, root } = await watched({}, { diskBytes: MIB });
    mkdirSync(join(root, "run/.drafts"), { recursive: true });
    const failsWith = async (bytes: number) => {
      const { leave } = await policy.admit();
      writeFileSync(join(root, "run/.drafts/f"), Buffer.alloc(bytes, 1));
      return (await leave(0)).failed;
    };
    expect([await failsWith(2 * MIB), await failsWith(4 * MIB)]).toEqual([false, true]);
  });
});

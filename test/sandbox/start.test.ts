import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { probeProvider } from "../../src/machines/sandbox/probe.ts";
import { registerSandboxProvider, sandboxProvider } from "../../src/machines/sandbox/registry.ts";
import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import type { SandboxPlan } from "../../src/machines/sandbox/types.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { expectNothingLeft, newSetup, open } from "./rig.ts";

/** A real provider, with one step of its plan replaced. */
function altered(type: string, change: (plan: SandboxPlan) => Partial<SandboxPlan>): string {
  const real = sandboxProvider(type);
  registerSandboxProvider("altered", {
    ...real,
    async plan(spec) {
      const plan = await real.plan(spec);
      return { ...plan, ...change(plan) };
    },
  });
  return "altered";
}

const fail = (): never => {
  throw new Error("injected");
};
const STEPS: [string, (plan: SandboxPlan) => Partial<SandboxPlan>, RegExp][] = [
  ["planning", fail, /injected/],
  ["preparing", (plan) => ({ prepare: async () => (await plan.prepare?.()) ?? fail() }), /injected/],
  ["finding the engine", () => ({ start: ["/no/such/engine"] }), /ENOTSUP.*\/no\/such\/engine.*(not found|No such)/],
  [
    "the engine's start, with a child left behind",
    () => ({
      start: ["sh", "-c", 'sh -c "sleep 300; :" "$1" & echo no room >&2; exit 1', "sh"],
      cure: () => "make room",
    }),
    /^ENOTSUP: the provider altered cannot start a sandbox: no room; make room$/,
  ],
  ["the first shell", ({ start }) => ({ start: [...start, "--no-such-flag"] }), /ENOTSUP.*no-such-flag/s],
  ["serving", () => ({ serve: fail }), /injected/],
];

describe.runIf(process.platform === "linux").each(["local", ...(hasBubblewrap ? ["bubblewrap"] : [])])("%s", (type) => {
  it.each(STEPS)("leaves nothing when its start fails at %s", async (_, change, message) => {
    const setup = newSetup(altered(type, change));
    await expect(Sandbox.open(setup)).rejects.toThrow(message);
    await expectNothingLeft(setup);
    expect(await (await open({ ...setup, config: { type } })).out("echo started")).toBe("started\n");
  });

  it("runs the provider's kill command at the end, and ends what it serves", async () => {
    const killed = join(tempDir(), "killed");
    const stopServing = vi.fn(async () => {});
    const { sandbox } = await open(
      newSetup(
        altered(type, ({ kill = [] }) => ({
          kill: ["sh", "-c", '"$@"; touch "$0"', killed, ...kill],
          serve: async () => stopServing,
        })),
      ),
    );
    expect([existsSync(killed), stopServing.mock.calls.length]).toEqual([false, 0]);
    await sandbox.stop();
    expect([existsSync(killed), stopServing.mock.calls.length]).toEqual([true, 1]);
  });

  it("shows the engine's own words when it cannot enter", async () => {
    const setup = newSetup(altered(type, () => ({ enter: ["/bin/sh", "-c", "echo no daemon >&2"] })));
    await expect(open(setup)).rejects.toThrow(/EIO.*cannot be reached: no daemon/);
    await expectNothingLeft(setup);
  });

  it("passes the probe", () => probeProvider(type));
});

it.runIf(process.platform === "linux")("a plan is made after the last sandbox's guests have gone", async () => {
  const setup = newSetup("local");
  const last = join(setup.root, "workspace/last");
  const old = (await open(setup)).start("trap 'touch last; exit' TERM; echo ready; sleep 300 & wait");
  old.ended.catch(() => {});
  await old.printed("ready");
  const type = altered("local", ({ env }) => ({ env: { ...env, SEEN: `${existsSync(last)}` } }));
  expect(await (await open({ ...setup, config: { type } })).out("echo $SEEN")).toBe("true\n");
});

// The stranger is inside bubblewrap's own namespace, so nothing of the host is at stake should the guard fail.
it.runIf(hasBubblewrap)("a provider that claims to confine is refused if it shows other processes", async () => {
  // It is older than the supervisor, as the host's processes would be.
  const line = 'sleep 300 & sleep 0.05; exec bash "$@"';
  const withStranger = ({ start }: SandboxPlan) => ({ start: [...start, "-c", line, "bash"] });
  const setup = newSetup(altered("bubblewrap", withStranger));
  await expect(open(setup)).rejects.toThrow(/ENOTSUP.*processes that are not its own/);
  await expectNothingLeft(setup);
});

describe.runIf(process.platform === "linux")("the probe", () => {
  it("is not satisfied by a program on PATH, and gives its words and the cure", async () => {
    const folder = tempDir();
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("PATH", folder);
    await expect(probeProvider("bubblewrap")).rejects.toThrow(/ENOTSUP.*not on PATH; install it/);
    const refusal = "bwrap: setting up uid map: Permission denied";
    writeFileSync(join(folder, "bwrap"), `#!/bin/sh\necho '${refusal}' >&2; exit 1`, { mode: 0o755 });
    await expect(probeProvider("bubblewrap")).rejects.toThrow(
      new RegExp(`ENOTSUP.*${refusal}; .*AppArmor.*apparmor=unconfined`),
    );
  });
});

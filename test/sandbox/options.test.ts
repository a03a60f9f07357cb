import { describe, expect, it } from "vitest";
import { local } from "../../src/machines/providers/local.ts";
import { checkProvider } from "../../src/machines/sandbox/options.ts";
import { describeSandbox, registerSandboxProvider } from "../../src/machines/sandbox/registry.ts";

describe("a provider's options", () => {
  it.each([
    ["bwrap", /EINVAL: there is no sandbox provider 'bwrap'; use bubblewrap or local/],
    [{ type: "bubblewrap", exposes: [] }, /EINVAL.*did you mean expose\?/],
    [{ type: "bubblewrap", expose: "/opt" }, /EINVAL: expose must be an array/],
    [{ type: "bubblewrap", expose: ["tools"] }, /EINVAL: expose.0 must be the absolute path/],
    [{ type: "bubblewrap", expose: ["/opt/.."] }, /EINVAL: expose.0 must be .* other than \//],
    [{ type: "bubblewrap", passEnv: ["TOKEN=hush"] }, /^EINVAL: passEnv.0 must be the name of a variable(?!.*hush)/],
    [{ type: "bubblewrap", network: true }, /EINVAL: network must be "none", "host" or/],
    [{ type: "bubblewrap", network: {} }, /EINVAL: network must be an object with `allow`/],
    [{ type: "bubblewrap", limits: { memoryBytes: "1g" } }, /EINVAL: limits.memoryBytes must be a whole number/],
    [{ type: "local", autosaveMs: 0 }, /EINVAL: autosaveMs must be a number above 0/],
    [{ type: "local", autosaveMs: "1" }, /EINVAL: autosaveMs/],
    [{ type: "bubblewrap", image: "debian" }, /ENOTSUP: the provider bubblewrap does not support `image`/],
    [{ type: "local", network: "none" }, /ENOTSUP: the provider local cannot restrict the network/],
    [{ type: "local", network: { allow: ["example.com"] } }, /ENOTSUP/],
    [{ type: "local", limits: { processes: 10 } }, /ENOTSUP/],
  ])("refuses %j", (provider, message) => {
    expect(() => checkProvider(provider as never)).toThrow(message);
  });

  it("gives one form to options that mean the same", () => {
    const json = (provider: never) => JSON.stringify(checkProvider(provider));
    expect(json({ network: "host", expose: ["/opt/a/", "/opt//a"], type: "local", image: undefined } as never)).toBe(
      json({ type: "local", expose: ["/opt/a"], network: "host" } as never),
    );
    expect(json("local" as never)).toBe(json({ type: "local" } as never));
  });

  it("shapes what a model is told", () => {
    expect(describeSandbox({ type: "bubblewrap" })).toMatch(/no network/);
    const told = describeSandbox({ type: "bubblewrap", network: "host", expose: ["/opt/a"], localPaths: [".venv"] });
    expect(told).toMatch(/\/opt\/a are read-only.*network is reachable.*Not saved.*\.venv/);
    expect(describeSandbox({ type: "local" })).toMatch(/not confined/);
  });
});

describe("registerSandboxProvider", () => {
  it("adds a provider with options of its own, and refuses those that it does not name", () => {
    registerSandboxProvider("mine", { ...local, options: ["flavour"] });
    expect(checkProvider({ type: "mine", flavour: 1 } as never)).toEqual({ type: "mine", flavour: 1 });
    expect(checkProvider({ type: "mine", autosaveMs: Infinity }).autosaveMs).toBe(Infinity);
    expect(() => checkProvider({ type: "mine", expose: [] })).toThrow(/ENOTSUP/);
  });

  it("refuses a built-in name, and what is no provider", () => {
    expect(() => registerSandboxProvider("bubblewrap", local)).toThrow(/EEXIST/);
    expect(() => registerSandboxProvider("just-bash", local)).toThrow(/EEXIST/);
    expect(() => registerSandboxProvider("", local)).toThrow(/EINVAL/);
    expect(() => registerSandboxProvider("half", { ...local, plan: undefined } as never)).toThrow(/EINVAL: plan must/);
  });
});

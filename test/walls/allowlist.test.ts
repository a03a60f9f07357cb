import { describe, expect, it, vi } from "vitest";
import { canonicalHost } from "../../src/host/proxy/targets.ts";
import { Allowlist } from "../../src/machines/sandbox/network/allowlist.ts";
import { checkProvider } from "../../src/machines/sandbox/options.ts";
import { describeSandbox } from "../../src/machines/sandbox/registry.ts";

// Only decisions: no address in this file is ever dialled.

const PUBLIC = "203.0.113.7";
const judge = (allow: string[], host: string, port = 443, found = [PUBLIC]) =>
  new Allowlist(allow).judge(canonicalHost(host) as string, port, async () => found);

describe("an allowlist", () => {
  it.each([
    ["example.com", "example.com", 8443, true],
    ["example.com", "EXAMPLE.com.", 80, true],
    ["example.com", "www.example.com", 443, false],
    ["example.com", "example.com.evil.test", 443, false],
    ["*.example.com", "a.b.example.com", 443, true],
    ["*.example.com", "example.com", 443, false],
    ["*.example.com", "badexample.com", 443, false],
    ["example.com:443", "example.com", 443, true],
    ["example.com:443", "example.com", 22, false],
    ["*.example.com:80", "a.example.com", 443, false],
    [" Example.COM.\r\n", "example.com", 443, true],
    ["https://example.com/", "example.com", 443, true],
    ["https://example.com/", "example.com", 80, false],
    ["bücher.example", "xn--bcher-kva.example", 443, true],
    ["example.com", PUBLIC, 443, false],
    ["10.1.2.3:5432", "10.1.2.3", 5432, true],
    ["127.0.0.1", "2130706433", 80, true],
    ["0:0::1", "[::1]", 80, true],
    ["[::1]:80", "[::1]", 81, false],
    ["127.0.0.1", "[::ffff:127.0.0.1]", 80, false],
  ])("of %j, asked for %s:%i, says %s", async (entry, host, port, allowed) => {
    expect(await judge([entry], host, port)).toHaveProperty(allowed ? "addresses" : "refusal");
  });

  it.each([
    ...["127.0.0.1", "127.8.8.8", "0.0.0.0", "10.0.0.1", "172.31.255.255", "192.168.1.1", "169.254.0.9"],
    ...["100.100.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1", "ff02::1"],
    ...["::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a9fe:9", "2002:a00:1::1"],
  ])("refuses a name that resolves to %s, unless that address is allowed", async (address) => {
    const refused = await judge(["inner.test"], "inner.test", 443, [address]);
    expect(refused).toEqual({ refusal: expect.stringMatching(/^it resolves to a loopback, private or link-local/) });
    expect(await judge(["inner.test", address], "inner.test", 443, [address])).toEqual({
      addresses: [canonicalHost(address)],
    });
  });

  it("keeps the public addresses of a mixed answer, and an allowed address only on its port", async () => {
    const open = [PUBLIC, "172.32.0.1", "2001:db8::1", "64:ff9b::cb00:7107"];
    expect(await judge(["a.test"], "a.test", 443, ["10.0.0.1", "fe80::1%eth0", ...open])).toEqual({ addresses: open });
    expect(await judge(["a.test", "10.0.0.1:80"], "a.test", 443, ["10.0.0.1"])).toHaveProperty("refusal");
  });

  it("looks up no name that it does not list", async () => {
    const resolve = vi.fn(async () => ["10.0.0.1"]);
    expect(await new Allowlist(["10.0.0.1"]).judge("secret.evil.test", 443, resolve)).toHaveProperty("refusal");
    expect(resolve).not.toHaveBeenCalled();
  });

  it.each([
    "*",
    "*example.com",
    "a.*.com",
    "10.0.0.0/8",
    "example.com/path",
    "a.com:0",
    "a.com:70000",
    "a.com,b.com",
    "*.1.2.3.4",
    ".a.com",
    "https://me:hush@a.com",
  ])("refuses the entry %j, by its place", (entry) => {
    const provider = { type: "bubblewrap", network: { allow: ["a.com", entry] } };
    expect(() => checkProvider(provider)).toThrow(/^EINVAL: network.allow.1 must name one host(?!.*hush)/);
  });

  it("is told to the model, with the limits that were asked for", () => {
    const told = describeSandbox({ type: "bubblewrap", network: { allow: ["a.com"] }, limits: { diskBytes: 2 ** 30 } });
    expect(told).toMatch(/Only these hosts are reachable.*: a\.com\. All commands together may have 1 GiB of files\./);
  });
});

import { spawn } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer as createSecureServer } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { proxyHop } from "../../src/host/proxy/proxy-variables.ts";
import { parseAuthority } from "../../src/host/proxy/targets.ts";
import { Authority } from "../../src/machines/sandbox/network/secrets/authority.ts";
import { systemRuntime } from "../../src/runtime.ts";
import { ChannelStream } from "../../src/supervisor/protocol/channel-stream.ts";
import { connectInProcess } from "../../src/supervisor/protocol/in-process.ts";
import { NOBODY } from "../support/other-user.ts";
import { tempDir } from "../support/temp.ts";
import { resolveToLoopback, serve, useVariables } from "../walls/rig.ts";
import { companyProxy, machine, newCertificate, origin, reader, TOKEN, trusted } from "./rig.ts";

const secrets = { TOKEN: { value: TOKEN, hosts: ["localhost"] } };
const DAY_MS = 24 * 60 * 60_000;

beforeEach(() => void resolveToLoopback());

describe("a machine with a network of its own", () => {
  it("reaches other hosts by itself, also while no server runs, and the server refuses them", async () => {
    const { port } = await origin();
    const { run, walls, policy, calls } = await machine({ secrets, network: { allow: ["127.0.0.1"] } });
    const connection = new ChannelStream(connectInProcess(policy.handlers).open("walls.proxy"));
    connection.write(`CONNECT 127.0.0.1:${port} HTTP/1.1\r\n\r\n`);
    expect(await reader(connection)("\r\n")).toMatch(/^HTTP\/1.1 403/);
    connection.destroy();

    walls.onServer(undefined);
    const others = `curl -s --noproxy '' 127.0.0.1:${port}; curl -sp --noproxy '' 127.0.0.1:${port}`;
    expect((await run(`${others}; curl -s localhost:${port}`)).stdout).toMatch(/^okoksandbox: .* no server runs\n$/);
    expect(calls).toEqual(["walls.secrets"]);
  });

  it("goes through the machine's own proxy, and keeps its options and its trust", async () => {
    const [proxy, certificate] = [await companyProxy("me:pass"), newCertificate()];
    const { port } = await origin(certificate);
    const url = `http://me:pass@127.0.0.1:${proxy.port}`;
    const own = {
      CURL_CA_BUNDLE: certificate.file,
      NODE_EXTRA_CA_CERTS: certificate.file,
      NODE_OPTIONS: "--no-warnings",
    };
    useVariables({ http_proxy: url, HTTPS_PROXY: url, ...own });
    const { run, env } = await machine({ secrets });
    useVariables();
    expect((await run(`curl -s https://other.test:${port}; curl -so /dev/null other.test`)).stdout).toBe("ok");
    expect(proxy.asked).toEqual([`CONNECT other.test:${port}`, "GET http://other.test/"]);
    expect(readFileSync(env.NODE_EXTRA_CA_CERTS, "utf8")).toContain(certificate.cert);
    expect(readFileSync(env.SSL_CERT_FILE, "utf8").split("BEGIN").length).toBeGreaterThan(50);
    expect(env.NODE_OPTIONS).toMatch(/^--no-warnings --require /);
  });

  it.runIf(process.getuid?.() === 0)("admits no other user to its proxy", async () => {
    const { port, seen } = await origin();
    const { env } = await machine({ secrets });
    const curl = ["curl", "-s", "-x", env.http_proxy, "--noproxy", "", `localhost:${port}`];
    const as = (uid: number) => text(spawn("setpriv", [`--reuid=${uid}`, ...curl], { cwd: "/" }).stdout);
    expect([await as(NOBODY), await as(0), seen.length]).toEqual(["", "ok", 1]);
  });
});

describe("placeholders and trust", () => {
  it("are the same for the next server, which renews the certificate", async () => {
    const { port, logins } = await origin(trusted());
    const { env, adopt, policy, secureTunnel } = await machine({ secrets });
    const ca = readFileSync(env.NODE_EXTRA_CA_CERTS, "utf8");
    await policy.close();
    expect((await adopt()).env).toEqual(env);
    expect(readFileSync(env.NODE_EXTRA_CA_CERTS, "utf8")).not.toBe(ca);
    const socket = await secureTunnel("localhost", port, { ca });
    socket.write(`GET / HTTP/1.1\r\nHost: localhost:${port}\r\nAuthorization: ${env.TOKEN}\r\n\r\n`);
    await reader(socket)("ok");
    expect(logins()).toEqual([TOKEN]);
  });

  it("follow the workspace and the sandbox", async () => {
    const { port } = await origin(trusted());
    const [first, next, other] = await Promise.all(
      [{}, { sandbox: "next" }, { workspace: "two" }].map((seeds) => machine({ secrets }, seeds)),
    );
    expect(first.env.TOKEN).toMatch(/^\w{40,}$/);
    expect([next.env.TOKEN === first.env.TOKEN, other.env.TOKEN === first.env.TOKEN]).toEqual([true, false]);
    const keyOf = ({ env }) => {
      const last = readFileSync(env.NODE_EXTRA_CA_CERTS, "utf8")
        .split(/(?=-----BEGIN)/)
        .at(-1);
      return new X509Certificate(last).publicKey.export({ format: "jwk" }).x;
    };
    expect(keyOf(next)).not.toBe(keyOf(first));
    expect((await next.curl(`--cacert ${first.env.SSL_CERT_FILE} https://localhost:${port}`)).exitCode).toBe(60);
  });

  it("are written again each day, whatever a guest has left in their place", async () => {
    const [state, outside] = [join(tempDir(), 'a "state"'), join(tempDir(), "outside")];
    mkdirSync(join(state, "trust-bundle.pem/deep"), { recursive: true });
    for (const name of ["trust.draft", "trust-extra.pem"]) symlinkSync(outside, join(state, name));
    const timers = vi.spyOn(systemRuntime, "after");
    onTestFinished(() => timers.mockRestore());
    const { env, run } = await machine({ secrets }, { state });
    expect(existsSync(outside)).toBe(false);
    expect((await run(`${process.execPath} -p 1`)).exitCode).toBe(0);

    writeFileSync(env.SSL_CERT_FILE, "");
    const daily = () => timers.mock.calls.filter(([ms]) => ms === DAY_MS);
    daily()[0][1]();
    await expect.poll(() => daily().length, { timeout: 60_000 }).toBe(2);
    expect(readFileSync(env.SSL_CERT_FILE, "utf8")).toContain("CERTIFICATE");
  });

  it("rest on an authority that is short-lived, and good for the secrets' hosts alone", async () => {
    const authority = await Authority.derive("seed", [
      { host: "api.test", subdomains: true },
      { host: "::1", subdomains: false },
    ]);
    const [pem, file] = [await authority.certificate(), join(tempDir(), "authority.pem")];
    writeFileSync(file, pem);
    expect(Date.parse(new X509Certificate(pem).validTo)).toBeLessThanOrEqual(Date.now() + 30 * DAY_MS);
    const verdicts = [];
    for (const host of ["a.api.test", "::1", "other.test", "127.0.0.1"]) {
      const secureContext = await authority.contextFor(host);
      const port = await serve(() => {}, createSecureServer({ SNICallback: (_, done) => done(null, secureContext) }));
      const flags = `s_client -connect 127.0.0.1:${port} -servername any -x509_strict -CAfile ${file}`;
      const said = await text(spawn("openssl", flags.split(" "), { stdio: ["ignore", "pipe", "ignore"] }).stdout);
      verdicts.push(/Verify return code: \d+ \((.*)\)/.exec(said)?.[1]);
    }
    expect(verdicts).toEqual(["ok", "ok", "permitted subtree violation", "permitted subtree violation"]);
  });
});

describe("proxy variables", () => {
  const isProxied = (variables, authority: string, isTunnel = true) =>
    Boolean(proxyHop(variables, parseAuthority(authority), isTunnel));

  it.for([
    ["*", "a.test:443", ""],
    ["b.test, A.test", "x.a.test:443", "xa.test:443"],
    [".a.test", "a.test:443", "a.test.org:443"],
    ["*.a.test:8443", "x.a.test:8443", "x.a.test:443"],
    ["192.0.2.0/24,192.0.3.0/99", "192.0.2.7:443", "192.0.3.7:443"],
    ["2001:db8::1", "[2001:db8:0::1]:443", "[2001:db8::2]:443"],
  ])("NO_PROXY=%s spares %s", ([list, spared, other]) => {
    for (const name of ["NO_PROXY", "no_proxy"]) {
      const variables = { HTTPS_PROXY: "proxy.test:3128", [name]: list };
      expect([isProxied(variables, spared), !other || isProxied(variables, other)]).toEqual([false, true]);
    }
  });

  it("each serve their own scheme, and one that cannot be used is not skipped", () => {
    const only = { HTTP_PROXY: "proxy.test" };
    expect([isProxied(only, "a.test:81", false), isProxied(only, "a.test:80"), isProxied(only, "a.test:443")]).toEqual([
      true,
      true,
      false,
    ]);
    expect(() => isProxied({ https_proxy: "socks5://me:pass@proxy.test" }, "a.test:443")).toThrow(
      /^a.test:443 is allowed, but the https_proxy on the way to it is not an http: or https: URL$/,
    );
  });
});

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { createServer as createTlsServer } from "node:tls";
import { brotliCompressSync, deflateSync, gzipSync, zstdCompressSync } from "node:zlib";
import { beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { tempDir } from "../support/temp.ts";
import { MIB, resolveToLoopback, useVariables } from "../walls/rig.ts";
import {
  type Certificate,
  companyProxy,
  machine,
  newCertificate,
  origin,
  reader,
  stars,
  TOKEN,
  trusted,
} from "./rig.ts";

const certificate: Certificate = newCertificate();
const BEARER = `Bearer ${TOKEN}`;
const withToken = (hosts = ["localhost"], value: unknown = TOKEN) =>
  machine({ secrets: { TOKEN: { value, hosts } } } as never);

beforeEach(() => {
  trusted(certificate);
  resolveToLoopback(["far.test"]);
});

describe("the value", () => {
  it("goes into its one header, as it is or in a Basic login, and only to its hosts", async () => {
    const { port, seen, logins } = await origin(certificate);
    const { curl, run, env } = await machine({
      secrets: {
        TOKEN: { value: `${TOKEN}\n`, hosts: [`localhost:${port}`] },
        KEY: { value: async () => "the-key", hosts: ["localhost", "127.0.0.1"], header: "X-Key" },
      },
    });
    const url = `https://localhost:${port}`;
    expect(await curl(`-H "X-Key: $KEY $TOKEN" -H "X-Other: $TOKEN" ${url}`)).toEqual({
      exitCode: 0,
      stdout: "ok",
      notices: "",
    });
    expect(seen[0]).toMatchObject({ "x-key": `the-key ${env.TOKEN}`, "x-other": env.TOKEN });
    await run(`curl -u "me:$TOKEN" ${url}; curl -u "$TOKEN:" ${url}; curl -H "Authorization: Basic $TOKEN" ${url}`);
    await curl(`https://127.0.0.1:${port}`);
    const basic = [btoa(`me:${TOKEN}`), btoa(`${TOKEN}:`), TOKEN].map((login) => `Basic ${login}`);
    expect(logins()).toEqual([BEARER, ...basic, `Bearer ${env.TOKEN}`]);
  });

  it("is not sent if the request names another host or port", async () => {
    const [secure, plain] = [await origin(certificate), await origin()];
    const { curl, env, secureTunnel } = await withToken();
    const [url, own] = [`https://localhost:${secure.port}`, `localhost:${secure.port}`];
    for (const flags of [
      `-H 'Host: other.test:${secure.port}'`,
      "-H 'Host: localhost'",
      `--request-target https://other.test/`,
    ]) {
      const notices = `sandbox: the secret TOKEN was not sent to ${own}: the request names another host\n`;
      expect(await curl(`${flags} ${url}`)).toMatchObject({ stdout: "ok", notices });
    }
    await curl(`-H 'Host: other.test' http://localhost:${plain.port}`);
    const socket = await secureTunnel("localhost", secure.port);
    socket.write(`GET / HTTP/1.1\r\nHost: ${own}\r\nHost: other.test\r\nAuthorization: Bearer ${env.TOKEN}\r\n\r\n`);
    await reader(socket)("HTTP/1.1");
    expect(new Set([...secure.logins(), ...plain.logins()])).toEqual(new Set([`Bearer ${env.TOKEN}`]));
    await curl(`-H 'Host: LOCALHOST:${secure.port}' --request-target ${url}/ ${url}`);
    expect(secure.logins().at(-1)).toBe(BEARER);
  });

  it("is not sent to a server whose certificate is not trusted, or is for another name", async () => {
    const misnamed = trusted(newCertificate("DNS:other.test"));
    useVariables({ NODE_TLS_REJECT_UNAUTHORIZED: "0" });
    const { curl } = await withToken(["localhost", "127.0.0.1"]);
    for (const [given, code] of [
      [certificate, "SELF_SIGNED"],
      [misnamed, "ALTNAME"],
    ] as const) {
      const { port, seen } = await origin(given);
      for (const host of ["localhost", "127.0.0.1"]) {
        const { stdout, notices } = await curl(`-w '%{http_code}' https://${host}:${port}`);
        expect([stdout, seen]).toEqual([`${notices}502`, []]);
        expect(notices).toMatch(new RegExp(`TLS with it failed .*${code}`));
      }
    }
  });

  it("goes over plain HTTP on loopback, also inside a tunnel, and nowhere else", async () => {
    const [{ port, logins }, proxy] = [await origin(), await companyProxy()];
    const { curl, env } = await withToken(["localhost", "far.test"]);
    useVariables({ HTTP_PROXY: `127.0.0.1:${proxy.port}`, HTTPS_PROXY: `127.0.0.1:${proxy.port}` });
    for (const flags of ["", "-p"]) await curl(`${flags} http://localhost:${port}`);
    expect([logins(), proxy.asked]).toEqual([[BEARER, BEARER], []]);
    for (const flags of ["", "-p"]) {
      expect((await curl(`${flags} http://far.test:${port}`)).notices).toContain(
        "plain HTTP gets a secret only on loopback",
      );
    }
    expect([proxy.seen[0].authorization, logins()[2]]).toEqual(Array(2).fill(`Bearer ${env.TOKEN}`));
  });

  it("does not follow a redirect, and TLS with any other host stays closed", async () => {
    const other = await origin(certificate);
    const first = await origin(certificate, (_, reply) =>
      reply.writeHead(302, { location: `https://127.0.0.1:${other.port}` }).end(),
    );
    useVariables({ SSL_CERT_FILE: certificate.file });
    const { curl, env, secureTunnel } = await withToken();
    expect((await curl(`--location-trusted --noproxy '' https://localhost:${first.port}`)).stdout).toBe("ok");
    expect([first.logins(), other.logins()]).toEqual([[BEARER], [`Bearer ${env.TOKEN}`]]);
    const socket = await secureTunnel("127.0.0.1", other.port, { ca: certificate.cert });
    expect(socket.authorized).toBe(true);
  });

  it("is asked of a function on each use, and the latest secrets win", async () => {
    const { port, logins } = await origin(certificate, (_, reply) => reply.end(logins().join()));
    let uses = 0;
    const { curl, run, policy } = await withToken(["localhost"], () => `value-${++uses}\n`);
    const url = `https://localhost:${port}`;
    await curl(`${url} ${url}`);
    await run(`curl ${url}`);
    policy.useSecrets({ TOKEN: { value: "another", hosts: ["localhost"] } });
    expect((await curl(url)).stdout).toBe("Bearer *******,Bearer *******,,Bearer *******");
    expect([logins(), uses]).toEqual([["Bearer value-1", "Bearer value-2", undefined, "Bearer another"], 2]);
  });

  it.for([
    [() => Promise.reject(new Error("hunter2")), "its function failed"],
    [() => "hunter2\r\nX: y", "its value is empty, or no header can hold it"],
    [() => undefined, "its value is empty, or no header can hold it"],
  ])("gives a 502 if its function is of no use (%#)", async ([value, why]) => {
    const { port, seen } = await origin(certificate);
    const notices = `sandbox: the secret TOKEN was not sent: ${why}\n`;
    const { curl } = await withToken(["localhost"], value);
    expect(await curl(`-w '%{http_code}' https://localhost:${port}`)).toEqual({
      exitCode: 0,
      stdout: `${notices}502`,
      notices,
    });
    expect(seen).toEqual([]);
  });
});

describe("a reply", () => {
  it("has the value masked in its status line, headers, body and trailers, in each spelling", async () => {
    const json = JSON.stringify(TOKEN).slice(1, -1);
    const spellings = [TOKEN, encodeURIComponent(TOKEN), json, json.replace("/", "\\/"), btoa(`me:${TOKEN}`)];
    const { port } = await origin(certificate, ({ url }, reply) => {
      if (url === "/sized") return reply.end(`${spellings.join(" ")} tok`);
      reply.writeHead(200, TOKEN, { "X-Echo": TOKEN, Trailer: "X-Last" }).addTrailers({ "X-Last": TOKEN });
      reply.end("body");
    });
    const { run } = await withToken();
    const sized = await run(`curl -si -u "me:$TOKEN" https://localhost:${port}/sized`);
    const body = `${spellings.map(stars).join(" ")} tok`;
    expect(sized.stdout.split("\r\n")).toEqual(expect.arrayContaining([`Content-Length: ${body.length}`, body]));
    const lines = (await run(`curl -si https://localhost:${port}`)).stdout.split("\r\n");
    expect(lines).toEqual(
      expect.arrayContaining(["HTTP/1.1 200", "X-Echo:", "bodyX-Last:"].map((start) => `${start} ${stars(TOKEN)}`)),
    );
  });

  it("is masked though it is compressed, and refused if it cannot be read", async () => {
    const coders = {
      gzip: gzipSync,
      deflate: deflateSync,
      br: brotliCompressSync,
      zstd: zstdCompressSync,
      odd: gzipSync,
    };
    const { port, seen } = await origin(certificate, ({ url }, reply) => {
      const body = coders[url.slice(1)](`<${TOKEN}>`);
      reply.writeHead(200, { "Content-Encoding": url.slice(1), "Content-Length": body.length }).end(body);
    });
    const { curl } = await withToken();
    const { stdout, exitCode } = await curl(`--compressed 'https://localhost:${port}/{gzip,deflate,br,zstd}'`);
    expect([exitCode, stdout, seen[0]["accept-encoding"]]).toEqual([0, `<${stars(TOKEN)}>`.repeat(4), "identity"]);
    expect((await curl(`-I https://localhost:${port}/gzip`)).stdout).toContain("Content-Encoding: gzip");
    expect((await curl(`--compressed https://localhost:${port}/odd`)).stdout).toContain("no secret could be masked");
  });

  it("streams, and is masked across its chunks", async () => {
    const { port, server } = await origin(certificate, () => {});
    const socket = await (await withToken()).secureTunnel("localhost", port);
    const received = reader(socket);
    socket.write(`GET / HTTP/1.1\r\nHost: localhost:${port}\r\n\r\n`);
    const [, reply] = await once(server, "request");
    reply.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
    await received("event-stream");
    reply.write(`data: one\n\ndata: ${TOKEN.slice(0, 9)}`);
    await received("data: one\n\ndata: ");
    reply.write(`${TOKEN.slice(9)}\n\n`);
    expect(await received(`${stars(TOKEN)}\n\n`)).not.toContain(TOKEN.slice(0, 9));
    socket.destroy();
    await once(reply, "close");
  });

  it("waits for a guest that does not read, and is whole when the host closes", async () => {
    let sent = 0;
    const { port } = await origin(certificate, async ({ url }, reply) => {
      const pieces = url === "/flood" ? 64 : 1;
      reply.setHeader("Content-Length", pieces * MIB);
      for (let n = 0; n < pieces; n++, sent++) await new Promise((done) => reply.write(Buffer.alloc(MIB), done));
      reply.end();
    });
    const { secureTunnel, curl } = await withToken();
    const stalled = await secureTunnel("localhost", port);
    stalled.write(`GET /flood HTTP/1.1\r\nHost: localhost:${port}\r\nConnection: close\r\n\r\n`);
    await once(stalled, "readable");
    // Meanwhile another connection takes as much as the flood has in all.
    expect((await curl(`'https://localhost:${port}/[1-64]' | wc -c`)).stdout).toBe(`${64 * MIB}\n`);
    expect(sent).toBeLessThan(64 + 40);
    let received = 0;
    for await (const bytes of stalled) received += bytes.length;
    expect(Math.floor(received / MIB)).toBe(64);
  });

  it("that is cut short fails for the guest too", async () => {
    const { port } = await origin(certificate, (_, reply) => reply.write("half", () => reply.destroy()));
    expect((await (await withToken()).curl(`https://localhost:${port}`)).exitCode).not.toBe(0);
  });
});

describe("a connection", () => {
  it("carries megabytes both ways, waits for 100 Continue, and is kept", async () => {
    const { port, server } = await origin(certificate, (request, reply) => request.pipe(reply));
    let connections = 0;
    server.on("secureConnection", () => connections++);
    const { curl } = await withToken();
    const [file, url] = [join(tempDir(), "sent"), `https://localhost:${port}`];
    writeFileSync(file, randomBytes(4 * MIB));
    const flags = `-H 'Expect: 100-continue' --expect100-timeout 600 --data-binary @${file}`;
    expect((await curl(`${flags} ${url} ${url} | cmp - <(cat ${file} ${file})`)).exitCode).toBe(0);
    expect(connections).toBe(1);
    const chunked = "-H 'Transfer-Encoding: chunked' -H 'Connection: close'";
    expect((await curl(`${chunked} ${flags} ${url} | cmp - ${file}`)).exitCode).toBe(0);
  });

  it("is dialled again after the host has closed it, and a refusal may come before the body", async () => {
    const { port, server, logins } = await origin(certificate, (_, reply) =>
      reply.setHeader("Connection", "close").end("ok"),
    );
    server.on("checkContinue", (_, reply) => reply.writeHead(413).end("too large"));
    const { curl } = await withToken();
    const url = `https://localhost:${port}`;
    expect([(await curl(`-w '%{num_connects}' ${url} ${url}`)).stdout, logins()]).toEqual(["ok1ok0", [BEARER, BEARER]]);
    const asking = "-H 'Expect: 100-continue' --expect100-timeout 600 -d body -w ' %{size_upload}'";
    expect((await curl(`${asking} ${url}`)).stdout).toBe("too large 0");
  });

  it.for(["TLS", "plain HTTP"])("over %s that the host ends while it is idle is not used again", async (kind) => {
    const { port, server } = await origin(kind === "TLS" ? certificate : undefined, () => {});
    const { secureTunnel, tunnel } = await withToken();
    const socket = await (kind === "TLS" ? secureTunnel("localhost", port) : tunnel(`localhost:${port}`));
    const received = reader(socket);
    const answer = async (text: string) => {
      socket.write(`GET / HTTP/1.1\r\nHost: localhost:${port}\r\n\r\n`);
      const [{ socket: far }] = await once(server, "request");
      far.write(text);
      return far;
    };
    const first = await answer("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\none");
    await received("one");
    await once(first.end(), "close");
    (await answer("HTTP/1.1 200 OK\r\n\r\nup to the end\n")).end();
    expect(await received("\r\n0\r\n\r\n")).toContain("up to the end");
  });

  it("becomes a WebSocket, whose messages are masked, and nothing else", async () => {
    const { port, server, seen } = await origin(certificate, (request, reply) => request.pipe(reply));
    const closed = Promise.withResolvers();
    server.on("upgrade", ({ headers, url }, socket) => {
      if (url !== "/") return void socket.end(`HTTP/1.1 401 No\r\nContent-Length: ${TOKEN.length}\r\n\r\n${TOKEN}`);
      seen.push(headers);
      const frame = Buffer.from([0x81, TOKEN.length + 2, ...Buffer.from(`${TOKEN} t`)]);
      socket.write(
        Buffer.concat([Buffer.from("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"), frame]),
      );
      socket.on("error", closed.resolve).on("end", closed.resolve);
      socket.on("data", (bytes) => socket.write(Buffer.from([0x82, bytes.length, ...bytes])));
    });
    const { secureTunnel, env, curl } = await withToken();
    const ask = async (path: string) => {
      const socket = await secureTunnel("localhost", port);
      const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate";
      socket.write(
        `GET ${path} HTTP/1.1\r\nHost: localhost:${port}\r\nAuthorization: ${env.TOKEN}\r\n${upgrade}\r\n\r\n`,
      );
      return socket;
    };
    const socket = await ask("/");
    const received = reader(socket);
    expect(await received(`${stars(TOKEN)} t`)).toMatch(/^HTTP\/1.1 101/);
    socket.write("ping");
    await received("\x82\x04ping");
    socket.destroy();
    await closed.promise;
    expect([seen[0].authorization, seen[0]["sec-websocket-extensions"]]).toEqual([TOKEN, undefined]);
    expect((await text(await ask("/refused"))).split("\r\n")).toEqual(
      expect.arrayContaining(["HTTP/1.1 401 No", stars(TOKEN)]),
    );
    expect((await curl(`-H 'Connection: Upgrade' -H 'Upgrade: h2c' -d body https://localhost:${port}`)).stdout).toBe(
      "body",
    );
  });

  it("passes any other protocol untouched, whoever speaks first, and inside TLS too", async () => {
    const listen = async (server) => {
      await once(server.listen(0, "127.0.0.1"), "listening");
      onTestFinished(() => void server.close());
      return server.address().port;
    };
    const echo = (socket) => socket.on("error", () => {}).pipe(socket);
    const greeting = await listen(createServer((socket) => echo(socket).write("220 hello\r\n")));
    const silent = await listen(createServer({ allowHalfOpen: true }, echo));
    const secure = await listen(createTlsServer({ ...certificate, ALPNProtocols: ["h2"] }, echo));
    const { tunnel, secureTunnel, env } = await withToken();
    const words = `GET ${env.TOKEN}\r\n`;

    const mail = await tunnel(`localhost:${greeting}`);
    const received = reader(mail);
    await received("220 hello\r\n");
    mail.write(words);
    expect(await received(words)).toBe(`220 hello\r\n${words}`);
    for (const sent of [words, "GE"]) expect(await text((await tunnel(`localhost:${silent}`)).end(sent))).toBe(sent);
    for (const more of [{}, { ALPNProtocols: ["h2"], ca: certificate.cert }]) {
      const socket = await secureTunnel("localhost", secure, more);
      socket.write(words);
      expect([await reader(socket)(words), socket.alpnProtocol]).toEqual([words, more.ALPNProtocols?.[0] ?? false]);
    }
  });
});

describe("a company's proxy", () => {
  const LOGIN = "me:p@ss word";
  const urlOf = (port: number, scheme = "http") => `${scheme}://me:p%40ss%20word@127.0.0.1:${port}`;

  it.for(["http", "https"])(
    "over %s is given the names that the server cannot resolve, and sees no secret",
    async (scheme) => {
      const { port, logins } = await origin(certificate);
      const proxy = await companyProxy(LOGIN, scheme === "https" ? certificate : undefined);
      const { curl } = await withToken(["far.test"]);
      expect((await curl(`https://far.test:${port}`)).notices).toContain("its name was not found");
      useVariables({ https_proxy: urlOf(proxy.port, scheme) });
      expect((await curl(`https://far.test:${port}`)).stdout).toBe("ok");
      expect([logins(), proxy.asked]).toEqual([[BEARER], [`CONNECT far.test:${port}`]]);
    },
  );

  it("has a login that no guest sees, and its failures are told", async () => {
    const proxy = await companyProxy(LOGIN);
    const { run } = await withToken(["far.test"]);
    useVariables({ HTTP_PROXY: urlOf(proxy.port) });
    expect(JSON.parse((await run("curl -s far.test/a?b")).stdout)["proxy-authorization"]).toBe(
      `Basic ${stars(btoa(LOGIN))}`,
    );
    expect(proxy.asked).toEqual(["GET http://far.test/a?b"]);
    const wrong = `http://me:wrong@127.0.0.1:${proxy.port}`;
    useVariables({ HTTP_PROXY: wrong, HTTPS_PROXY: wrong });
    expect((await run("curl -s far.test; curl -s https://far.test")).notices).toBe(
      [80, 443].map((port) => `sandbox: far.test:${port} is allowed, but the next proxy answered 407\n`).join(""),
    );
  });

  it("is not given a name that resolves to a private address", async () => {
    const proxy = await companyProxy();
    const { run } = await withToken(["api.test"]);
    useVariables({ HTTPS_PROXY: `127.0.0.1:${proxy.port}` });
    expect([(await run("curl https://api.test")).notices, proxy.asked]).toEqual([
      expect.stringContaining("refused"),
      [],
    ]);
  });
});

import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener, request } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import tls from "node:tls";
import { onTestFinished } from "vitest";
import { SandboxPolicy } from "../../src/machines/sandbox/policy.ts";
import type { ProviderOptions } from "../../src/machines/sandbox/types.ts";
import { connectInProcess } from "../../src/supervisor/protocol/in-process.ts";
import { Walls } from "../../src/supervisor/walls/walls.ts";
import { tempDir } from "../support/temp.ts";
import { serve } from "../walls/rig.ts";

/** With characters that URLs, JSON and `replace` treat specially. */
export const TOKEN = 'tok/en+$&"4f9c2d7e81b3';
export const stars = (text: string) => "*".repeat(text.length);

/** A certificate for the test's own servers, which signs itself. */
export function newCertificate(names = "DNS:localhost,DNS:api.test,DNS:other.test,DNS:far.test,IP:127.0.0.1") {
  const [keyFile, file] = ["key.pem", "cert.pem"].map((name) => join(tempDir(), name));
  const flags = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=origin-${crypto.randomUUID()}`;
  const args = [...flags.split(" "), "-addext", `subjectAltName=${names}`, "-keyout", keyFile, "-out", file];
  execFileSync("openssl", args, { stdio: "pipe" });
  return { key: readFileSync(keyFile, "utf8"), cert: readFileSync(file, "utf8"), file };
}

export type Certificate = ReturnType<typeof newCertificate>;

/** This process, which is the server, trusts it until the test ends. */
export function trusted(certificate = newCertificate()): Certificate {
  const before = tls.getCACertificates();
  tls.setDefaultCACertificates([certificate.cert]);
  onTestFinished(() => tls.setDefaultCACertificates(before));
  return certificate;
}

/** A server on loopback that keeps the headers of its requests. It speaks TLS if it has a certificate. */
export async function origin(certificate?: Certificate, listener: RequestListener = (_, reply) => reply.end("ok")) {
  const server = certificate ? createSecureServer(certificate, listener) : createServer(listener);
  const seen: Record<string, string>[] = [];
  server.prependListener("request", ({ headers }) => seen.push(headers));
  const port = await serve(listener, server);
  return { server, port, seen, logins: () => seen.map(({ authorization }) => authorization) };
}

/** A company's proxy. It takes every name for loopback, and answers plain requests itself by quoting their headers. */
export async function companyProxy(login?: string, certificate?: Certificate) {
  const asked: string[] = [];
  const admits = ({ method, url, headers }) => {
    asked.push(`${method} ${url}`);
    return headers["proxy-authorization"] === (login && `Basic ${btoa(login)}`);
  };
  const { server, port, seen } = await origin(certificate, (incoming, reply) =>
    reply.writeHead(admits(incoming) ? 200 : 407).end(JSON.stringify(incoming.headers)),
  );
  server.on("connect", (incoming, socket: Socket) => {
    if (!admits(incoming)) return void socket.end("HTTP/1.1 407 No\r\n\r\n");
    const far = connect(Number(incoming.url.split(":").at(-1)), "127.0.0.1");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    for (const [from, to] of [
      [socket, far],
      [far, socket],
    ])
      from.on("error", () => to.destroy()).pipe(to);
  });
  return { port, asked, seen };
}

/**
 * A policy around the walls of a supervisor in this process, as on a machine with a network of its own. Its guests are
 * programs of this host that get the policy's variables.
 */
export async function machine(
  options: ProviderOptions,
  { state = tempDir(), workspace = "one", sandbox = "seed" } = {},
) {
  const walls = new Walls({ state } as never, {} as never);
  const calls: string[] = [];
  const adopt = async () => {
    const real = connectInProcess(walls.handlers);
    const peer = { call: (name, ...rest) => calls.push(name) && real.call(name, ...rest) };
    const inside = { spec: { options }, plan: {}, peer, alive: true, seeds: { workspace, sandbox } };
    const policy = new SandboxPolicy(inside as never);
    onTestFinished(() => policy.close());
    walls.onServer(connectInProcess(policy.handlers));
    await policy.apply(false);
    return policy;
  };
  const policy = await adopt();
  const { env } = policy;

  const run = async (script: string) => {
    const { leave } = await policy.admit();
    const given = { env: { PATH: "/usr/bin:/bin", ...env }, cwd: tempDir(), maxBuffer: 2 ** 26 };
    const result = await new Promise<{ exitCode: number; stdout: string }>((resolve) =>
      execFile("bash", ["-c", script], given, (error, stdout) =>
        resolve({ exitCode: Number(error?.code ?? 0), stdout }),
      ),
    );
    return { ...result, notices: (await leave(0)).notices };
  };
  /** curl, with the placeholder of TOKEN as a bearer's. */
  const curl = (args: string) => run(`curl -s -H "Authorization: Bearer $TOKEN" ${args}`);

  const tunnel = async (path: string): Promise<Socket> => {
    const asking = request(env.https_proxy, { method: "CONNECT", path, agent: false }).end();
    const [, socket, head] = await once(asking, "connect");
    socket.unshift(head);
    onTestFinished(() => void socket.destroy());
    return socket.on("error", () => {});
  };
  const secureTunnel = async (host: string, port: number, more: tls.ConnectionOptions = {}) => {
    const ca = readFileSync(env.NODE_EXTRA_CA_CERTS);
    const socket = tls.connect({ socket: await tunnel(`${host}:${port}`), host, ca, ...more });
    await once(socket, "secureConnect");
    return socket.on("error", () => {});
  };
  return { policy, env, walls, state, calls, adopt, run, curl, tunnel, secureTunnel };
}

/** Gathers what a stream gives. The result waits until that holds a text, and resolves to all of it. */
export function reader(stream: NodeJS.ReadableStream): (wanted: string) => Promise<string> {
  let all = "";
  stream.on("data", (bytes) => (all += bytes.toString("latin1"))).resume();
  return async (wanted) => {
    while (!all.includes(wanted)) await once(stream, "data");
    return all;
  };
}

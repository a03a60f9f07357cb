import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, type Socket } from "node:net";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, it, onTestFinished } from "vitest";
import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import { expectNothingLeft, newSetup, open, until } from "../sandbox/rig.ts";
import { startChild } from "../support/child.ts";
import { freePort } from "../support/ports.ts";
import { tempDir } from "../support/temp.ts";
import { MIB, resolveToLoopback, serve } from "./rig.ts";

const digest = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");
const RUNTIME = dirname(process.execPath);

/** HTTP and a WebSocket's greeting on 3000, an echo on ::1 or else 127.0.0.1 at 3001, and an endless source on 3002. */
const GUEST_SERVERS = `
const [net, http, crypto, fs] = ["net", "http", "crypto", "fs"].map((name) => require(name));
const web = http.createServer((request, response) => response.end(process.env.WHO + request.url));
web.on("upgrade", ({ headers }, socket) => {
  const accept = crypto.createHash("sha1").update(headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
  socket.write("HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\nSec-WebSocket-Accept: " + accept.digest("base64") + "\\r\\n\\r\\n");
  socket.on("error", () => {}).once("data", (frame) => socket.write(Buffer.from([0x81, 1, frame[6] ^ frame[2]])));
});
const echo = net.createServer({ allowHalfOpen: true }, (socket) => socket.on("error", () => {}).pipe(socket));
echo.on("error", () => echo.listen(3001, "127.0.0.1"));
const source = net.createServer((socket) => {
  let sent = 0;
  const more = () => socket.write(Buffer.alloc(1 << 20), (error) => error || (++sent < 200 ? more() : fs.writeFileSync("flooded", "")));
  socket.on("error", () => {}).on("close", () => fs.writeFileSync("hung-up", ""));
  more();
});
let left = 3;
const up = () => --left || console.log("listening");
web.listen(3000, "127.0.0.1", up); echo.listen(3001, "::1", up); source.listen(3002, up);
`;

async function withServers(who: string, provider = {}) {
  const setup = newSetup({ type: "bubblewrap", expose: [RUNTIME], ...provider });
  const box = await open(setup);
  writeFileSync(join(box.workspace, "servers.cjs"), GUEST_SERVERS);
  const servers = box.start([process.execPath, "servers.cjs"], { env: { WHO: who } });
  await servers.printed("listening");
  const dial = async (port: number) => {
    const { port: outer } = new URL(await box.sandbox.portUrl(port));
    const socket = connect({ host: "127.0.0.1", port: Number(outer), allowHalfOpen: true });
    onTestFinished(() => void socket.destroy());
    return socket;
  };
  return { ...box, setup, servers, dial };
}

const text = async (url: string) => (await fetch(url)).text();

export function connectionSuite(): void {
  it("carries requests, a WebSocket, and megabytes both ways with a half close", async () => {
    const { sandbox, dial } = await withServers("one");
    const url = await sandbox.portUrl(3000);
    const paths = Array.from({ length: 40 }, (_, n) => `/${n}`);
    expect(await Promise.all(paths.map((path) => text(url + path)))).toEqual(paths.map((path) => `one${path}`));

    const webSocket = new WebSocket(url.replace("http", "ws"));
    webSocket.onopen = () => webSocket.send("x");
    expect((await new Promise<MessageEvent>((resolve) => (webSocket.onmessage = resolve))).data).toBe("x");
    webSocket.close();

    const bytes = Buffer.concat([randomBytes(6 * MIB), Buffer.from([0xff])]);
    expect(digest(await buffer((await dial(3001)).end(bytes)))).toBe(digest(bytes));
    await expect(fetch(await sandbox.portUrl(3999))).rejects.toThrow();
  });

  it("holds a source back for a reader that has stalled, and lets the others pass", async () => {
    const { sandbox, dial, out } = await withServers("one");
    const stalled = await dial(3002);
    await once(stalled, "readable");
    const bytes = randomBytes(4 * MIB);
    expect((await buffer((await dial(3001)).end(bytes))).length).toBe(bytes.length);
    expect(await text(await sandbox.portUrl(3000))).toBe("one/");
    stalled.destroy();
    expect(await out("until [ -e hung-up ]; do sleep 0.02; done; ls")).toBe("hung-up\nservers.cjs\n");
  });

  it("takes a guest's requests to an allowed host, plainly and through a tunnel", async () => {
    const port = await serve((request, response) => request.pipe(response));
    resolveToLoopback();
    const allow = ["echo.test", `127.0.0.1:${port}`];
    const { out, sandbox } = await open(newSetup({ type: "bubblewrap", network: { allow } }));
    const post = (flags: string) => `curl -sS ${flags} --data-binary @sent echo.test:${port} | cmp - sent && echo same`;
    expect(await out(`head -c 3000000 /dev/urandom >sent; ${post("")}; ${post("-p")}`)).toBe("same\nsame\n");
    expect(await sandbox.isEmpty()).toBe(true);
  });
}

export function portSuite(): void {
  describe("portUrl", () => {
    it("leads each tenant to its own port 3000, and dies with the sandbox", async () => {
      const [one, two] = await Promise.all([withServers("one"), withServers("two", { network: "none" })]);
      const [first, again, second] = await Promise.all([one, one, two].map(({ sandbox }) => sandbox.portUrl(3000)));
      expect([again, await text(first), await text(second)]).toEqual([first, "one/", "two/"]);
      const open = (await one.dial(3001)).on("error", () => {});
      open.write("x");
      await once(open, "data");
      const closed = new Promise((resolve) => open.once("end", resolve).once("close", resolve));
      await one.sandbox.stop();
      await closed;
      await expect(fetch(first)).rejects.toThrow();
      await expect(one.sandbox.portUrl(3000)).rejects.toThrow(/EIO/);
      await expectNothingLeft(one.setup);
      expect(await text(second)).toBe("two/");
    });

    it("never leads to the host's port of that number", async () => {
      const port = await serve((_, response) => response.end("the host"));
      const { sandbox } = await open(newSetup("bubblewrap"));
      await expect(fetch(await sandbox.portUrl(port))).rejects.toThrow();
      expect(await text(await (await open(newSetup("local"))).sandbox.portUrl(port))).toBe("the host");
    });
  });
}

export function allowlistSuite(): void {
  describe("network.allow", () => {
    const allowing = (...allow: string[]) => open(newSetup({ type: "bubblewrap", network: { allow } }));

    it("refuses every other host by name, and each sandbox has its own list", async () => {
      let requests = 0;
      const port = await serve((request, response) => response.end(`${request.headers.host} ${++requests}`));
      const asked = resolveToLoopback(["gone.test"]);
      const address = `127.0.0.1:${port}`;
      const [one, two] = await Promise.all([allowing("*.one.test", "gone.test", address), allowing("a.one.test")]);
      expect(await one.run(`curl -s a.one.test:${port}`)).toEqual({
        exitCode: 0,
        stdout: `a.one.test:${port} 1`,
        stderr: "",
      });
      expect(await one.out(`curl -s ${address}`)).toBe(`${address} 2`);

      const refusal = `sandbox: the connection to two.test:${port} was refused: it is not in network.allow\n`;
      expect(await one.run(`curl -s two.test:${port}`)).toMatchObject({ stdout: refusal, stderr: refusal });
      expect(await one.run(`curl -s https://two.test:${port}`)).toEqual({ exitCode: 56, stdout: "", stderr: refusal });
      expect((await one.run("curl -sf gone.test")).stderr).toMatch(/gone.test:80 is allowed, but .*ENOTFOUND/);
      expect((await two.run(`curl -sf a.one.test:${port}`)).stderr).toMatch(/a.one.test:\d+ was refused: .* loopback/);
      expect(await one.run(`curl -s --noproxy '*' ${address}`)).toMatchObject({ exitCode: 7, stderr: "" });
      expect([requests, asked]).toEqual([2, ["a.one.test", "gone.test", "a.one.test"]]);
    });

    it("lets git clone, and leaves localhost to the sandbox", async () => {
      const repository = tempDir();
      const script =
        "git init -q; echo hello >f; git add f; git -c user.name=a -c user.email=a@a.test commit -qm a; git update-server-info";
      execFileSync("sh", ["-ec", script], { cwd: repository, env: { PATH: process.env.PATH, HOME: repository } });
      const port = await serve((request, response) => {
        try {
          response.end(readFileSync(join(repository, ".git", request.url.split("?")[0])));
        } catch {
          response.writeHead(404).end();
        }
      });
      resolveToLoopback();
      const { out } = await withServers("own", { network: { allow: ["git.test", `127.0.0.1:${port}`] } });
      expect(await out(`git clone -q http://git.test:${port}/ r && cat r/f && curl -s localhost:3000`)).toBe(
        "hello\nown/",
      );
    });

    it("outlasts a guest that signals all it can, and garbage sent to the proxy", async () => {
      const port = await serve((_, response) => response.end("reached"));
      const { out, sandbox } = await allowing(`127.0.0.1:${port}`);
      expect(await out(`kill -TERM -1; curl -s 127.0.0.1:${port}`)).toBe("reached");
      const send = (line: string) =>
        out(
          `exec 3<>/dev/tcp/127.0.0.1/\${http_proxy##*:}; printf '${line}\\r\\nHost: a\\r\\n\\r\\n' >&3; head -c 12 <&3`,
        );
      for (const line of ["\\0\\377", "GET / HTTP/1.1", "CONNECT a%%20b:1 HTTP/1.1"])
        expect(await send(line)).toBe("HTTP/1.1 400");
      expect([await out(`curl -s 127.0.0.1:${port}`), await sandbox.isEmpty()]).toEqual(["reached", true]);
    });

    it("says that an allowed host is down, and keeps no connection that a guest has dropped", async () => {
      const sockets = new Set<Socket>();
      // It answers nothing, and never stops writing to a tunnel.
      const server = createServer(() => {});
      server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
      server.on("upgrade", (_, socket) => {
        const more = () => socket.write(Buffer.alloc(1024), (error) => error || setTimeout(more, 5));
        socket.on("error", () => {});
        more();
      });
      const [port, down] = [await serve(() => {}, server), await freePort()];
      const { run, out } = await allowing(`127.0.0.1:${port}`, `127.0.0.1:${down}`);
      expect((await run(`curl -s https://127.0.0.1:${down}`)).stderr).toBe(
        `sandbox: 127.0.0.1:${down} is allowed, but cannot be reached (ECONNREFUSED)\n`,
      );

      const dial = `exec 3<>/dev/tcp/127.0.0.1/\${http_proxy##*:}`;
      const upgrade = "GET / HTTP/1.1\\r\\nHost: a\\r\\nConnection: upgrade\\r\\nUpgrade: x\\r\\n\\r\\n";
      const tunnel = `printf 'CONNECT 127.0.0.1:${port} HTTP/1.1\\r\\n\\r\\n' >&3; read -r _ <&3; printf '${upgrade}' >&3`;
      expect(await out(`${dial}; ${tunnel}; head -c 5000 <&3 | wc -c`)).toBe("5000\n");
      await until(() => sockets.size === 0);

      const get = `printf 'GET http://127.0.0.1:${port}/ HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n' >&3`;
      expect(await out(`${dial}; for n in $(seq 17); do ${get}; done; timeout 60 cat <&3; echo $?`)).toBe("0\n");
      await until(() => sockets.size === 0);
    });

    it("gives a guest 256 connections at once, and more when it has closed some", async () => {
      const { out } = await allowing("a.test");
      const dial = `exec {fd}<>/dev/tcp/127.0.0.1/\${http_proxy##*:}`;
      const ask = `(printf 'GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n' >&$fd; head -c 12 <&$fd) 2>/dev/null`;
      const full = `for n in $(seq 256); do ${dial}; done; last=$fd; ${dial}; ${ask}; echo -n ,; fd=$last; ${ask}`;
      expect(await out(full)).toBe(",HTTP/1.1 400");
      await until(async () => (await out(`${dial}; ${ask}`)) === "HTTP/1.1 400");
    });

    it("does not keep a server from exiting", async () => {
      const setup = newSetup({ type: "bubblewrap", network: { allow: ["a.test"] } });
      const server = startChild(join(import.meta.dirname, "../sandbox/server-process.ts"), {
        setup,
        finished: "sleep 300 &",
      });
      onTestFinished(() => server.kill());
      expect(await server.ended).toBe(0);
      await Sandbox.stopIn(setup.folder);
      await expectNothingLeft(setup);
    });
  });
}

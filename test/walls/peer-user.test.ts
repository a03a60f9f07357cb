import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { describe, expect, it, onTestFinished } from "vitest";
import { Ports } from "../../src/machines/sandbox/network/ports.ts";
import { NOBODY } from "../support/other-user.ts";

async function echoPort() {
  const seen = { dialled: 0 };
  const ports = new Ports(() => {
    seen.dialled++;
    return new PassThrough();
  });
  onTestFinished(() => ports.close());
  return { seen, port: Number(new URL(await ports.url(3000)).port) };
}

const echoed = (host: string, port: number, words: string) =>
  text(connect({ host, port, allowHalfOpen: true }).end(words));

describe.runIf(process.platform === "linux")("a port's URL", () => {
  it("admits the server's user, many at once, and also after a half close", async () => {
    const { port } = await echoPort();
    const words = Array.from({ length: 50 }, (_, n) => `${n}`);
    expect(await Promise.all(words.map((word) => echoed("127.0.0.1", port, word)))).toEqual(words);
  });

  it("admits that user on an IPv6 socket", async ({ skip }) => {
    const { port } = await echoPort();
    const socket = connect({ host: "::ffff:127.0.0.1", port, allowHalfOpen: true });
    await once(socket, "connect").catch(() => skip("this machine has no IPv6"));
    expect(await text(socket.end("mapped"))).toBe("mapped");
  });

  it.runIf(process.getuid?.() === 0).each([
    ["waits for an answer", "head -c 2 <&3"],
    ["has closed its socket, which then shows as root's", ""],
  ])("refuses another user who %s", async (_, then) => {
    const { port, seen } = await echoPort();
    const script = `exec 3<>/dev/tcp/127.0.0.1/${port} && echo connected && printf hi >&3; ${then}`;
    // The server stands still meanwhile, so that the socket is closed by the time that it looks.
    const client = spawn("setpriv", [`--reuid=${NOBODY}`, "bash", "-c", script], { cwd: "/" });
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, then ? 0 : 200);
    expect(await text(client.stdout)).toBe("connected\n");
    expect([await echoed("127.0.0.1", port, "own"), seen.dialled]).toEqual(["own", 1]);
  });
});

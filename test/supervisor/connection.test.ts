import { createHash, randomBytes } from "node:crypto";
import { Duplex } from "node:stream";
import { setImmediate as turn } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { FsError } from "../../src/errors.ts";
import { MACHINE_CHANNELS, MACHINE_MESSAGE_BYTES, SERVER_CHANNELS } from "../../src/supervisor/protocol/connection.ts";
import { FRAME, frameOf } from "../../src/supervisor/protocol/frames.ts";
import { connectInProcess } from "../../src/supervisor/protocol/in-process.ts";
import { BACKLOG_FRAMES, Link } from "../../src/supervisor/protocol/link.ts";
import { MESSAGE_BYTES } from "../../src/supervisor/protocol/peer.ts";

const MIB = 1024 * 1024;
const never = () => new Promise(() => {});
const echo = async (_, channel) => {
  for await (const message of channel) await channel.send(message);
};

function seeded(seed: number): (below: number) => number {
  let state = seed * 7919;
  return (below) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}

async function turns(count = 20) {
  for (let n = 0; n < count; n++) await turn();
}

/** Two links, over streams of which each breaks once it has carried `lifetime()` bytes. */
function linked(handlers, answers = {}, lifetime = () => Infinity) {
  const server = new Link("server", () => answers, join);
  const machine = new Link("machine", () => handlers, join);
  const state = { server: server.connection, machine: machine.connection, streams: 0 };
  function join() {
    server.detach();
    machine.detach();
    state.streams++;
    let left = lifetime();
    const ends = [1, 0].map(
      (other) =>
        new Duplex({
          read() {},
          write(bytes, _, done) {
            setImmediate(() => {
              if (left > 0) ends[other].push(bytes.subarray(0, Math.min(left, bytes.length)));
              left -= bytes.length;
              if (left <= 0) ends[other].destroy();
              done();
            });
          },
        }),
    );
    server.attach(ends[0], machine.received);
    machine.attach(ends[1], server.received);
  }
  join();
  return state;
}

describe.each([
  ["in process", connectInProcess],
  ["over a stream", (handlers) => linked(handlers).server],
])("a channel %s", (_, connect) => {
  it("carries values and copies of bytes, in order", async () => {
    const peer = connect({ echo, same: (args) => args });
    const bytes = Buffer.from("kept");
    const channel = peer.open("echo");
    for (const message of [null, 0, "", { a: ["é"] }, new Uint8Array(), bytes]) void channel.send(message);
    bytes.fill(0);
    channel.end();
    expect(await Array.fromAsync(channel)).toEqual([null, 0, "", { a: ["é"] }, Buffer.alloc(0), Buffer.from("kept")]);
    expect([await peer.call("same"), await peer.call("same", bytes)]).toEqual([undefined, bytes]);
  });

  it("holds back a sender that is not read, and no other channel", async () => {
    let sent = 0;
    const flood = async (_, channel) => {
      for (; sent < 20; sent++) await channel.send(Buffer.alloc(MIB));
    };
    const peer = connect({ flood, one: () => 1 });
    const channel = peer.open("flood");
    await turns();
    expect(await peer.call("one")).toBe(1);
    expect(sent).toBeLessThan(4);
    expect(await Array.fromAsync(channel)).toHaveLength(20);
  });

  it("delivers all that a handler sent before its error", async () => {
    const fail = (_, channel) => {
      for (let n = 0; n < 6; n++) void channel.send(Buffer.alloc(MIB));
      throw new FsError("EDQUOT", "full\x1b[2J", { cure: "remove some", path: "/a" });
    };
    const channel = connect({ fail }).open("fail");
    for (let n = 0; n < 6; n++) expect(await channel.receive()).toHaveLength(MIB);
    const error = await channel.receive().catch((error) => error);
    expect(error).toBeInstanceOf(FsError);
    expect(error).toMatchObject({ code: "EDQUOT", reason: "full\\u001b[2J", cure: "remove some", path: "/a" });
    expect(channel.closed.reason).toBe(error);
  });

  it("tells the system's errors from ours, and knows only its own requests", async () => {
    const peer = connect({
      system: () => Promise.reject(Object.assign(new Error("no space"), { code: "ENOSPC" })),
      invented: () => Promise.reject(new FsError("EWHAT" as never, "x".repeat(1e6))),
    });
    const error = await peer.call("system").catch((error) => error);
    expect([error instanceof FsError, error.code, error.message]).toEqual([false, "ENOSPC", "no space"]);
    await expect(peer.call("invented")).rejects.toMatchObject({ code: "EIO", reason: "x".repeat(4096) });
    await expect(peer.call("constructor")).rejects.toMatchObject({ code: "ENOTSUP" });
  });

  it("does not let a cancelled or incomplete request pass for a whole one", async () => {
    const outcomes = [];
    const peer = connect({
      take: (_, channel) => Array.fromAsync(channel).catch(({ code }) => outcomes.push(code)),
    });
    const [cancelled, overlong] = [peer.open("take"), peer.open("take")];
    await cancelled.send(1);
    cancelled.close();
    await expect(overlong.send(Buffer.alloc(MESSAGE_BYTES + 1))).rejects.toMatchObject({ code: "EINVAL" });
    overlong.end();
    await expect.poll(() => outcomes.sort()).toEqual(["EINVAL", "EIO"]);
    await expect(cancelled.send(2)).rejects.toMatchObject({ code: "EIO" });
  });
});

it.each([1, 2, 3])("a connection whose streams break carries each byte and request once (seed %i)", async (seed) => {
  const random = seeded(seed);
  let calls = 0;
  const state = linked({ echo, count: () => ++calls }, {}, () => 1 + random(random(2) ? 40 : 600_000));
  const messages = [MESSAGE_BYTES, ...Array.from({ length: 200 }, () => random(20_000))].map((n) => randomBytes(n));
  const channel = state.server.open("echo");
  for (const message of messages) void channel.send(message);
  channel.end();
  const digests = (all) => all.map((bytes) => createHash("sha1").update(bytes).digest("hex"));
  const echoed = Array.fromAsync(channel);
  for (let n = 1; n <= 50; n++) expect(await state.server.call("count")).toBe(n);
  expect(digests(await echoed)).toEqual(digests(messages));
  expect(state.streams).toBeGreaterThan(20);
});

it("a machine's own channels are few, carry bytes in pieces, and can be used again", async () => {
  const { machine } = linked({}, { echo });
  const channels = Array.from({ length: MACHINE_CHANNELS }, () => machine.open("echo"));
  await expect(machine.call("echo")).rejects.toMatchObject({ code: "EBUSY" });
  for (const channel of channels) channel.close();
  await turns();
  const channel = machine.open("echo");
  void channel.send(Buffer.alloc(MACHINE_MESSAGE_BYTES + 1));
  channel.end();
  expect((await Array.fromAsync(channel)).map((bytes) => bytes.length)).toEqual([MACHINE_MESSAGE_BYTES, 1]);
});

describe("the server's side", () => {
  const packet = (body: Buffer, received = 0) => {
    const header = Buffer.alloc(10);
    header.writeUInt32BE(body.length);
    header.writeUIntBE(received, 4, 6);
    return Buffer.concat([header, body]);
  };
  const opening = (id: number, name = "hold") => frameOf(FRAME.open, id, Uint8Array.of(name.length, 0), name);
  const times = (count: number, make) => Array.from({ length: count }, (_, n) => make(n)).flat();

  /** It has opened channel 1, and the machine reads nothing. */
  async function server() {
    const link = new Link(
      "server",
      () => ({ hold: never, echo }),
      () => link.connection.end(undefined),
    );
    const stream = new Duplex({ read() {}, write() {}, highWaterMark: 1 });
    link.attach(stream, 0);
    const channel = link.connection.open("ask", null, { background: true });
    await turn();
    return { link, connection: link.connection, stream, channel };
  }

  it.each([
    ["unknown type", [frameOf(9, 1)]],
    ["too long", [frameOf(FRAME.bytes, 1, Buffer.alloc(MESSAGE_BYTES + 1)).subarray(0, 9)]],
    ["too long", [opening(2), frameOf(FRAME.bytes, 2, Buffer.alloc(MACHINE_MESSAGE_BYTES + 1))]],
    ["not open", [frameOf(FRAME.json, 3, "1")]],
    ["wrong id", [opening(3)]],
    ["wrong id", [opening(2), opening(2)]],
    ["no name", [frameOf(FRAME.open, 2)]],
    ["not JSON", [frameOf(FRAME.close, 1, "{")]],
    ["not due", [frameOf(FRAME.credit, 1, Uint8Array.of(0, 0, 0, 1))]],
    ["after the last", [frameOf(FRAME.end, 1), frameOf(FRAME.json, 1, "1")]],
    ["credit for", times(20_000, () => frameOf(FRAME.bytes, 1))],
    ["too many channels", times(MACHINE_CHANNELS + 1, (n) => opening(2 + 2 * n))],
    ["too many channels", times(MACHINE_CHANNELS + 1, () => [opening(2), frameOf(FRAME.close, 2)])],
  ])("ends the connection at a breach: %s (%#)", async (what, frames) => {
    const { connection, stream } = await server();
    stream.push(packet(Buffer.concat(frames)));
    await turn();
    expect(connection.isOpen).toBe(false);
    await expect(connection.call("more")).rejects.toThrow(new RegExp(`^EIO: .*${what}`));
  });

  it("ends it at a receipt for more than it sent, and at a message that is not JSON", async () => {
    const [first, second] = [await server(), await server()];
    first.stream.push(packet(Buffer.alloc(0), 1000));
    await expect(first.channel.receive()).rejects.toThrow(/^EIO: .*was not sent/);
    second.stream.push(packet(frameOf(FRAME.json, 1, "{")));
    await expect(second.channel.receive()).rejects.toThrow(/^EIO: .*not JSON/);
    expect(second.connection.isOpen).toBe(false);
  });

  it("keeps only so much for a machine that does not read, or does not answer", async () => {
    const { link, connection, stream, channel } = await server();
    stream.push(packet(frameOf(FRAME.bytes, 1, "x")));
    expect(((await channel.receive()) as Buffer).buffer.byteLength).toBe(1);
    for (let n = 1; n < SERVER_CHANNELS; n++) connection.open("ask", null, { background: true });
    await expect(connection.call("more")).rejects.toThrow(/^EBUSY/);
    const credit = frameOf(FRAME.credit, 1, Buffer.alloc(4));
    for (let n = 0; n < BACKLOG_FRAMES; n++) link.write(credit);
    await expect(channel.receive()).rejects.toThrow(/^EIO: .*stopped reading/);
  });

  it("meets any bytes with messages or a coded error, and leaves no reader waiting", async () => {
    const bodies = [
      "",
      "1",
      "null",
      "{",
      '{"isOurs":true,"code":"__proto__"}',
      '{"code":"EX","reason":"\\u001b"}',
      "\0\0\0\0",
    ];
    const outcomes = new Set();
    for (let seed = 1; seed <= 1500; seed++) {
      const random = seeded(seed);
      const frame = () =>
        random(5)
          ? frameOf(2 + random(5), 1 + random(2), bodies[random(bodies.length)])
          : opening(2 * random(9), "echo");
      const bytes = packet(Buffer.concat([opening(2, "echo"), ...times(1 + random(6), frame)]));
      for (let flips = random(3); flips > 0; flips--) bytes[random(bytes.length)] = random(256);
      const { connection, stream, channel } = await server();
      const outcome = Array.fromAsync(channel).then(
        () => "whole",
        (error) => `${error.code} ${error.message}`,
      );
      for (let at = 0, size = 0; at < bytes.length; at += size) {
        size = 1 + random(30);
        stream.push(bytes.subarray(at, at + size));
      }
      stream.push(null);
      expect(await outcome, `seed ${seed}`).toMatch(/^(?:whole|E[A-Z]+ \P{Cc}*)$/u);
      // Anything else would be a fault of the parser's own.
      expect((await connection.ended).cause ?? new SyntaxError(), `seed ${seed}`).toBeInstanceOf(SyntaxError);
      outcomes.add(await outcome);
    }
    expect(outcomes.size).toBeGreaterThan(10);
  });
});

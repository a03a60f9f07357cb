import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { JobClient } from "../../src/machines/sandbox/job-client.ts";
import { connectInProcess } from "../../src/supervisor/protocol/in-process.ts";

const never = () => new Promise(() => {});
const seconds = (count: number) => vi.advanceTimersByTimeAsync(count * 1000);

/** Of a supervisor that answers as it is told to. */
function clientOf(handlers: object) {
  const peer = connectInProcess({ "checkout.scan": never, ...handlers });
  const halt = vi.fn(async () => peer.end(undefined));
  const client = new JobClient(peer, {
    type: "test",
    envLayers: () => [],
    pathOf: (path) => path,
    admit: async () => ({ rlimits: {}, leave: async () => ({ notices: "", failed: false }) }),
    admitSpawned: async () => ({}),
    isAlive: () => peer.isOpen,
    isEnding: () => false,
    mayBePaused: () => peer.isAwaiting("checkout.scan"),
    halt,
  });
  return { peer, client, halt };
}

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] }));
afterEach(() => void vi.useRealTimers());

it("a stop that waits behind a scan costs the sandbox only after that", async () => {
  const { peer, client, halt } = clientOf({ stop: never });
  const scan = peer.open("checkout.scan");
  const stopped = client.stop("job");
  await seconds(60);
  expect(halt).not.toHaveBeenCalled();
  scan.close();
  await seconds(20);
  expect(halt).toHaveBeenCalled();
  await stopped;
});

it("a scan that never ends does not put a stop off for good", async () => {
  const { peer, client, halt } = clientOf({ stop: never });
  peer.open("checkout.scan");
  void client.stop("job");
  await seconds(600);
  expect(halt).toHaveBeenCalled();
});

it.each([
  [0, 20],
  [1_000_000, 30],
])("a spawn with %i bytes of input that is never answered costs the sandbox after %i s", async (bytes, patience) => {
  const { client, halt } = clientOf({ spawn: never });
  const job = { id: "job", command: "true", cwd: "/", env: {}, notices: "", stdin: new Uint8Array(bytes) };
  const spawned = client.spawn(job).catch((error) => error.code);
  await seconds(patience - 1);
  expect(halt).not.toHaveBeenCalled();
  await seconds(1);
  expect(halt).toHaveBeenCalled();
  expect(await spawned).toBe("EIO");
});

it("a stopped command ends though its supervisor never says so, but not for a slow reader", async () => {
  const run = (_, channel) => channel.send(Uint8Array.of(1, 65)).then(never);
  const { client, halt } = clientOf({ run, stop: () => true });
  const [arrived, read] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const onOutput = () => {
    arrived.resolve();
    return read.promise;
  };
  const command = client.run({ command: "true", cwd: "/", env: {}, onOutput });
  const ended = command.ended.catch((error) => error.code);
  await arrived.promise;
  await command.stop();
  await seconds(60);
  expect(halt).not.toHaveBeenCalled();
  read.resolve();
  await seconds(20);
  expect(await ended).toBe("EIO");
});

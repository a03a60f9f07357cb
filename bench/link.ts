import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

// A process of its own, so that it shares no event loop with what is measured: a TCP relay on loopback, with latency and
// a bound on its rate. It prints its port, and then the bytes that it has carried for each line on its stdin.

const [target = 0, latencyMs = 0, bytesPerMs = Infinity] = process.argv.slice(2).map(Number);
let carried = 0;

function carry(from: Socket, to: Socket): void {
  let last: Promise<unknown> = Promise.resolve();
  let freeAt = 0;
  const later = (bytes: number, act: () => void): void => {
    freeAt = Math.max(freeAt, performance.now()) + bytes / bytesPerMs;
    last = Promise.all([last, sleep(freeAt + latencyMs / 2 - performance.now())]).then(act);
  };
  from.on("data", (bytes) => {
    carried += bytes.length;
    later(bytes.length, () => to.write(bytes));
  });
  from.on("error", () => to.destroy()).on("end", () => later(0, () => to.end()));
}

const options = { noDelay: true, allowHalfOpen: true };
const relay = createServer(options, (near) => {
  const far = connect({ host: "127.0.0.1", port: target, ...options });
  carry(near, far);
  carry(far, near);
}).listen(0, "127.0.0.1");
await once(relay, "listening");
console.log((relay.address() as AddressInfo).port);
process.stdin.on("data", () => console.log(carried)).on("end", () => process.exit());

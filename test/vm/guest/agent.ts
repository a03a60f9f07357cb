// Runs in the VM as a service. It takes commands from a serial port, and answers there, in lines of JSON.

import { spawn } from "node:child_process";
import { createReadStream, openSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const fd = openSync("/dev/virtio-ports/agent", "r+");
const send = (message: object): void => writeFileSync(fd, `${JSON.stringify(message)}\n`);

createInterface({ input: createReadStream("", { fd }) }).on("line", (line) => {
  const { id, command } = JSON.parse(line);
  const child = spawn("bash", ["-c", command], { stdio: ["ignore", "pipe", "pipe"] });
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text) => send({ id, stream, text }));
  }
  child.on("close", (code) => send({ id, exitCode: code ?? 128 }));
});
send({ id: 0, exitCode: 0 });

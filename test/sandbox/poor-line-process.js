// Runs a command line behind a poor line. Each of a sandbox's streams adds a byte to `counter`, and lasts longer than the last.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { appendFileSync, statSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const [counter, program, ...args] = process.argv.slice(2);
appendFileSync(counter, ".");
const number = statSync(counter).size;
const chance = createHash("sha256").update(`${number}`).digest().readUInt16BE() / 2 ** 16;
let left = Math.floor(500 + chance * 150 * 4 ** number);

const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
child.stdin.on("error", () => process.exit(1));
writeSync(1, "Welcome to a poor line\r\n");

async function carry(from, to) {
  for await (const chunk of from) {
    const text = chunk.toString("latin1", 0, left).replace(/[^\n -~]/g, "?");
    left -= chunk.length;
    if (chunk.length < 16_000) await sleep(3);
    await new Promise((resolve) => to.write(text.replaceAll("\n", "\r\n"), resolve));
    if (left <= 0) process.exit(1);
  }
  to.end();
}
carry(process.stdin, child.stdin);
await carry(child.stdout, process.stdout);
process.exit(0);

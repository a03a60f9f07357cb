import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { S3CachedFsManager } from "../../src/index.ts";
import type { WorkspaceShell } from "../../src/shell/index.ts";
import { packed } from "../../test/support/packed.ts";
import { tempDir } from "../../test/support/temp.ts";
import { wanted } from "../measure.ts";
import { watchStalls } from "../process.ts";
import type { Row } from "../results.ts";

// The build, since an interpreter that must first strip the source's types takes twice as long to start, and more memory.
const { unpacked } = await packed();
const built = { ...(await import(`${unpacked}/dist/index.js`)), ...(await import(`${unpacked}/dist/shell.js`)) };

const TIMEOUT_MS = 3000;
const TENANTS = 2000;

const RUNAWAYS = [
  "awk 'function f(n) { return n < 2 ? 1 : f(n - 1) + f(n - 2) } BEGIN { print f(60) }'",
  "eval 'while :; do :; done'",
  "seq 1000000 > n; while :; do sort -r n > sorted; done",
  "while :; do echo x >> log; done",
];

/** On folder stores, since what is measured here is the processor and the memory. */
function tenants(): { manager: S3CachedFsManager; shell(name: string): Promise<WorkspaceShell> } {
  const manager = new built.S3CachedFsManager({ cacheRoot: tempDir() });
  const directory = tempDir();
  const bashOptions = { executionLimits: { maxCommandCount: Infinity } };
  const shell = async (prefix: string): Promise<WorkspaceShell> =>
    new built.WorkspaceShell({ filesystem: await manager.mount({ directory, prefix }), bashOptions });
  return { manager, shell };
}

async function timed(shell: WorkspaceShell, command: string, exitCode: number, timeoutMs?: number): Promise<number> {
  const start = performance.now();
  const result = await shell.exec(command, { timeoutMs });
  if (result.exitCode !== exitCode) throw new Error(`${command} exited with ${result.exitCode}: ${result.stderr}`);
  return performance.now() - start;
}

async function besideRunaways(): Promise<Row["figures"]> {
  const { manager, shell } = tenants();
  const neighbour = await shell("neighbour");
  const shells = await Promise.all(RUNAWAYS.map((_, index) => shell(`runaway-${index}`)));
  const firstMs = await timed(neighbour, "echo", 0);
  const longestStall = watchStalls();
  const runaways = Promise.all(shells.map((each, index) => timed(each, RUNAWAYS[index] as string, 124, TIMEOUT_MS)));
  const echoes: number[] = [];
  for (const end = performance.now() + TIMEOUT_MS; performance.now() < end; ) {
    await sleep(200);
    echoes.push(await timed(neighbour, "echo", 0));
  }
  const lateMs = Math.max(...(await runaways)) - TIMEOUT_MS;
  const stallMs = longestStall();
  await manager.close();
  return [
    { name: "a server's first command", value: firstMs, unit: "ms" },
    { name: "a neighbour's slowest echo", value: Math.max(...echoes), unit: "ms", atMost: 1000 },
    { name: "latest end after the timeout", value: lateMs, unit: "ms", atMost: 1000 },
    { name: "longest stall", value: stallMs, unit: "ms", atMost: 100 },
  ];
}

async function largeData(): Promise<Row["figures"]> {
  const { manager, shell } = tenants();
  const large = await shell("large");
  await timed(large, "seq 100000 > part", 0);
  const longestStall = watchStalls();
  await timed(large, "cat $(yes part | head -200) > whole", 0);
  await timed(large, "cat whole >> part", 0);
  await large.run("cat whole", { output: { maxBytes: 51_200, maxLines: 2000 } });
  const stallMs = longestStall();
  await manager.close();
  return [{ name: "longest stall", value: stallMs, unit: "ms", atMost: 100 }];
}

/** The server's and its interpreters', with the pages that they share counted once. It needs Linux. */
function proportionalMegabytes(): number {
  const children = readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").split(" ").filter(Boolean);
  const kibibytes = (pid: string): number =>
    Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1] ?? 0);
  return (["self", ...children].reduce((sum, pid) => sum + kibibytes(pid), 0) * 1024) / 1e6;
}

async function manyTenants(): Promise<Row["figures"]> {
  const { manager, shell } = tenants();
  await pLimit(50).map(Array(TENANTS).keys(), async (index) =>
    timed(await shell(`tenant-${index}`), `echo ${index} > f; cat f`, 0),
  );
  const value = proportionalMegabytes();
  await manager.close();
  return [{ name: "with the interpreters", value, unit: "MB", atMost: 1500 }];
}

export async function* containment(): AsyncIterable<Row> {
  const rows = {
    "beside four runaway commands": besideRunaways,
    "writing, appending and printing 118 MB": largeData,
  };
  for (const [work, measure] of Object.entries(rows))
    if (wanted(work)) yield { work, timings: {}, figures: await measure() };
}

/** A scenario of its own, so that its process holds nothing of other work. */
export async function* crowd(): AsyncIterable<Row> {
  if (process.platform !== "linux") return;
  yield { work: "2,000 open workspaces that have each run a command", timings: {}, figures: await manyTenants() };
}

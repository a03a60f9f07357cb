import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { printed } from "../processes/helpers.ts";
import { testClock } from "../support/clock.ts";
import { hasMinio } from "../support/minio.ts";
import { bucketBehindProxy, machine } from "../workspace/helpers.ts";
import { CURRENT } from "./manual.ts";

const LEASE_MS = 600_000;

test.skipIf(!hasMinio)("each row of the table of requests is exact", async () => {
  const { proxy, proxied } = await bucketBehindProxy();
  const clock = testClock();
  const manager = machine(clock.config);
  const open = (prefix: string, more = {}) => manager.mount({ ...proxied, prefix, leaseMs: LEASE_MS, ...more });
  const rows: string[] = [];
  async function count<T>(what: string, work: () => T): Promise<Awaited<T>> {
    proxy.clear();
    const result = await work();
    const of = (wanted: string) => proxy.requests.filter(({ kind }) => kind === wanted).length;
    expect(of("put") + of("get") + of("list"), what).toBe(proxy.count());
    rows.push(`| ${what} | ${of("put")} | ${of("get")} | ${of("list")} |`);
    return result;
  }

  await count("make a manager's first workspace, which also tests the store", () => open("first"));
  const filesystem = await count("make a new workspace", () => open("small"));
  const shell = new WorkspaceShell({ filesystem, provider: "just-bash" });
  await count("a command that writes, be it one file or 200, up to 8 MiB", () =>
    shell.exec("for n in $(seq 200); do echo $n > $n; done"),
  );
  const written = filesystem.revision;
  await count("a command that reads what is cached", () => shell.exec("cat *"));
  await count("`snapshot`", () => filesystem.snapshot("v1"));
  await count("fork that snapshot", () => open("fork", { from: { prefix: "small", snapshot: "v1" } }));
  await count("close", () => filesystem.close());
  const again = await count("open it again, with a warm cache", () => open("small"));
  await count("a mount that is idle", () => clock.advance(2 * LEASE_MS));
  await count("a write after the lease has lapsed", () => again.rm("/workspace/1"));
  await count("`restore`", () => again.restore(written));
  const large = await open("large");
  await count("a write of 20 MiB", () => large.writeFile("/large", randomBytes(20 * 2 ** 20)));
  await count("close after that, which takes a checkpoint", () => large.close());

  const real = new WorkspaceShell({ filesystem: again, provider: "local" });
  const writer = await real.spawn("read -r line; echo $line > log; echo written; read -r line", { stdin: "pipe" });
  await writer.write("a line\n");
  await printed(writer, "written");
  await count("a save of background work, after the lease has lapsed", async () => {
    const before = again.revision;
    clock.advance(2 * LEASE_MS);
    await expect.poll(() => again.revision, { timeout: 60_000 }).toBeGreaterThan(before);
  });

  const table = CURRENT.page("costs.md").match(/^\| .* \| \d+ \| \d+ \| \d+ \|$/gm);
  expect(table.toSorted()).toEqual(rows.toSorted());
});

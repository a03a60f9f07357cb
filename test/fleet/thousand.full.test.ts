import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { ListObjectsV2Command } from "@aws-sdk/client-s3";
import pLimit from "p-limit";
import { expect, test } from "vitest";
import { json, ok, onTerminal, start } from "../cli/s3cfs.ts";
import { noise } from "../faults/workload.ts";
import { awsEnv, freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { tempDir } from "../support/temp.ts";
import { bucketBehindProxy, digest, machine, mount, reader } from "../workspace/helpers.ts";

const WORKSPACES = 1000;
/**
 * A heap that the SDK and a page of keys fit in, and a thousand mounts do not. Bun has no such flag.
 * Without room for short-lived objects, the prune would spend a third of its time collecting them.
 */
const SMALL_HEAP = { NODE_OPTIONS: "--max-old-space-size=96 --max-semi-space-size=16" };

test.skipIf(!hasMinio)(
  "ls and a killed prune on 1,000 workspaces, beside a running agent",
  { timeout: 1_200_000 },
  async () => {
    const config = await freshBucket();
    const manager = machine();
    await pLimit(16).map(Array(WORKSPACES).keys(), async (index) => {
      await using fs = await manager.mount({ ...config, prefix: `agents/${index}` });
      await fs.writeFile("/name", `${index}`);
    });
    const lastMade = Date.now();
    const place = `s3://${config.bucket}/agents`;
    const env = { ...awsEnv(config), ...SMALL_HEAP, XDG_CACHE_HOME: tempDir() };
    expect(await json(["ls", place], { env })).toHaveLength(WORKSPACES);
    const listing = onTerminal(["ls", place], { env });
    await listing.see("Listing: ");
    await listing.see("1,000 workspaces (");

    const agent = await mount({ ...config, prefix: "agents/7" });
    let written = 0;
    let isWorking = true;
    const working = (async () => {
      // The pause leaves the cores to the prune, and is far within its `--idle`.
      for (; isWorking; await setTimeout(100)) await agent.writeFile("/count", `${++written}`);
    })();
    await expect.poll(() => Date.now() - lastMade, { timeout: 60_000 }).toBeGreaterThan(12_000);
    const prune = ["prune", place, "--idle", "10s", "--yes"];
    const killed = start(prune, { env });
    let lines = 0;
    for await (const chunk of killed.stdout) {
      lines += String(chunk).split("\n").length - 1;
      if (lines >= 200) killed.kill("SIGKILL");
    }
    const left = (await json(["ls", place], { env })).length;
    expect(left).toBeGreaterThan(1);
    expect(left).toBeLessThanOrEqual(WORKSPACES - 200);

    const again = onTerminal(prune, { env });
    await again.see("Pruning: ");
    expect((await again.ended).code).toBe(0);
    isWorking = false;
    await working;
    expect(await json(["ls", place], { env })).toMatchObject([{ prefix: "agents/7" }]);
    const fresh = await reader({ ...config, prefix: "agents/7" });
    expect([await fresh.readFile("/count", "utf8"), await fresh.check()]).toEqual([`${written}`, { problems: [] }]);
  },
);

test.skipIf(!hasMinio)("a copy that gets SIGKILL finishes when run again", { timeout: 600_000 }, async () => {
  const { direct, proxied } = await bucketBehindProxy(100);
  const source = await mount({ ...direct, prefix: "from" });
  for (let file = 0; file < 100; file++) await source.writeFile(`/${file}`, noise(file, 1 << 20));
  const args = ["copy", `s3://${direct.bucket}/from`, `s3://${direct.bucket}/to`];
  const env = awsEnv(proxied);
  const killed = start(args, { env });
  await expect.poll(() => keysUnder(direct, "to/"), { timeout: 60_000, interval: 10 }).toBeGreaterThan(2);
  killed.kill("SIGKILL");
  expect(await once(killed, "exit")).toEqual([null, "SIGKILL"]);
  await expect(reader({ ...direct, prefix: "to" })).rejects.toThrow();

  await source.writeFile("/later", "beside the copy");
  await ok(args, { env });
  const copy = await reader({ ...direct, prefix: "to" });
  expect([await copy.check(), await copy.history()]).toEqual([{ problems: [] }, await source.history()]);
  expect(digest(await copy.readFile("/99"))).toBe(digest(noise(99, 1 << 20)));
});

async function keysUnder(config, prefix: string): Promise<number> {
  const client = s3Client(config);
  const listing = client.send(new ListObjectsV2Command({ Bucket: config.bucket, Prefix: prefix }));
  return (await listing.finally(() => client.destroy())).KeyCount;
}

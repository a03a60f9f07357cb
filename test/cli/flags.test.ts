import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { bytesUnder } from "../support/files.ts";
import { awsEnv, freshBucket, hasMinio } from "../support/minio.ts";
import { startProxy } from "../support/proxy.ts";
import { tempDir } from "../support/temp.ts";
import { folderOf } from "../support/tree.ts";
import { json, mount, ok, s3cfs, start } from "./s3cfs.ts";

/** Three commits, each labelled with what it wrote, by a writer that is still there. */
async function withHistory() {
  const directory = tempDir();
  const fs = await mount({ directory, name: "the-agent" });
  const commit = (label: string) => fs.batch((inner) => inner.writeFile("/file", label), { label });
  for (const label of ["one", "two", "three"]) await commit(label);
  return { fs, commit, options: { env: { S3CFS_WORKSPACE: directory } } };
}

test.each(["-n", "--no-stdin"])("exec %s leaves stdin unread", async (flag) => {
  const result = await json(["exec", flag, "--cwd", "/", "pwd; cat"], { input: "unread" });
  expect(result).toMatchObject({ stdout: "/\n", stderr: "", exitCode: 0 });
});

test("log takes --limit, and -f prints the last commits and then each new one", async () => {
  const { fs, commit, options } = await withHistory();
  expect(await json(["log", "--limit", "1", "--before", `${fs.revision}`], options)).toMatchObject([{ label: "two" }]);
  const lines = createInterface({ input: start(["log", "-f", "-n", "1"], options).stdout })[Symbol.asyncIterator]();
  expect((await lines.next()).value).toMatch(/ three$/);
  await commit("four");
  expect((await lines.next()).value).toMatch(/ four$/);
});

test("status shows the lease's holder and the stored bytes", async () => {
  const { fs, options } = await withHistory();
  expect(await json(["status"], options)).toMatchObject({
    revision: fs.revision,
    files: 1,
    bytes: 5,
    storedBytes: expect.any(Number),
    lease: { holder: expect.stringContaining("the-agent"), expiresInMs: expect.any(Number) },
  });
});

test("export takes --exclude more than once", async () => {
  const [directory, target] = [tempDir(), tempDir()];
  await (await mount({ directory })).importFrom({ directory: folderOf({ "a.txt": "", "sub/b": "", "c.log": "" }) });
  await ok(["export", target, "--exclude", "*.txt", "--exclude", "sub/", "-w", directory]);
  expect(readdirSync(target)).toEqual(["c.log"]);
});

test("--cache-size bounds the folder that --cache-dir names", async () => {
  const [directory, whole, bounded] = [tempDir(), tempDir(), tempDir()];
  const size = 3 * 2 ** 20;
  await (await mount({ directory })).writeFile("/file", randomBytes(size));
  const read = ["exec", "-n", "--readonly", "-w", directory, "cat /file > /dev/null", "--cache-dir"];
  await Promise.all([ok([...read, whole]), ok([...read, bounded, "--cache-size", "2"])]);
  expect(bytesUnder(whole)).toBeGreaterThanOrEqual(size);
  expect(bytesUnder(bounded)).toBeLessThan(size);
  expect(bytesUnder(bounded)).toBeGreaterThan(size / 10);
});

test.skipIf(!hasMinio)("--region signs the requests, and --store-timeout ends the retries", async () => {
  const config = await freshBucket();
  const proxy = await startProxy(config.endpoint);
  onTestFinished(() => proxy.close());
  await mount(config);
  const status = ["status", "-w", `s3://${config.bucket}`, "--endpoint-url", proxy.endpoint];
  const options = { env: awsEnv(config) };
  await ok([...status, "--region", "eu-north-1"], options);
  expect(proxy.requests[0]?.headers.authorization).toContain("/eu-north-1/");

  // One failure outlasts this timeout. Under the default one, the next tries would succeed.
  let failures = 4;
  proxy.latencyMs = 100;
  proxy.fault = () => (failures-- > 0 ? { type: "status", status: 503 } : undefined);
  const silent = await s3cfs([...status, "--store-timeout", "50ms"], options);
  expect(silent).toMatchObject({ code: 1, stderr: expect.stringContaining("EIO") });
});

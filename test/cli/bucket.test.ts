import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ListObjectsV2Command } from "@aws-sdk/client-s3";
import { describe, expect, onTestFinished, test } from "vitest";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { awsEnv, freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { startProxy } from "../support/proxy.ts";
import { RXJS_FILE_COUNT, rxjsDir } from "../support/rxjs.ts";
import { tempDir } from "../support/temp.ts";
import { describeTree, folderOf } from "../support/tree.ts";
import { json, mount, ok, s3cfs, start } from "./s3cfs.ts";

/** The program reaches the bucket through the proxy, so every request there is its own. */
async function setUp() {
  const config = await freshBucket();
  const proxy = await startProxy(config.endpoint);
  const client = s3Client(config);
  onTestFinished(async () => {
    client.destroy();
    await proxy.close();
  });
  const url = `s3://${config.bucket}`;
  const env = { ...awsEnv({ ...config, endpoint: proxy.endpoint }), S3CFS_WORKSPACE: `${url}/agent` };
  const keys = async () => (await client.send(new ListObjectsV2Command({ Bucket: config.bucket }))).Contents ?? [];
  return { config, proxy, url, env, keys };
}

describe.skipIf(!hasMinio)("on MinIO", () => {
  test("rxjs goes in with at most 20 requests, and comes out identical", async () => {
    const { proxy, env } = await setUp();
    expect(await json(["import", rxjsDir], { env })).toMatchObject({ files: RXJS_FILE_COUNT, changed: true });
    expect(proxy.count()).toBeLessThanOrEqual(20);

    const target = tempDir();
    proxy.clear();
    await ok(["export", target, "--cache-dir", tempDir()], { env });
    expect(describeTree(target)).toEqual(describeTree(rxjsDir));
    expect(proxy.count()).toBeLessThanOrEqual(20);
    expect((await ok(["import", target], { env })).stderr).toContain("Nothing changed");
  });

  test("log, diff and the other lookers follow a running agent, and write nothing", async () => {
    const { config, proxy, env } = await setUp();
    const filesystem = await mount({ ...config, prefix: "agent", leaseMs: 600_000 });
    const agent = new AcceleratedJustBashShell({ filesystem });
    await agent.exec("echo first > notes");
    const since = String(filesystem.revision);
    let followed = "";
    start(["log", "--follow"], { env }).stdout.on("data", (chunk) => {
      followed += chunk;
    });
    await expect.poll(() => followed, { timeout: 60_000 }).toContain("echo first");

    let looking = true;
    const commands = ["echo first > notes"];
    const step = async () => {
      commands.push(`echo step-${commands.length} >> notes; sleep 0.05`);
      expect(await agent.exec(commands.at(-1))).toMatchObject({ exitCode: 0, stderr: "" });
    };
    await step();
    const working = (async () => {
      while (looking) await step();
    })();
    try {
      expect((await ok(["log"], { env })).stdout).toContain("echo step-1 >> notes");
      expect((await ok(["diff", since], { env })).stdout).toContain(" first\n+step-1\n");
      for (const args of [["status"], ["check"], ["snapshot", "--list"], ["export", tempDir()]])
        await ok(args, { env });
    } finally {
      looking = false;
      await working;
    }

    const labels = () =>
      followed
        .trimEnd()
        .split("\n")
        .map((line) => line.split("Z  ")[1]);
    await expect.poll(labels, { timeout: 60_000 }).toEqual(commands);
    expect(new Set(proxy.requests.map(({ kind }) => kind))).toEqual(new Set(["get", "list"]));
  });

  test("a fork in the same bucket shares data, and bars its parent's destruction", async () => {
    const { config, proxy, url, env } = await setUp();
    const fs = await mount({ ...config, prefix: "agent" });
    await fs.importFrom({ directory: folderOf({ data: crypto.getRandomValues(Buffer.alloc(60_000)) }) });
    await fs.snapshot("base");
    await fs.close();

    expect(await json(["fork", "base", `S3://${config.bucket}//a 100%/`], { env })).toMatchObject({ copied: false });
    expect(proxy.requests.reduce((sum, { requestBytes }) => sum + requestBytes, 0)).toBeLessThan(16_384);
    expect(await json(["status", "-w", `${url}/a 100%`], { env })).toMatchObject({
      bytes: 60_000,
      forkOf: { snapshot: "base" },
    });
    expect((await s3cfs(["fork", "base", `${url}/a 100%`], { env })).stderr).toContain("EEXIST");
    expect(await s3cfs(["destroy", "--yes"], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("ENOTEMPTY"),
    });
  });

  test("a folder workspace reaches plain objects through --endpoint, or a --profile", async () => {
    const { config, url } = await setUp();
    const { AWS_ENDPOINT_URL, ...variables } = awsEnv(config);
    const cwd = folderOf({ "in/file": "x" });
    await ok(["import", "in"], { cwd });
    await ok(["export", `${url}/plain`, "--endpoint", config.endpoint], { cwd, env: variables });

    const { accessKeyId, secretAccessKey } = config.credentials;
    const settings = `endpoint_url = ${config.endpoint}\naws_access_key_id = ${accessKeyId}\naws_secret_access_key = ${secretAccessKey}`;
    writeFileSync(join(cwd, "aws"), `[profile local]\n${settings}\n`);
    const env = { AWS_CONFIG_FILE: join(cwd, "aws") };
    expect(await json(["import", `${url}/plain`, "/back", "--profile", "local"], { cwd, env })).toMatchObject({
      files: 1,
    });
  });

  test("Ctrl-C stops an import, which leaves nothing and frees the lease", async () => {
    const { config, proxy, url, env } = await setUp();
    const fs = await mount({ ...config, prefix: "other" });
    await fs.importFrom({ directory: folderOf({ a: "x", b: "x" }) });
    await fs.exportTo({ bucket: config.bucket, prefix: "plain" });
    const child = start(["import", `${url}/plain`], { env });
    proxy.fault = ({ key }) => (key === "plain/b" && child.kill("SIGINT") ? { type: "hold" } : undefined);

    expect(await once(child, "close")).toEqual([130, null]);
    expect(await json(["status"], { env })).toMatchObject({ files: 0, lease: null });
  });

  test.each([
    ["a sound store", () => undefined, {}, undefined],
    [
      "ignored conditions",
      ({ kind }) => (kind === "put" ? { type: "strip-conditions" } : undefined),
      { "create-only": "failed", "compare-and-swap": "failed" },
      /need conditional writes/,
    ],
    [
      "no listing",
      ({ kind }) => (kind === "list" ? { type: "status", status: 403 } : undefined),
      { list: "failed" },
      /allow s3:ListBucket/,
    ],
  ])("doctor reports %s, and cleans up", async (_, fault, failures, advice) => {
    const { proxy, env, keys } = await setUp();
    proxy.fault = fault;
    const { code, stdout } = await s3cfs(["doctor", "--json"], { env });
    const { checks } = JSON.parse(stdout);

    const names = ["credentials", "write", "list", "create-only", "compare-and-swap", "range reads", "delete"];
    expect(checks).toMatchObject(names.map((name) => ({ name, status: failures[name] ?? "ok" })));
    expect(checks[0].ms).toBeGreaterThan(0);
    expect(code).toBe(advice ? 1 : 0);
    if (advice) expect(stdout).toMatch(advice);
    expect(proxy.requests.filter(({ kind, key }) => kind === "put" && !key.startsWith("agent/.s3cfs/doctor/"))).toEqual(
      [],
    );
    expect(await keys()).toEqual([]);
  });

  test("doctor names wrong credentials, and what it could not delete", async () => {
    const { proxy, env } = await setUp();
    expect(await s3cfs(["doctor"], { env: { ...env, AWS_SECRET_ACCESS_KEY: "wrong" } })).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(
        /^FAILED +credentials +EACCES.*renew them\n(skipped .*\n){6}((ok|no) +provider .*\n){3,}$/,
      ),
    });
    proxy.fault = ({ kind }) => (kind === "delete" ? { type: "status", status: 403 } : undefined);
    expect(await s3cfs(["doctor"], { env })).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/FAILED +delete .*s3:DeleteObject/),
      stderr: expect.stringContaining("could not clean up"),
    });
  });
});

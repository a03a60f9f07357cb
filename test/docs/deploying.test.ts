import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { projectWithPackage } from "../flue/project.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { awsEnv, freshBucket, hasMinio } from "../support/minio.ts";
import { freePort } from "../support/ports.ts";
import { tempDir } from "../support/temp.ts";
import { mount } from "../workspace/helpers.ts";
import { examples } from "./examples.ts";
import { CURRENT } from "./manual.ts";

describe.skipIf(!hasMinio || process.versions.bun)("what the page on deploying runs", () => {
  let project: string;
  beforeAll(async () => {
    project = await projectWithPackage();
  }, 300_000);

  /** With only these variables, and a home that cannot be made. */
  function start(args: string[], variables: Record<string, string>) {
    const env = { PATH: process.env.PATH, HOME: "/dev/null/home", NODE_NO_WARNINGS: "1", ...variables };
    const child = spawn(process.execPath, args, { cwd: project, env, stdio: ["pipe", "pipe", "inherit"] });
    onTestFinished(() => void child.kill("SIGKILL"));
    return child;
  }

  test.skipIf(!hasBubblewrap)("server.js, as the Dockerfile starts it, hands over at a SIGTERM", async () => {
    const config = await freshBucket();
    copyFileSync(join(project, "node_modules/s3-bun-cached-fs/deploy/server.js"), join(project, "server.js"));
    const dockerfile = CURRENT.file("deploy/docker/Dockerfile");
    const instruction = (name: string) => new RegExp(`^${name} (.*)`, "m").exec(dockerfile)[1];

    async function serve(more = {}) {
      const [volume, port] = [tempDir(), await freePort()];
      const ofImage = instruction("ENV").replaceAll(instruction("VOLUME"), volume).split(" ");
      const ours = { ...awsEnv(config), BUCKET: config.bucket, TOKEN: "token", PORT: `${port}`, ...more };
      const [, ...args] = JSON.parse(instruction("CMD"));
      const child = start(args, { ...Object.fromEntries(ofImage.map((pair) => pair.split("="))), ...ours });
      const url = `http://127.0.0.1:${port}`;
      await vi.waitFor(async () => expect((await fetch(`${url}/healthz`)).status).toBe(200), { timeout: 60_000 });
      const post = (name: string, body: string, token = "token") =>
        fetch(`${url}/workspaces/${name}`, { method: "POST", body, headers: { authorization: `Bearer ${token}` } });
      return { post, volume, stop: () => child.kill("SIGTERM") && once(child, "exit") };
    }

    const [first, second] = await Promise.all([serve({ PROVIDER: '{"type":"bubblewrap"}' }), serve()]);
    expect((await first.post("ann", "true", "guess")).status).toBe(401);
    expect((await first.post("ann%2f..", "true")).status).toBe(404);
    expect(await (await first.post("ann", "git init -qb main")).json()).toMatchObject({ exitCode: 0 });
    expect(readdirSync(first.volume).sort()).toEqual(["cache", "data"]);
    expect(await first.stop()).toEqual([0, null]);
    // This would get EBUSY, had the lease not been released.
    await (await mount({ ...config, prefix: "agents/ann" })).close();
    expect(await (await second.post("ann", "cat .git/HEAD")).json()).toMatchObject({
      stdout: "ref: refs/heads/main\n",
    });
  });

  test.for(examples("serverless"))("the handler holds nothing while it is frozen", async ({ blocks: [code] }) => {
    const config = await freshBucket();
    // Without the wait, a lease that was kept would be EBUSY.
    writeFileSync(
      join(project, "host.ts"),
      `${code.replace("my-bucket", config.bucket).replace(/leaseWaitMs: \w+/, "leaseWaitMs: 0")}
      import { createInterface } from "node:readline";
      for await (const command of createInterface(process.stdin))
        console.log(JSON.stringify(await handler({ workspace: "ann", command })));`,
    );
    const [one, two] = [1, 2].map(() => {
      const child = start(["host.ts"], { ...awsEnv(config), TMPDIR: tempDir() });
      const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
      return async (command: string) => {
        child.kill("SIGCONT");
        child.stdin.write(`${command}\n`);
        const { value } = await lines.next();
        child.kill("SIGSTOP");
        return JSON.parse(value);
      };
    });
    await one("echo one >> log");
    await two("echo two >> log");
    expect(await one("echo three >> log; cat log")).toMatchObject({ stdout: "one\ntwo\nthree\n", exitCode: 0 });
  });
});

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { promisify } from "node:util";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { awsEnv, freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { packed } from "../support/packed.ts";
import { folderOf } from "../support/tree.ts";
import { mount, reader } from "../workspace/helpers.ts";
import { examples } from "./examples.ts";

const { bin } = await packed();

async function bash(script: string, cwd: string, env = {}): Promise<string> {
  const whole = `set -eo pipefail; exec 2>&1; s3cfs() { "$RUNTIME" "$S3CFS" "$@"; }\n${script}`;
  const options = { cwd, env: { ...process.env, ...env, RUNTIME: process.execPath, S3CFS: bin } };
  const running = promisify(execFile)("bash", ["-c", whole], options);
  running.child.stdin.end();
  return (await running.catch((error) => Promise.reject(new Error(error.stdout)))).stdout;
}

test.for(examples("readmeTerminal"))("the README's terminal prints what it shows ($manual)", async ({ blocks }) => {
  const project = folderOf({ "config.ts": "export const retries = 3;\n", "README.md": "# Title\n" });
  const lines = blocks[0].replaceAll("/tmp/project", project).split("\n");
  const script = lines.flatMap((line) => (line.startsWith("$ ") ? line.slice(2) : [])).join("\n");
  const timeless = (text: string) => text.replace(/\d{4}-\S+Z/g, "TIME").replace(/^Created .*\n/, "");
  expect(timeless(await bash(script, folderOf({})))).toBe(timeless(lines.filter((line) => line[0] !== "$").join("\n")));
});

const PROJECT = {
  "src/index.ts": "// TODO\n",
  "my notes": "",
  "logo.png": "\x89PNG",
  "package.json": JSON.stringify({ scripts: { test: "true", build: "echo built" } }),
  // It has no dependency, and with these npm asks no registry.
  ".npmrc": "offline=true\naudit=false\nupdate-notifier=false\n",
};

test.runIf(hasMinio && hasBubblewrap && existsSync("/usr/bin/npm")).for(examples("commands"))(
  "$blocks.0 ($manual)",
  async ({ blocks: [example] }) => {
    const config = await freshBucket();
    const client = s3Client(config);
    await client.send(new PutObjectCommand({ Bucket: config.bucket, Key: "reports/a", Body: "a" }));
    client.destroy();
    const directory = folderOf(PROJECT);
    const base = await mount({ ...config, prefix: "base" });
    await base.importFrom({ directory });
    await base.snapshot("before-upgrade");
    for (let turn = 1; turn <= 12; turn++) {
      await base.batch((fs) => fs.writeFile(`/workspace/${turn}`, "x\n"), { tags: { turn: `${turn}` } });
    }
    const fork = await mount({ ...config, prefix: "agents/bob", from: { prefix: "base", snapshot: "before-upgrade" } });
    await fork.writeFile("/workspace/bob", "x\n");
    await Promise.all([base.close(), fork.close()]);
    const env = { ...awsEnv(config), S3CFS_WORKSPACE: `s3://${config.bucket}/base` };
    await expect(bash(example.replaceAll("my-bucket", config.bucket), directory, env)).resolves.not.toContain(
      "s3cfs: ",
    );
  },
);

test.runIf(hasMinio).for(examples("mcpConfiguration"))("an MCP client starts it so ($manual)", async ({ blocks }) => {
  const config = await freshBucket();
  const { args, env } = JSON.parse(blocks[0].replace("my-bucket", config.bucket)).mcpServers.workspace;
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, ...server } = awsEnv(config);
  const keys = `aws_access_key_id=${AWS_ACCESS_KEY_ID}\naws_secret_access_key=${AWS_SECRET_ACCESS_KEY}`;
  const cwd = folderOf({ keys: `[${env.AWS_PROFILE}]\n${keys}\n` });
  const client = new Client({ name: "test", version: "1" });
  onTestFinished(() => client.close());
  await client.connect(
    new StdioClientTransport({
      command: process.execPath,
      args: [bin, ...args.slice(1)],
      cwd,
      env: { ...process.env, ...server, ...env, AWS_SHARED_CREDENTIALS_FILE: "keys" },
    }),
  );
  await client.callTool({ name: "bash", arguments: { command: "echo hello > note" } });
  const fs = await reader({ ...config, prefix: "agents/alice" });
  expect(await fs.readFile("/workspace/note", "utf8")).toBe("hello\n");
});

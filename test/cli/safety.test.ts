import { once } from "node:events";
import { expect, test } from "vitest";
import { awsEnv, hasMinio } from "../support/minio.ts";
import { bucketBehindProxy, folder, mount, reader } from "../workspace/helpers.ts";
import { json, ok, s3cfs, start } from "./s3cfs.ts";

const request = (id: number, command: string) =>
  `${JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params: { name: "bash", arguments: { command } } })}\n`;

/** Never yields, so it does not see that it is told to stop. */
const BUSY = "awk 'function f(n) { return n < 2 ? 1 : f(n - 1) + f(n - 2) } BEGIN { print f(60) }'";

function printed(stream) {
  let text = "";
  stream.on("data", (chunk) => {
    text += chunk;
  });
  return (expected: string) => expect.poll(() => text, { timeout: 60_000, interval: 10 }).toContain(expected);
}

test.each([[["exec", "-n", "true"]], [["run", "-n", "--provider", "local", "true"]], [["shell"]], [["mcp"]]])(
  "%j says once that it has created a workspace, also to a script",
  async ([name, ...rest]) => {
    const { directory } = folder();
    const args = [name, "-w", directory, "--prefix", "typo", ...rest];
    expect(await ok(args, { input: "" })).toMatchObject({
      stdout: "",
      stderr: `Created a workspace at ${directory}/typo.\n`,
    });
    expect((await ok(args, { input: "" })).stderr).toBe("");
  },
);

test.each([
  [["prune", ".", "--idle", "0", "--yes", "-w", "one"], "--workspace would be ignored"],
  [["destroy", "--yes", "--prefix", ""], "It is empty"],
  [["destroy", "--yes", "elsewhere"], "too many arguments"],
  [["diff", "0", "--name-only", "--patch"], "cannot be used with"],
  [["show", "HEAD:f", "--stat"], "printed as it is"],
  [["run", "--service", "web", "true"], "--service needs --detach"],
  [["run", "--detach", "--service", "", "true"], "Give a name"],
  [["exec", "--provider", "just-bash", "--autosave-ms", "100", "true"], "takes none of their options"],
  [["log", "-3", "-n", "5"], "one of -COUNT"],
])("%j is misuse", async (args, said) => {
  const { directory } = folder();
  await (await mount({ directory })).close();
  const result = await s3cfs(args, { cwd: directory, env: { S3CFS_WORKSPACE: directory } });
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(said) });
  await reader({ directory });
});

test("mcp commits at repeated signals", async () => {
  const place = folder();
  const server = start(["mcp", "-w", place.directory]);
  const sees = printed(server.stdout);
  server.stdin.write(request(1, "echo kept > file; sleep 100"));
  server.stdin.write(request(2, "until [ -s file ]; do sleep 0.05; done"));
  await sees('"id":2');
  server.kill("SIGINT");
  server.kill("SIGTERM");
  server.kill("SIGHUP");
  await once(server, "close");
  await sees("[Exit code 130]");
  expect(await (await mount(place)).readFile("/workspace/file", "utf8")).toBe("kept\n");
});

test("mcp commits what a busy command has written, as that command's", async () => {
  const place = folder();
  const server = start(["mcp", "-w", place.directory]);
  const sees = printed(server.stdout);
  server.stdin.write(request(1, `echo kept > file; ${BUSY}`));
  server.stdin.write(request(2, "until [ -s file ]; do sleep 0.05; done"));
  await sees('"id":2');
  server.kill("SIGINT");
  server.kill("SIGTERM");
  await once(server, "close");
  const fs = await reader(place);
  const [last] = await fs.history();
  expect(last.exitCode).toBe(130);
  expect(await fs.readFile("/workspace/file", "utf8")).toBe("kept\n");
  expect((await fs.history()).filter(({ label }) => label === undefined)).toEqual([]);
});

test.skipIf(!hasMinio)("a background failure is on stderr, and in status until gc succeeds", async () => {
  const { direct, proxy, proxied } = await bucketBehindProxy();
  const options = { env: { ...awsEnv(proxied), S3CFS_WORKSPACE: `s3://${direct.bucket}` } };
  await ok(["exec", "-n", "echo a > f"], options);
  const refused = { type: "status", status: 403, code: "AccessDenied" } as const;
  proxy.fault = ({ kind, key }) => (kind === "put" && key.includes("checkpoints/") ? refused : undefined);
  expect((await ok(["exec", "-n", "echo b > f"], options)).stderr).toMatch(/^s3cfs: .*'checkpoint' failed .*EACCES/);
  expect((await ok(["status"], options)).stdout).toMatch(
    /^failure +checkpoint at \d{4}.*: EACCES: a checkpoint was not/m,
  );
  expect((await json(["status"], options)).lastFailure).toMatchObject({ task: "checkpoint", code: "EACCES" });
  proxy.fault = undefined;
  await ok(["gc", "--keep", "0"], options);
  expect(await json(["status"], options)).not.toHaveProperty("lastFailure");
});

test("run commits at repeated signals", async () => {
  const place = folder();
  const script = "trap 'echo stopping' TERM; echo kept > file; echo ready; while :; do sleep 0.05; done";
  const child = start(["run", "-w", place.directory, "-n", "--provider", "local", "bash", "-c", script]);
  const sees = printed(child.stdout);
  await sees("ready");
  child.kill("SIGTERM");
  await sees("stopping");
  child.kill("SIGTERM");
  expect((await once(child, "close"))[0]).toBe(143);
  expect(await (await mount(place)).readFile("/workspace/file", "utf8")).toBe("kept\n");
});

import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { S3CachedFsManager } from "../../src/index.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { json, mount, ok, s3cfs, start } from "./s3cfs.ts";

const UNTIL_GO = "until [ -e go ]; do sleep 0.05; done";

function setUp() {
  const [directory, checkoutRoot] = [tempDir(), tempDir()];
  const env = { S3CFS_WORKSPACE: directory, S3CFS_PROVIDER: hasBubblewrap ? "bubblewrap" : "local" };
  const args = (rest: string[]) => ["--checkout-dir", checkoutRoot, ...rest];
  // Ends what a failed test has left running.
  onTestFinished(async () => {
    const manager = new S3CachedFsManager({ cacheRoot: tempDir(), checkoutRoot });
    await manager.destroy({ directory, leaseWaitMs: 60_000 }).finally(() => manager.close());
  });
  return {
    directory,
    run: (...rest: string[]) => s3cfs(args(rest), { env }),
    json: (...rest: string[]) => json(args(rest), { env }),
    start: (...rest: string[]) => start(args(rest), { env }),
    detach: async (script: string, ...flags: string[]) =>
      (await ok(args(["run", "--detach", ...flags, "sh", "-c", script]), { env })).stdout.trim(),
    read: async (name: string) => (await mount({ directory, mode: "readonly" })).readFile(`/workspace/${name}`, "utf8"),
  };
}

test("a detached process is listed, followed to its end, and committed once", async () => {
  const cli = setUp();
  const id = await cli.detach(`echo first; ${UNTIL_GO}; echo second >&2; echo built > out; exit 3`);
  expect((await cli.run("ps")).stdout).toMatch(new RegExp(`^${id}  \\S+Z  running  sh -c 'echo first; .*\n$`));
  const follower = cli.start("logs", "-f", "--wait", "1m", id.slice(0, 6).toUpperCase());
  const ended = Promise.all([text(follower.stderr), once(follower, "exit")]);
  expect(String(await once(follower.stdout, "data"))).toBe("first\n");
  // This command takes charge of the process, and closes just after that has ended.
  const release = "touch go; until [ -e out ]; do sleep 0.01; done; sleep 0.05";
  expect(await cli.run("run", "sh", "-c", release)).toMatchObject({ code: 0 });
  expect(await ended).toEqual(["second\n", [0, null]]);
  expect(await cli.read("out")).toBe("built\n");

  expect(await cli.json("ps")).toMatchObject([{ id, state: "exited", exitCode: 3, unsaved: false }]);
  expect(await cli.run("logs", id)).toMatchObject({ code: 0, stdout: "first\n", stderr: "second\n" });
  const history = await cli.json("log");
  expect(await cli.run("wait", id)).toMatchObject({ code: 3 });
  expect(await cli.json("log")).toEqual(history);
});

test("kill passes on a signal, or ends the process and commits, whatever its provider options", async () => {
  const cli = setUp();
  const script = "trap 'echo heard | tee out' USR1; echo ready; while :; do sleep 0.05; done 2>/dev/null";
  const id = await cli.detach(script, "--local-path", "cache");
  const follower = cli.start("logs", "-f", id);
  await once(follower.stdout, "data");
  const heard = once(follower.stdout, "data");
  expect(await cli.json("kill", "-s", "usr1", id)).toEqual({ id, signal: "SIGUSR1" });
  await heard;
  follower.kill("SIGINT");
  expect(await once(follower, "exit")).toEqual([130, null]);
  expect(await cli.json("kill", id)).toMatchObject({ id, exitCode: 143 });
  expect(await cli.read("out")).toBe("heard\n");
});

test("ps takes no lease and shows unsaved work, and wait fails if another writer came first", async () => {
  const cli = setUp();
  const id = await cli.detach(`trap 'echo lost > out; exit 0' USR1; echo ready; ${UNTIL_GO}`);
  await expect.poll(async () => (await cli.run("logs", id)).stdout, { timeout: 60_000 }).toBe("ready\n");
  await cli.json("kill", "-s", "USR1", id);
  const other = await mount({ directory: cli.directory });
  await expect.poll(async () => (await cli.run("ps")).stdout, { timeout: 60_000 }).toContain("exited 0, unsaved");
  await other.mkdir("/workspace", { recursive: true });
  await other.writeFile("/workspace/out", "theirs");
  await other.close();
  expect(await cli.run("wait", id)).toMatchObject({ code: 1, stderr: expect.stringContaining("ESTALE") });
  expect((await cli.run("ps")).stdout).toContain("exited 0, not saved: ESTALE");
  expect(await cli.run("logs", "../..")).toMatchObject({ code: 1, stderr: expect.stringContaining("no process") });
});

test("a service is started once, and ps shows its name", async () => {
  const cli = setUp();
  const flags = ["--service", "web", "--autosave-ms", "60000"];
  const id = await cli.detach(UNTIL_GO, ...flags);
  expect(await cli.detach(UNTIL_GO, ...flags)).toBe(id);
  expect((await cli.run("ps")).stdout).toMatch(new RegExp(`^${id}  \\S+Z  running  \\[web\\] sh -c .*\n$`));
  expect(await cli.json("ps")).toMatchObject([{ id, service: "web" }]);
});

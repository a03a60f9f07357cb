import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { awsEnv, freshBucket, hasMinio } from "../support/minio.ts";
import { checkout, userEnv } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";

/** With the machine's own Node, however old, and with no model's key. */
function npmStart(args: string[], variables = {}) {
  const env = { PATH: userEnv().PATH, HOME: tempDir(), npm_config_update_notifier: "false", ...variables };
  return promisify(execFile)("npm", ["start", "--silent", "--", ...args], { cwd: checkout, env });
}

// npm chooses the runtime, so running this under both of vitest's would only repeat it.
describe.skipIf(process.versions.bun)("npm start", () => {
  test("carries on from its own files", async () => {
    const directory = join(tempDir(), "workspace");
    const first = await npmStart(["--directory", directory, "it's", "$(the) first"]);
    expect(first).toEqual({ stdout: expect.stringContaining("This is run 1."), stderr: "" });
    expect(readdirSync(directory)).toEqual([".s3cfs"]);
    const { stdout } = await npmStart(["--directory", directory]);
    expect(stdout).toMatch(/ {2}Run 1 at .*: it's \$\(the\) first\n {2}Run 2 at .*This is run 2\./s);
  });

  test.skipIf(!hasBubblewrap)("runs a test and makes a git commit under bubblewrap, and carries on", async () => {
    const args = ["--directory", tempDir(), "--provider", "bubblewrap"];
    expect(await npmStart(args)).toEqual({ stdout: expect.stringMatching(/pass 1\n.*This is run 1\./s), stderr: "" });
    expect((await npmStart(args)).stdout).toMatch(/pass 1\n.* Add run 2\n +\w+ Add run 1\n.*This is run 2\./s);
  });

  test.skipIf(!hasMinio)("takes a bucket, and a real model, for which it asks a key", async () => {
    const bucket = await freshBucket();
    const args = ["--bucket", bucket.bucket, "--prefix", "demo"];
    expect((await npmStart(args, awsEnv(bucket))).stdout).toContain("This is run 1.");
    await expect(npmStart([...args, "--model", "anthropic/claude-sonnet-4-6"], awsEnv(bucket))).rejects.toMatchObject({
      code: 1,
      stdout: expect.stringContaining(`Files in the workspace in ${bucket.bucket}: 2`),
      stderr: expect.stringContaining("Provider is not configured: anthropic"),
    });
  });
});

import { describe, expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { awsEnv, freshBucket, hasMinio } from "../support/minio.ts";
import { MINIO_KMS_KEY } from "../support/minio-server.ts";
import { examples } from "./examples.ts";
import { MOUNT, runProgram } from "./program.ts";

const END = '\nconsole.log("ran to the end");';

describe.for([
  "attach",
  "history",
  "list",
  "backups",
  ...(hasBubblewrap ? ["background", "spawn", "remote", "secrets", "network"] : []),
])("the example of %s", (name) => {
  test.for(examples(name))("runs, and its assertions hold ($manual)", async ({ blocks }) => {
    const program = blocks.join("\n");
    expect(program).toContain("manager.close()");
    expect(await runProgram(program + END)).toBe("ran to the end\n");
  });
});

test.for(examples("readmeProgram"))("the README's program runs ($manual)", async ({ blocks: [program] }) => {
  expect(await runProgram(program)).toBe("hello\n\n");
});

test.for(examples("git"))("the recipe for git runs ($manual)", async ({ blocks: [commands, example] }) => {
  expect(await runProgram(MOUNT + example, { files: { "git.mjs": commands } })).toBe("Add a.txt\n\n");
});

test.for(examples("exec"))("a shell and a plain Bash run ($manual)", async ({ blocks }) => {
  const program = `${MOUNT}
    import { Bash } from "just-bash";
    import { AcceleratedJustBashFs } from "s3-bun-cached-fs/just-bash";
    await filesystem.mkdir("/workspace");
    await filesystem.writeFile("/workspace/a", "TODO");
    ${blocks.join("\n")}
    console.log((await bash.exec("grep -c '^./a:1:TODO' todo.txt")).stdout);`;
  expect(await runProgram(program)).toBe("1\n\n");
});

test.skipIf(!hasMinio).for(examples("mounts"))("the mounts of a bucket open ($manual)", async ({ blocks }) => {
  const config = await freshBucket();
  const mounts = blocks
    .join("")
    .replaceAll("my-bucket", config.bucket)
    .replace("http://localhost:9000", config.endpoint)
    .replace("alias/tenant-42", MINIO_KMS_KEY);
  const program = `${MOUNT} const credentials = ${JSON.stringify(config.credentials)};
    ${mounts.replaceAll(/await manager.mount(.*);/g, "await (await manager.mount$1).close();")}`;
  expect(await runProgram(program + END, { env: awsEnv(config) })).toBe("ran to the end\n");
});

test.for(examples("ownStore"))("the store in memory holds a workspace ($manual)", async ({ blocks }) => {
  const program = `${blocks[0]}
    import { S3CachedFsManager } from "s3-bun-cached-fs";
    const [first, second] = ["one", "two"].map((cacheRoot) => new S3CachedFsManager({ cacheRoot }));
    await (await first.mount({ store })).writeFile("/file", "kept");
    await first.close();
    console.log(await (await second.mount({ store })).readFile("/file", "utf8"));`;
  expect(await runProgram(program)).toBe("kept\n");
});

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { awsEnv, freshBucket, hasMinio } from "../support/minio.ts";
import { MINIO_KMS_KEY } from "../support/minio-server.ts";
import { checkout } from "../support/packed.ts";
import { reader } from "../workspace/helpers.ts";
import { examples, MOUNT, runProgram } from "./examples.ts";

const END = '\nconsole.log("ran to the end");';

test("no page has gained an example that these tests do not know of", () => {
  const pages = ["../README.md", ...readdirSync(join(checkout, "docs")).filter((name) => name.endsWith(".md"))];
  const whole = ["attach.md", "history.md", "processes.md", "walls.md", "workspaces.md"];
  const counts = pages.filter((page) => !whole.includes(page)).map((page) => [page, examples(page).length]);
  expect(Object.fromEntries(counts.filter(([, count]) => count > 0))).toEqual({
    "../README.md": 2,
    // Its undo button is in flue/undo-and-attach.test.ts.
    "flue.md": 5,
    "frameworks.md": 5,
    "isolation.md": 2,
    "providers.md": 2,
    "semantics.md": 2,
    "shell.md": 2,
    // Its store is in store/custom-store.test.ts.
    "stores.md": 3,
  });
});

test.each(["attach.md", "history.md", "workspaces.md", ...(hasBubblewrap ? ["processes.md", "walls.md"] : [])])(
  "the examples of docs/%s run, and their assertions hold",
  async (page) => {
    const program = examples(page).join("\n");
    expect(program).toContain("manager.close()");
    expect(await runProgram(program + END)).toBe("ran to the end\n");
  },
);

test("the README's program runs", async () => {
  expect(await runProgram(examples("../README.md")[0])).toBe("hello\n\n");
});

test("db.ts in docs/flue.md is that of the server which flue/server.test.ts runs", () => {
  const file = readFileSync(join(checkout, "examples/server/src/db.ts"), "utf8");
  expect(examples("flue.md")).toContain(`// src/db.ts\n${file}`);
});

test("the recipe for git in docs/shell.md runs", async () => {
  const [commands, example] = examples("shell.md");
  expect(await runProgram(MOUNT + example, { files: { "git.mjs": commands } })).toBe("Add a.txt\n\n");
});

test("the examples of docs/semantics.md run", async () => {
  const program = `${MOUNT}
    import { Bash } from "just-bash";
    import { AcceleratedJustBashFs } from "s3-bun-cached-fs/just-bash";
    await filesystem.mkdir("/workspace");
    await filesystem.writeFile("/workspace/a", "TODO");
    ${examples("semantics.md").join("\n")}
    console.log((await bash.exec("grep -c '^./a:1:TODO' todo.txt")).stdout);`;
  expect(await runProgram(program)).toBe("1\n\n");
});

test.skipIf(!hasMinio)("the mounts of docs/stores.md open", async () => {
  const config = await freshBucket();
  const mounts = examples("stores.md")
    .slice(0, 2)
    .join("")
    .replaceAll("my-bucket", config.bucket)
    .replace("http://localhost:9000", config.endpoint)
    .replace("alias/tenant-42", MINIO_KMS_KEY);
  const program = `${MOUNT} const credentials = ${JSON.stringify(config.credentials)};
    ${mounts.replaceAll(/await manager.mount(.*);/g, "await (await manager.mount$1).close();")}`;
  expect(await runProgram(program + END, { env: awsEnv(config) })).toBe("ran to the end\n");
});

test.skipIf(!hasMinio)("the Flue agents of the README and docs/flue.md take a message", async () => {
  const config = await freshBucket();
  const [agent, , template] = examples("flue.md");
  const wiring = examples("../README.md")[1];
  expect(agent).toContain(wiring);
  const program = `${MOUNT}
    import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai";
    import { init } from "@flue/runtime";
    import { start } from "@flue/runtime/node";
    import { closeAllSandboxes } from "s3-bun-cached-fs/flue";
    ${agent.replace("anthropic/claude-sonnet-4-6", "scripted/tools")}
    const faux = fauxProvider({ provider: "scripted", models: [{ id: "tools" }] });
    const call = fauxToolCall("bash", { command: "echo hello > note" });
    faux.setResponses([fauxAssistantMessage([call], { stopReason: "toolUse" }), fauxAssistantMessage("done")]);
    const flue = await start({ agents: [Assistant], providers: [faux.provider] });
    const ann = init(Assistant, { id: "ann" });
    await ann.read(await ann.dispatch("go"));
    await flue.stop();

    const repo = await manager.mount({ bucket: "my-bucket", prefix: "templates/repo" });
    await repo.writeFile("/seed", "from the template");
    await repo.snapshot("v1");
    const factory = ${template}
    console.log(await (await factory.filesystem("bob")).readFile("/seed", "utf8"));
    await closeAllSandboxes();`.replaceAll("my-bucket", config.bucket);
  expect(await runProgram(program, { env: awsEnv(config) })).toBe("from the template\n");
  expect(await (await reader({ ...config, prefix: "agents/ann" })).readFile("/workspace/note", "utf8")).toBe("hello\n");
});

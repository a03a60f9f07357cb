import { expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { awsEnv, freshBucket, hasMinio } from "../support/minio.ts";
import { reader } from "../workspace/helpers.ts";
import { examples } from "./examples.ts";
import { CURRENT } from "./manual.ts";
import { MOUNT, runProgram } from "./program.ts";

test.skipIf(!hasMinio).for(examples("flueAgent"))("the agents take a message ($manual)", async ({ blocks }) => {
  const config = await freshBucket();
  const [wiring, agent, template] = blocks;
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

test.skipIf(!hasBubblewrap).for(examples("flueShell"))("a build runs on past a close ($manual)", async ({ blocks }) => {
  const [example] = blocks;
  const program = `
    import { acceleratedFsSandbox, closeAllSandboxes } from "s3-bun-cached-fs/flue";
    const factory = acceleratedFsSandbox({ mount: { directory: "store" }, provider: "bubblewrap" });
    const sandbox = await factory.createSandbox({ id: "ann" });
    await sandbox.writeFile("build.sh", "until [ -e go ]; do sleep 0.02; done; echo built > out");
    await sandbox.exec("chmod +x build.sh");
    ${example.replace(/^\/\/ .*redeploy.*$/m, 'await closeAllSandboxes(); await (await factory.shell()).exec("touch go");')}
    console.log(await (await factory.filesystem()).readFile("/workspace/out", "utf8"));
    await closeAllSandboxes();`;
  expect(await runProgram(program, { without: ["just-bash"] })).toBe("0\nbuilt\n\n");
});

test("db.ts is that of the server which flue/server.test.ts runs", () => {
  expect(CURRENT.block("flue.md", "// src/db.ts")).toBe(`// src/db.ts\n${CURRENT.file("examples/server/src/db.ts")}`);
});

test.for(examples("flueDatabase"))("closing db.ts releases the leases ($manual)", async ({ blocks }) => {
  const program = `
    import { S3CachedFsManager } from "s3-bun-cached-fs";
    import { acceleratedFsSandbox } from "s3-bun-cached-fs/flue";
    import db from "./db.mts";
    await acceleratedFsSandbox({ mount: { directory: "store", leaseMs: 600_000 } }).createSandbox({ id: "ann" });
    const mount = () => new S3CachedFsManager({ cacheRoot: "elsewhere" }).mount({ directory: "store" });
    const outcome = () => mount().then(() => "free", ({ code }) => code);
    console.log(await outcome());
    await db.close();
    console.log(await outcome());`;
  // Vite gives a module its `env`. On Bun that is the environment, in which vitest has set DEV.
  const files = { "db.mts": `import.meta.env ??= {};\n${blocks[0]}` };
  expect(await runProgram(program, { files, env: { DEV: "" } })).toBe("EBUSY\nfree\n");
});

test.for(examples("flueUndo"))("undo takes back one turn, and keeps later work ($manual)", async ({ blocks }) => {
  const program = `${MOUNT}
    ${blocks[0]}
    for (const [toolCall, turn] of [["a", "1"], ["b", "1"], ["c", "2"]])
      await filesystem.batch((fs) => fs.writeFile("/" + toolCall, ""), { tags: { toolCall, turn } });
    console.log(await undo(filesystem, "a"), ...(await filesystem.readdir("/")));`;
  expect(await runProgram(program)).toBe("Undone. c\n");
});

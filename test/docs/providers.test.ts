import { expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { examples, runProgram } from "./examples.ts";

const [first, ownProvider] = examples("providers.md");
/** In a project that lacks just-bash, which no real provider needs. */
const run = (program: string) => runProgram(program, { without: ["just-bash"] });

test.skipIf(!hasBubblewrap)("the first example of docs/providers.md runs on the packed package", async () => {
  expect(await run(first)).toBe("ref: refs/heads/main\n\n");
});

test("its own provider runs commands", async () => {
  expect(await run(ownProvider + first.replace('"bubblewrap"', '"polite"'))).toBe("ref: refs/heads/main\n\n");
});

test.skipIf(!hasBubblewrap)("the application's shell in docs/flue.md leaves a build running past a close", async () => {
  const example = examples("flue.md").find((code) => code.includes(".spawn("));
  const program = `
    import { acceleratedFsSandbox, closeAllSandboxes } from "s3-bun-cached-fs/flue";
    const factory = acceleratedFsSandbox({ mount: { directory: "store" }, provider: "bubblewrap" });
    const sandbox = await factory.createSandbox({ id: "ann" });
    await sandbox.writeFile("build.sh", "until [ -e go ]; do sleep 0.02; done; echo built > out");
    await sandbox.exec("chmod +x build.sh");
    ${example.replace(/^\/\/ .*redeploy.*$/m, 'await closeAllSandboxes(); await (await factory.shell()).exec("touch go");')}
    console.log(await (await factory.filesystem()).readFile("/workspace/out", "utf8"));
    await closeAllSandboxes();`;
  expect(await run(program)).toBe("0\nbuilt\n\n");
});

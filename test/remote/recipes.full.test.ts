// The recipes in examples/machines, compiled against their real SDKs and run against stand-ins. No service is reached.

import { execFileSync, spawnSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { copyFileSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text as readAll } from "node:stream/consumers";
import { afterEach, describe, expect, test, vi } from "vitest";
import { PAUSE, text } from "../checkout/rig.ts";
import { examples } from "../docs/examples.ts";
import { gate, printed } from "../processes/helpers.ts";
import { toolFolder } from "../support/debian.ts";
import { tempDir } from "../support/temp.ts";
import { canRunBoxes } from "./box.ts";
import { remoteSite } from "./contract.ts";
import { sandboxes } from "./recipes-service.ts";

const PROJECT = join(import.meta.dirname, "../..");
const FOLDER = join(PROJECT, "examples/machines");
const MINUTE = 60_000;
const ID = "0123456789abcdef".repeat(2);

/** `wrong` turns a call into one that the SDK does not have. */
const RECIPES = [
  { name: "e2b", sdk: "e2b", wrong: ["retainOutput:", "keepOutput:"], idles: true },
  { name: "vercel", sdk: "@vercel/sandbox", wrong: [".writeStdin(", ".sendStdin("], idles: true },
  { name: "daytona", sdk: "@daytonaio/sdk", wrong: ["suppressInputEcho:", "noEcho:"], idles: true },
  { name: "microsandbox", sdk: "microsandbox", wrong: [".stdinPipe(", ".pipeStdin("], idles: false },
];

const read = (file: string) => readFileSync(join(FOLDER, file), "utf8");
const soon = (check) => vi.waitFor(check, { timeout: 20_000, interval: 20 });
const removeAll = async () => void (await Promise.all([...sandboxes].map((each) => each.remove())));

function installedSdks(): string {
  const version = createHash("sha256").update(read("package-lock.json")).digest("hex").slice(0, 8);
  return toolFolder(`machine-sdks-${version}`, (cwd) => {
    for (const file of ["package.json", "package-lock.json"]) copyFileSync(join(FOLDER, file), join(cwd, file));
    // `npm ci` refuses the lock, which lacks microsandbox's binaries for other platforms.
    execFileSync("npm", ["install", "--ignore-scripts", "--omit=optional", "--no-audit", "--no-fund"], {
      cwd,
      stdio: "pipe",
    });
  });
}

/** A copy of the recipe that imports the stand-in. Unlike a mock, it cannot fall through to an SDK that is installed. */
function withStandIn({ name, sdk }: { name: string; sdk: string }): string {
  const file = join(tempDir(), `${name}.ts`);
  const standIn = JSON.stringify(join(import.meta.dirname, `recipes-${name}.ts`));
  writeFileSync(file, read(`${name}.ts`).replace(`from "${sdk}"`, `from ${standIn}`));
  return file;
}

test("each recipe compiles against its SDK, and does not with a wrong call", () => {
  const cwd = tempDir();
  symlinkSync(join(installedSdks(), "node_modules"), join(cwd, "node_modules"));
  for (const { name, wrong } of RECIPES) {
    writeFileSync(join(cwd, `${name}.mts`), read(`${name}.ts`));
    writeFileSync(join(cwd, `wrong-${name}.mts`), read(`${name}.ts`).replace(wrong[0], wrong[1]));
  }
  const compilerOptions = {
    typeRoots: [join(PROJECT, "node_modules/@types")],
    // Where `Machine` is declared. The entry point would bring the whole project with it.
    paths: { "s3-bun-cached-fs/shell": [join(PROJECT, "src/machines/sandbox/types.ts")] },
  };
  const config = { extends: join(PROJECT, "tsconfig.json"), compilerOptions, include: ["*.mts"] };
  writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify(config));
  const tsc = join(PROJECT, "node_modules/typescript/bin/tsc");
  const { stdout } = spawnSync(process.execPath, [tsc], { cwd, encoding: "utf8" });
  const faulty = new Set(stdout.match(/^\S[^(\n]*/gm));
  expect(faulty, stdout).toEqual(new Set(RECIPES.map(({ name }) => `wrong-${name}.mts`)));
}, 600_000);

test("the lock names no registry", () => {
  expect(read("package-lock.json")).not.toContain('"resolved"');
});

afterEach(async () => {
  vi.useRealTimers();
  await removeAll();
});

describe.runIf(canRunBoxes).for(RECIPES)("$name", async (recipe) => {
  const { connect } = await import(withStandIn(recipe));

  test("carries bytes, outlasts a dropped stream and a server, and is released and destroyed", async () => {
    const kind = { provider: { type: "remote", connect }, killMachines: removeAll, leftovers: async () => [] };
    const here = remoteSite(kind);
    const first = await here.next();
    const stdin = randomBytes(300_000);
    const { stdoutBytes } = await first.shell.run("tee bytes", { stdin, binary: true });
    expect(stdin.equals(stdoutBytes)).toBe(true);
    expect(stdin.equals(await first.fs.readFile("/workspace/bytes"))).toBe(true);
    await first.sh("echo at home >~/note");
    expect(await first.fs.readFile("/home/user/note", "utf8")).toBe("at home\n");

    const [sandbox] = sandboxes;
    const command = await first.start(`echo once >>runs; ${PAUSE}; cat runs`);
    const dropped = [...sandbox.processes];
    expect(dropped).toHaveLength(1);
    // Only E2B keeps the processes of a sandbox that sleeps.
    if (recipe.name === "e2b") sandbox.pause();
    else sandbox.dropStreams();
    expect(await command.resume()).toEqual({ exitCode: 0, stdout: "once\n", stderr: "" });
    await soon(() => expect(sandbox.processes.has(dropped[0])).toBe(false));

    const spawned = await first.shell.spawn(`echo waiting; ${gate("go")}; echo late >result`);
    await printed(spawned, "waiting");
    await first.shell.close({ detach: true });
    await first.manager.close();
    await soon(() => expect(sandbox.processes.size).toBe(0));
    expect(sandbox.state).toBe("running");

    const second = await here.replica();
    const adopted = await second.shell.getProcess(spawned.id);
    await second.sh("touch go");
    expect([(await adopted.wait()).exitCode, await text(second.fs, "result")]).toEqual([0, "late\n"]);
    await second.manager.close();
    expect(sandbox.state).toBe("asleep");

    const third = await here.replica();
    expect(await third.sh("cat runs result")).toBe("once\nlate\n");
    expect(sandboxes.map((each) => each === sandbox)).toEqual([true]);
    await third.manager.destroy({ directory: here.directory });
    expect([sandboxes.length, here.errors]).toEqual([0, []]);
  });

  test("two servers that connect at once share a sandbox, which each may destroy", async () => {
    const machines = await Promise.all([connect({ id: ID }), connect({ id: ID })]);
    expect(sandboxes).toHaveLength(1);
    await connect({ id: "f".repeat(32) });
    for (const machine of machines) await machine.destroy();
    expect(sandboxes).toHaveLength(1);
  });

  test("a stream keeps the order of writes, and ends with its process, its stdin or its reader", async () => {
    const machine = await connect({ id: ID });
    const [{ processes }] = sandboxes;
    const echo = await machine.spawn(["sh", "-c", "head -n 2; echo 'it failed' >&2"]);
    const writer = echo.stdin.getWriter();
    const sent = Buffer.from(`${"a".repeat(3000)}\nü\n`);
    // The second piece starts in the middle of a character.
    await Promise.all([sent.subarray(0, -2), sent.subarray(-2)].map((piece) => writer.write(piece)));
    expect(await readAll(echo.stdout)).toBe(sent.toString());
    expect(await readAll(echo.stderr)).toContain("it failed\n");

    for (const end of [({ stdin }) => stdin.close(), ({ stdout }) => stdout.cancel()]) {
      const stream = await machine.spawn(["sh"]);
      const writer = stream.stdin.getWriter();
      await writer.write(Buffer.from("true\n"));
      writer.releaseLock();
      expect(processes.size).toBe(1);
      await end(stream);
      await soon(() => expect(processes.size).toBe(0));
    }
  });

  test("no timeout ends a stream, and a sandbox without one sleeps if its service has timeouts", async () => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "Date"] });
    const { stdin, stdout } = await (await connect({ id: ID })).spawn(["cat"]);
    const [sandbox] = sandboxes;
    const [writer, reader] = [stdin.getWriter(), stdout.getReader()];
    await vi.advanceTimersByTimeAsync(40 * MINUTE);
    await writer.write(Buffer.from("still here\n"));
    expect(Buffer.from((await reader.read()).value).toString()).toBe("still here\n");
    await writer.close();
    expect((await reader.read()).done).toBe(true);
    await vi.advanceTimersByTimeAsync(16 * MINUTE);
    expect(sandbox.state).toBe(recipe.idles ? "asleep" : "running");
  });
});

test.runIf(canRunBoxes).for(examples("hosted"))("the manual's example runs ($manual)", async ({ blocks: [code] }) => {
  const folder = tempDir();
  const roots = JSON.stringify({ cacheRoot: tempDir(), checkoutRoot: tempDir() });
  const program = code
    .replace("./e2b.ts", withStandIn(RECIPES[0]))
    .replace('"s3-bun-cached-fs"', JSON.stringify(join(PROJECT, "src/index.ts")))
    .replace('"s3-bun-cached-fs/shell"', JSON.stringify(join(PROJECT, "src/shell/index.ts")))
    .replace("Manager()", `Manager(${roots})`)
    .replace("./.s3cfs", join(folder, "store"));
  writeFileSync(join(folder, "main.ts"), program);
  await import(join(folder, "main.ts"));
  expect(sandboxes.map(({ state }) => state)).toEqual(["asleep"]);
});

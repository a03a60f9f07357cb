import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { createGlobTool, createGrepTool, sandboxFromDriver } from "@flue/runtime";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { AcceleratedFlueSandboxApi, acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { NO_AUTOSAVE, startBuild } from "../adapters/build.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { startAgent, type TestAgent } from "./agent.ts";
import { bash, edit, failed, glob, grep, ok, read, type Step, write } from "./script.ts";
import { newSite } from "./site.ts";

let agent: TestAgent;
let conversations = 0;
beforeAll(async () => {
  agent = await startAgent();
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await closeAllSandboxes();
});
afterAll(() => agent.stop());

const send = (...steps: Step[]) => agent.send(`conversation-${conversations++}`, ...steps);
const containing = (text: string) => expect.stringContaining(text);
const done = ok(containing("Successfully"));

function setUp(options = {}, mount = {}, site = newSite()) {
  const checkoutRoot = join(tempDir(), "checkouts");
  const managerConfig = { ...site.managerConfig, checkoutRoot };
  const factory = () => acceleratedFsSandbox({ ...site.options(mount), managerConfig, ...options });
  agent.use(factory);
  return { site, factory, checkoutRoot, managerConfig };
}

const FILES = [
  write("src/a.ts", "const needle = 1;\nconst hay = 2;\n"),
  write("src/deep/it's ü.ts", "nëedle's\n"),
  write(".hidden/b.md", "needle (a.b)\n"),
  edit("src/a.ts", "hay", "straw"),
];
const SEARCHES = [
  read("src/a.ts"),
  grep("need+le"),
  grep("(a.b)", { literal: true, include: "*.md" }),
  grep("ëedle's", { path: "src/deep/it's ü.ts" }),
  grep("straw", { path: "/workspace/src/" }),
  grep("-absent"),
  grep("a(b"),
  grep("x", { path: "gone" }),
  glob("*.ts"),
  glob("it's ?.*", { path: "/workspace/src" }),
  glob("[ab].*"),
  glob("a.ts", { path: "src/a.ts" }),
  glob("*", { path: "gone" }),
];

test("a malformed provider is refused at the call", () => {
  const make = (provider) => () => acceleratedFsSandbox({ mount: { directory: tempDir() }, provider });
  expect(make("bubblewrp")).toThrow(/EINVAL: there is no provider 'bubblewrp'/);
  expect(make({ type: "bubblewrap", netwrok: "host" })).toThrow(/EINVAL.*did you mean network/);
  expect(make({ type: "local", network: "none" })).toThrow(/ENOTSUP.*cannot restrict the network/);
});

test("a provider that cannot start is an error of the bash tool alone", async () => {
  setUp({ provider: "bubblewrap" });
  vi.stubEnv("PATH", tempDir());
  expect(await send(write("file", "x"), bash("cat file"), grep("x"))).toEqual([
    done,
    failed(containing("ENOTSUP")),
    ok("./file:1:x"),
  ]);
});

test.runIf(hasBubblewrap)("the file tools see what a process has written, and write on top of it", async () => {
  const { factory } = setUp({ provider: NO_AUTOSAVE });
  const step = await startBuild(await factory().shell());
  const results = await send(
    ...[() => step("a"), read("build.log")],
    ...[() => step("b"), grep("built b")],
    ...[() => step("c"), glob("c.o")],
    ...[() => step("d"), edit("build.log", "built d", "seen")],
    bash("tail -2 build.log"),
  );
  const texts = ["built a", "build.log:2:built b", "./c.o", "Successfully", "built c\nseen"];
  expect(results).toEqual(texts.map((text) => ok(containing(text))));
});

describe.each(["local", ...(hasBubblewrap ? ["bubblewrap"] : [])])("under %s", (provider) => {
  test.each(["option", "S3CFS_PROVIDER"])("by %s, only the bash tool makes a checkout", async (how) => {
    setUp();
    const expected = await send(...FILES, ...SEARCHES);
    if (how !== "option") vi.stubEnv(how, provider);
    const { checkoutRoot } = setUp(how === "option" ? { provider } : {});
    expect((await send(...FILES, ...SEARCHES)).slice(FILES.length)).toEqual(expected.slice(FILES.length));
    expect(existsSync(checkoutRoot)).toBe(false);
    expect(await send(bash("git init -q . && git status --short src"), glob("HEAD"))).toEqual([
      ok("?? src/"),
      ok("./.git/HEAD"),
    ]);
    expect(readdirSync(checkoutRoot)).toHaveLength(1);
  });

  test("Flue's own grep and glob on the bare driver make none either", async () => {
    const { factory, checkoutRoot } = setUp();
    const driver = new AcceleratedFlueSandboxApi({ filesystem: await factory().filesystem(), provider });
    const sandbox = sandboxFromDriver(driver, await driver.commandPath("."));
    await sandbox.writeFile("file", "x");
    expect((await createGrepTool(sandbox).execute("call", { pattern: "x" })).content[0].text).toBe("./file:1:x");
    expect((await createGlobTool(sandbox).execute("call", { pattern: "*" })).content[0].text).toBe("./file");
    expect(existsSync(checkoutRoot)).toBe(false);
    // A longer command that only begins like theirs is the shell's.
    expect((await sandbox.exec("grep -rnH -E -- 'x' '.' | tr 'x' 'y'")).stdout).toBe("./file:1:y\n");
  });

  test("a search that fails is an error", async () => {
    const { site } = setUp({ provider }, { leaseMs: 1 });
    const results = await send(
      () => site.refuse("get", "list"),
      grep("x"),
      glob("*"),
      () => site.refuse(),
    );
    expect(results).toEqual([failed(containing("EACCES")), failed(containing("EACCES"))]);
  });

  test("spill, 74, 124 and 130 are as on just-bash", async () => {
    const { factory, site } = setUp({ provider }, { quota: { bytes: 100_000 } });
    const [cut, full, slow] = await send(
      bash("seq 3000"),
      bash("head -c 200000 /dev/zero > big"),
      bash("sleep 60", 0.05),
    );
    const [, path] = /\n3000\n+\[Output truncated.*Full output: (\S+)$/.exec(cut.text);
    expect([full, slow]).toEqual([ok(expect.stringMatching(/EDQUOT.*code 74$/s)), ok(containing("code 124"))]);
    expect(await send(grep("^17$", { path }), bash(`head -1 ${path}`))).toEqual([ok(`${path}:17:17`), ok("1")]);

    const stop = new AbortController();
    const shell = await factory().shell();
    const options = { signal: stop.signal, onOutput: () => stop.abort() };
    expect((await shell.exec("echo kept > file; echo go; sleep 60", options)).exitCode).toBe(130);
    expect(await site.read("/workspace/file")).toBe("kept\n");
  });

  test("a read-only mount's spill can be read in the next message", async () => {
    const site = newSite();
    await site.elsewhere({}, (fs) => fs.mkdir("/workspace"));
    setUp({ provider }, { mode: "readonly" }, site);
    const [{ text }] = await send(bash("seq 3000"));
    const path = text.split(" ").at(-1);
    expect(await send(grep("^17$", { path }), glob("*", { path: join(path, "..") }))).toEqual([
      ok(`${path}:17:17`),
      ok(path),
    ]);
  });

  test("a path that a command prints works in the file tools, and so do its absolute links", async () => {
    const { factory, site } = setUp({ provider });
    const [{ text: path }] = await send(
      bash('mkdir real && ln -s "$PWD/real" link && echo one > real/f; realpath real/f'),
    );
    const folder = join(path, "..");
    expect(
      await send(
        edit(path, "one", "two"),
        read("link/f"),
        write("link/new", "three"),
        grep("t", { path: folder }),
        glob("f", { path: "link/" }),
        bash("cat link/*"),
      ),
    ).toEqual([done, ok("two\n"), done, ok(`${path}:1:two\n${folder}/new:1:three`), ok("link/f"), ok("two\nthree")]);
    expect(await site.read("/workspace/real/new")).toBe("three");
    const labels = JSON.stringify(await Array.fromAsync(await (await factory().filesystem()).history()));
    expect(labels).toContain('"edit /workspace/real/f"');
  });

  test("the cwd that the model is told works in a command, the agent's own too", async () => {
    const { factory } = setUp({ provider });
    const sandbox = await factory().createSandbox({ id: "a" });
    await sandbox.writeFile("repo/file", "x");
    for (const [told, file] of [
      [sandbox.cwd, "repo/file"],
      [sandbox.resolvePath("/workspace/repo"), "file"],
    ]) {
      expect((await sandbox.exec(`cd / && cd '${told}' && cat ${file}`)).stdout).toBe("x");
    }
    agent.use(factory, { cwd: "/workspace/repo" });
    expect(await send(bash("cat file"), grep("x"), read("file"))).toEqual([ok("x"), ok("./file:1:x"), ok("x")]);
  });

  test("the file tools show all that a command has stored", async () => {
    setUp({ provider });
    const top = provider === "local" ? "bin" : "opt";
    expect(
      await send(bash(`mkdir ../${top} && echo x > ../${top}/f`), read(`/${top}/f`), glob("f", { path: "/" })),
    ).toEqual([ok("(no output)"), ok("x\n"), ok(`/${top}/f`)]);
  });

  test("what one message leaves running is there for the next, and for the application's shell", async () => {
    const { factory, site } = setUp({ provider });
    await send(bash("mkfifo in; (while :; do cat in >> heard; done) >/dev/null 2>&1 & echo $! > pid"));
    expect(await send(bash("kill -0 $(cat pid) && echo one > in"))).toEqual([ok("(no output)")]);
    const shell = await factory().shell();
    await shell.exec("echo two > in; until grep -q two heard; do sleep 0.01; done");
    await shell.close();
    expect(await send(bash("kill -0 $(cat pid)"))).toEqual([ok("(no output)")]);
    await closeAllSandboxes();
    expect(await site.read("/workspace/heard")).toBe("one\ntwo\n");
  });
});

test.skipIf(!hasBubblewrap)("the bash tool describes its own tenant's shell, also through Flue's wrapper", async () => {
  const site = newSite();
  const factory = acceleratedFsSandbox({ ...site.tenants(), provider: "bubblewrap" });
  await (await factory.filesystem("ann")).mkdir("/etc/secret-plan", { recursive: true });
  const sandboxes = [await factory.createSandbox({ id: "ann" }), await factory.createSandbox({ id: "bob" })];
  const [ann, bob] = sandboxes.map((sandbox) => factory.tools(sandbox, {}).find(({ name }) => name === "bash"));
  expect(ann.description).toContain((await factory.shell("ann")).describe());
  expect(ann.description).toMatch(/^Execute a bash command.*Real bash.*secret-plan/);
  expect(bob.description).not.toContain("secret-plan");

  agent.use(() => factory, { cwd: "/tmp" });
  await agent.send("bob");
  expect(agent.lastContext()).toContain(JSON.stringify(bob.description));
});

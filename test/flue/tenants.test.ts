import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { bytesUnder, filesUnder } from "../support/files.ts";
import { tempDir } from "../support/temp.ts";
import { startAgent, type TestAgent } from "./agent.ts";
import { bash, edit, ok, read, write } from "./script.ts";
import { newSite, outlasts, pausingCommand } from "./site.ts";

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterEach(closeAllSandboxes);
afterAll(() => agent.stop());

test("no id reaches another's workspace, or anything outside the store and the cache", async () => {
  const root = tempDir();
  const seen: string[] = [];
  const options = {
    mount: async ({ id, key }) =>
      seen.push(id) && { directory: join(root, "store"), prefix: `agents/${key}`, name: id },
    managerConfig: { cacheRoot: join(root, "cache") },
  };
  agent.use(() => acceleratedFsSandbox(options));
  const ids = ["x", "X", "../x", "../../../x", "a/b", "a//b", ".s3cfs", "y".repeat(2000), "名前"];
  await Promise.all(ids.map((id, index) => agent.send(id, write(`file-${index}`, id))));
  for (const [index, id] of ids.entries()) {
    expect(await agent.send(id, bash("ls"), read(`file-${index}`))).toEqual([ok(`file-${index}`), ok(id)]);
  }
  // Flue itself refuses an empty id.
  expect(await (await acceleratedFsSandbox(options).createSandbox({ id: "" })).readdir(".")).toEqual([]);
  expect(new Set(seen)).toEqual(new Set([...ids, ""]));
  expect(readdirSync(root).sort()).toEqual(["cache", "store"]);
  expect(readdirSync(join(root, "store/agents"))).toHaveLength(ids.length + 1);
});

describe("two servers", () => {
  function servers(mount = {}, options = {}) {
    const site = newSite();
    const config = site.options({ leaseMs: 250, leaseWaitMs: undefined, ...mount });
    const server = () => acceleratedFsSandbox({ ...config, managerConfig: { cacheRoot: tempDir() }, ...options });
    return { site, a: server(), b: server() };
  }

  test("that take turns on a conversation each see the other's last write, and wait for the lease", async () => {
    const { site, a, b } = servers({ leaseMs: 400 });
    agent.use(() => a);
    await agent.send("turns", write("log", "0 ."));
    let expected = "0 .";
    for (const [turn, server] of [b, a, b, a].entries()) {
      agent.use(() => server);
      const results = await agent.send("turns", read("log"), edit("log", ".", `${turn + 1} .`));
      expect(results).toEqual([ok(expected), ok(expect.stringContaining("Successfully"))]);
      expected = expected.replace(".", `${turn + 1} .`);
    }
    expect(await site.read("/workspace/log")).toBe("0 1 2 3 4 .");
  });

  test("a new sandbox sees a write made a moment ago", async () => {
    const site = newSite();
    const writer = await acceleratedFsSandbox(site.options()).createSandbox({ id: "a" });
    await site.elsewhere({ mode: "readonly" }, async (filesystem) => {
      await writer.writeFile("file", "new");
      expect(await (await acceleratedFsSandbox({ filesystem }).createSandbox({ id: "a" })).readFile("file")).toBe(
        "new",
      );
    });
  });

  test("the second gives up on one that stays busy, and names it", async () => {
    const { bashOptions, started, resume } = pausingCommand();
    const { a, b } = servers({ name: "busy-server", leaseMs: 600_000, leaseWaitMs: 100 }, { bashOptions });
    const running = (await a.createSandbox({ id: "a" })).exec("pause; touch file");
    await started;
    await expect(b.createSandbox({ id: "a" })).rejects.toThrow(/EBUSY.*busy-server/);
    resume();
    expect(await running).toMatchObject({ exitCode: 0 });
  });

  test.each([
    ["write", { path: "file", content: "mine" }, "mine"],
    ["edit", { path: "file", oldText: "old", newText: "mine" }, "old, and theirs"],
  ])("%s waits for the lease while the other writes the same file", async (name, input, expected) => {
    const { site, a, b } = servers({ leaseWaitMs: 60_000 });
    const mine = await a.createSandbox({ id: "a" });
    await b.createSandbox({ id: "a" });
    await site.elsewhere({ leaseMs: 600_000, leaseWaitMs: 60_000 }, async (theirs) => {
      await theirs.writeFile("/workspace/file", "old");
      await a.createSandbox({ id: "a" });
      const tool = a.tools(mine, { subagents: {} }).find((tool) => tool.name === name);
      const call = tool.execute("call", input).then(
        () => "done",
        (error) => error.message,
      );
      // It asks after the lease with one listing each time.
      site.requests.length = 0;
      const asked = expect.poll(() => site.requests.filter(({ kind }) => kind === "list").length, { timeout: 30_000 });
      expect(await outlasts(call, Promise.resolve(asked.toBeGreaterThan(3)))).toBe(true);
      await theirs.appendFile("/workspace/file", ", and theirs");
      await theirs.close();
      expect(await call).toMatch(name === "write" ? "done" : "changed during the edit");
    });
    expect(await site.read("/workspace/file")).toBe(expected);
  });
});

describe("a template", () => {
  const from = { prefix: "templates/repo", snapshot: "v1" };

  async function withTemplate() {
    const site = newSite();
    await site.elsewhere({ prefix: from.prefix }, async (fs) => {
      await fs.mkdir("/workspace");
      await fs.writeFile("/workspace/README", "seed\n");
      await fs.writeFile("/workspace/large", randomBytes(2 << 20));
      await fs.snapshot("v1");
    });
    return site;
  }

  test("seeds many conversations at once without copying its data, and each goes its own way", async () => {
    const site = await withTemplate();
    agent.use(() => acceleratedFsSandbox(site.tenants({ from })));
    const ids = Array.from({ length: 20 }, (_, index) => `fork-${index}`);
    const first = await Promise.all(ids.map((id) => agent.send(id, bash(`echo ${id} >> README; wc -c < large`))));
    expect(first).toEqual(ids.map(() => [ok("2097152")]));
    expect(bytesUnder(join(site.directory, "agents")) / ids.length).toBeLessThan(16 << 10);

    await closeAllSandboxes();
    await site.elsewhere({ prefix: from.prefix }, (fs) => fs.deleteSnapshot("v1"));
    const second = await Promise.all(ids.map((id) => agent.send(id, read("README"))));
    expect(second).toEqual(ids.map((id) => [ok(`seed\n${id}\n`)]));
    expect(await site.read("/workspace/README", from.prefix)).toBe("seed\n");
    await expect(acceleratedFsSandbox(site.tenants({ from })).createSandbox({ id: "late" })).rejects.toThrow("v1");
  });

  test("seeds a destroyed conversation again, and cannot itself be destroyed under its forks", async () => {
    const site = await withTemplate();
    const forks = acceleratedFsSandbox(site.tenants({ from }));
    await (await forks.createSandbox({ id: "a" })).writeFile("README", "changed");
    await forks.destroy("a");
    expect(await (await forks.createSandbox({ id: "a" })).readFile("README")).toBe("seed\n");

    const template = acceleratedFsSandbox(site.options({ prefix: from.prefix }));
    const fs = await template.filesystem();
    await expect(template.destroy()).rejects.toThrow(/fork/);
    expect(await fs.readFile("/workspace/README", "utf8")).toBe("seed\n");
    await forks.destroy("a");
    await template.destroy();
  });
});

describe("destroy", () => {
  test("leaves nothing of one tenant, in the store or the cache, and all of the others", async () => {
    const site = newSite();
    const factory = acceleratedFsSandbox(site.tenants());
    const other = await factory.createSandbox({ id: "other" });
    const sandbox = await factory.createSandbox({ id: "a" });
    await sandbox.writeFile("secret", randomBytes(100_000));
    await other.writeFile("file", "kept");
    const bytes = () => bytesUnder(site.directory) + bytesUnder(site.managerConfig.cacheRoot);
    expect(bytes()).toBeGreaterThan(100_000);

    await Promise.all([factory.destroy("a"), factory.destroy("a"), factory.destroy("never-seen")]);
    expect(bytes()).toBeLessThan(50_000);
    expect(filesUnder(site.directory).filter((path) => readFileSync(path).includes("secret"))).toEqual([]);
    expect(await other.readFile("file")).toBe("kept");
    expect(await (await factory.createSandbox({ id: "a" })).readdir(".")).toEqual([]);
  });

  test("ends old handles, those of a mount that had been closed too, so that none brings the workspace back", async () => {
    const site = newSite();
    const render = () => acceleratedFsSandbox({ ...site.tenants({ leaseWaitMs: 30_000 }), idleMs: 0 });
    const [sandbox, fs] = [await render().createSandbox({ id: "a" }), await render().filesystem("a")];
    await expect.poll(() => site.isFree("agents/a"), { timeout: 30_000 }).toBe(true);
    await render().destroy("a");
    await expect(sandbox.writeFile("file", "")).rejects.toThrow(/EBADF.*destroyed/);
    await expect(fs.readdir("/")).rejects.toThrow(/EBADF.*destroyed/);
    await expect(site.read("/workspace/file", "agents/a")).rejects.toMatchObject({ code: "ENODEV" });
  });

  test("waits for a running command, and a message that comes meanwhile starts afresh", async () => {
    const site = newSite();
    const { bashOptions, started, resume } = pausingCommand();
    const factory = acceleratedFsSandbox({ ...site.tenants(), bashOptions });
    const running = (await factory.createSandbox({ id: "a" })).exec("pause; touch old");
    await started;
    const destroying = factory.destroy("a");
    expect(
      await outlasts(
        destroying,
        factory.destroy("other").then(() => site.isFree("another")),
      ),
    ).toBe(true);
    let next: Promise<string[]> | undefined;
    site.before = (kind) => {
      if (kind === "delete") next ??= factory.createSandbox({ id: "a" }).then((sandbox) => sandbox.readdir("."));
    };
    resume();
    expect(await running).toMatchObject({ exitCode: 0 });
    await destroying;
    expect(await next).toEqual([]);
  });
});

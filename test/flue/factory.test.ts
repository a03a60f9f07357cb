import { readdirSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { afterEach, describe, expect, test, vi } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { S3CachedFsManager } from "../../src/index.ts";
import { tempDir } from "../support/temp.ts";
import { newSite, outlasts, pausingCommand } from "./site.ts";

afterEach(closeAllSandboxes);

const agent = { id: "a" };
const CLOSED = { code: "EBADF" };

describe("options", () => {
  test("building a factory touches nothing, and the first sandbox creates the cwd", async () => {
    const site = newSite();
    const factory = acceleratedFsSandbox({ ...site.options(), cwd: "/home/agent/" });
    await factory.close();
    expect([site.requests, readdirSync(site.managerConfig.cacheRoot)]).toEqual([[], []]);
    expect((await factory.createSandbox(agent)).cwd).toBe("/home/agent");
    expect(await site.elsewhere({ mode: "readonly" }, (fs) => fs.readdir("/home"))).toEqual(["agent"]);
  });

  const mount = { directory: "unused" };
  test.each([
    [undefined, /must be an object/],
    [{}, /needs a workspace: pass mount/],
    [{ bucket: "b" }, /no option 'bucket'.*mount/],
    [{ mount, filesystem: {} }, /not both/],
    [{ filesystem: Promise.resolve() }, /await manager.mount/],
    [{ mount: {} }, /bucket/],
    [{ mount: "s3://bucket" }, /must be an object/],
    [{ mount: { ...mount, prefix: "../x" } }, /segment '..'/],
    [{ mount, idleMs: "300" }, /idleMs/],
    [{ mount, closeOnClose: "no" }, /closeOnClose/],
    [{ mount, managerConfig: { cacheBytes: -1 } }, /cacheBytes/],
    [{ mount, cwd: "relative" }, /cwd must be an absolute path/],
  ])("%j is refused at once", (options, message) => {
    const refusal = expect.objectContaining({ code: "EINVAL", message: expect.stringMatching(message) });
    expect(() => acceleratedFsSandbox(options)).toThrow(refusal);
  });

  test("a mount function needs an id, and must return a configuration", async () => {
    await expect(acceleratedFsSandbox(newSite().tenants()).filesystem()).rejects.toThrow(/agent's id must be a string/);
    await expect(acceleratedFsSandbox(newSite().tenants()).destroy()).rejects.toThrow(/agent's id must be a string/);
    const factory = acceleratedFsSandbox({ mount: async () => {} });
    await expect(factory.createSandbox(agent)).rejects.toThrow(/result of the mount function must be an object/);
  });

  test("a failed mount is not remembered", async () => {
    const site = newSite();
    const factory = acceleratedFsSandbox(site.options());
    site.refuse("get");
    await expect(factory.createSandbox(agent)).rejects.toMatchObject({ code: "EACCES" });
    site.refuse();
    expect((await (await factory.createSandbox(agent)).exec("pwd")).stdout).toBe("/workspace\n");
  });
});

describe("one mount for the process", () => {
  test("factories built again, also at once or with other spellings, make no request", async () => {
    const site = newSite();
    const render = (prefix: string) => acceleratedFsSandbox(site.options({ prefix })).createSandbox(agent);
    const [first] = await Promise.all([render("a/b"), render("a/b"), render("a/b")]);
    await first.writeFile("file", "shared");
    site.requests.length = 0;
    for (const prefix of ["a/b", "/a/b/", "a//b"]) expect(await (await render(prefix)).readFile("file")).toBe("shared");
    expect(site.requests).toEqual([]);
    expect(await (await render("a/c")).exists("file")).toBe(false);
  });

  test("so does a factory from reloaded modules, which still sees failures and can close the mount", async () => {
    const site = newSite();
    const options = site.options({ quota: { bytes: 10 } });
    await (await acceleratedFsSandbox(options).createSandbox(agent)).writeFile("file", "before");
    vi.resetModules();
    const reloaded = await import("../../flue/index.ts");
    expect(reloaded.acceleratedFsSandbox).not.toBe(acceleratedFsSandbox);
    site.requests.length = 0;
    const sandbox = await reloaded.acceleratedFsSandbox(options).createSandbox(agent);
    expect((await sandbox.exec("cat file")).stdout).toBe("before");
    expect(site.requests).toEqual([]);
    expect(await sandbox.exec("seq 100 > big")).toMatchObject({
      exitCode: 74,
      stderr: expect.stringMatching("EDQUOT"),
    });
    await reloaded.closeAllSandboxes();
    expect(await site.isFree()).toBe(true);
  });

  test("the newest call's limits apply, also after reopening", async () => {
    const site = newSite();
    const old = await acceleratedFsSandbox(site.options({ quota: { bytes: 5 } })).createSandbox(agent);
    await expect(old.writeFile("file", "0123456789")).rejects.toMatchObject({ code: "EDQUOT" });
    const newer = acceleratedFsSandbox(site.options({ quota: { bytes: 50 } }));
    await newer.createSandbox(agent);
    await old.writeFile("file", "0123456789");
    await newer.close();
    await old.writeFile("second", "0123456789");
  });

  test("a call that is refused leaves the mount to those who have it", async () => {
    const site = newSite();
    const sandbox = await acceleratedFsSandbox(site.options({ prefix: "own" })).createSandbox(agent);
    const unrelated = site.options({ prefix: "own", from: { prefix: "template", snapshot: "v1" } });
    site.requests.length = 0;
    await expect(acceleratedFsSandbox(unrelated).createSandbox(agent)).rejects.toThrow(/fork/);
    await sandbox.writeFile("file", "");
    expect(site.requests.map(({ kind }) => kind)).toEqual(["put"]);
  });
});

describe("closing", () => {
  const closers = [
    ["close", (factory) => factory.close()],
    ["closeAllSandboxes", () => closeAllSandboxes()],
  ] as const;

  test.each(closers)("%s releases the lease and ends what was handed out", async (_, close) => {
    const site = newSite();
    const factory = acceleratedFsSandbox(site.options());
    const [sandbox, fs] = [await factory.createSandbox(agent), await factory.filesystem()];
    expect(await site.isFree()).toBe(false);
    await Promise.all([close(factory), close(factory)]);
    await expect(sandbox.exec("true")).rejects.toMatchObject(CLOSED);
    await expect(fs.readdir("/")).rejects.toMatchObject(CLOSED);
    expect(await site.isFree()).toBe(true);
    await (await factory.createSandbox(agent)).writeFile("file", "the factory works again");
  });

  test.each(closers)("%s waits for a running command, however long it takes", async (_, close) => {
    const site = newSite();
    const { bashOptions, started, resume } = pausingCommand();
    const factory = acceleratedFsSandbox({ ...site.options(), bashOptions });
    const running = (await factory.createSandbox(agent)).exec("echo 1 > file; pause; echo 2 >> file");
    const closing = close(factory);
    await started;
    expect(
      await outlasts(
        closing,
        site.elsewhere({ prefix: "other" }, () => {}),
      ),
    ).toBe(true);
    resume();
    await closing;
    expect(await site.read("/workspace/file")).toBe("1\n2\n");
    expect(await running).toMatchObject({ exitCode: 0 });
  });

  test("close waits for a write that has just been made, but not for a stream that nobody reads", async () => {
    const site = newSite();
    const factory = acceleratedFsSandbox(site.options());
    const fs = await factory.filesystem();
    await fs.writeFile("/first", "unread");
    const stream = fs.readStream("/first");
    const writing = fs.writeFile("/second", "saved");
    await factory.close();
    expect(await site.read("/second")).toBe("saved");
    await Promise.all([writing, stream.cancel()]);
  });

  test("close takes the mounts of its own factory, and another that shares one does not notice", async () => {
    const site = newSite();
    const { bashOptions, started, resume } = pausingCommand();
    const [mine, other] = [1, 2].map(() => acceleratedFsSandbox({ ...site.tenants(), bashOptions }));
    await Promise.all([mine.filesystem("mine"), mine.filesystem("both"), other.filesystem("other")]);
    const shared = await other.createSandbox({ id: "both" });
    const running = shared.exec("pause; echo saved > file");
    await started;
    const closing = mine.close();
    await expect.poll(() => site.isFree("agents/mine"), { timeout: 30_000 }).toBe(true);
    resume();
    await closing;
    expect(await running).toMatchObject({ exitCode: 0 });
    const free = await Promise.all(["mine", "both", "other"].map((key) => site.isFree(`agents/${key}`)));
    expect(free).toEqual([true, true, false]);
    expect(await shared.readFile("file")).toBe("saved\n");
  });

  test("a sandbox asked for at any point of a close works", async () => {
    const site = newSite();
    const factory = acceleratedFsSandbox(site.options());
    const [early] = await Promise.all([factory.createSandbox(agent), factory.close()]);
    await early.exec("echo early >> log");
    let rounds = 0;
    for (let raced = true; raced; rounds++) {
      let racing: Promise<unknown> | undefined;
      let requests = 0;
      site.before = () => {
        if (requests++ !== rounds) return;
        racing = factory.createSandbox(agent).then((sandbox) => sandbox.exec(`echo ${rounds} >> log`));
        return setImmediate();
      };
      await factory.close();
      site.before = undefined;
      raced = racing !== undefined;
      if (raced) expect(await racing).toMatchObject({ exitCode: 0 });
    }
    expect(rounds).toBeGreaterThan(2);
    expect((await site.read("/workspace/log")).trim().split("\n")).toHaveLength(rounds);
  });

  test("closeOnClose: false leaves a mount open", async () => {
    const site = newSite();
    const factory = acceleratedFsSandbox({ ...site.options(), closeOnClose: false });
    const sandbox = await factory.createSandbox(agent);
    await factory.close();
    expect(await site.isFree()).toBe(false);
    await sandbox.writeFile("file", "");
  });

  test("closing a handle from filesystem() ends that handle alone", async () => {
    const factory = acceleratedFsSandbox(newSite().options());
    const sandbox = await factory.createSandbox(agent);
    const fs = await factory.filesystem();
    await fs.writeFile("/workspace/upload", "from the application");
    await fs.close();
    await fs.close();
    await expect(fs.exists("/")).rejects.toMatchObject(CLOSED);
    expect(await sandbox.readFile("upload")).toBe("from the application");
  });

  describe.each(closers)("%s, with a supplied filesystem", (_, close) => {
    test.each([undefined, false, true])("and closeOnClose: %s", async (closeOnClose) => {
      const site = newSite();
      const manager = new S3CachedFsManager({ cacheRoot: tempDir() });
      const filesystem = await manager.mount(site.options().mount);
      const factory = acceleratedFsSandbox({ filesystem, closeOnClose, primePathCache: true });
      expect(await factory.filesystem()).toBe(filesystem);
      const running = (await factory.createSandbox(agent)).exec("sleep 0.05; echo saved > file");
      await close(factory);
      expect(await site.read("/workspace/file")).toBe("saved\n");
      expect(await site.isFree()).toBe(closeOnClose === true);
      await expect(factory.destroy()).rejects.toThrow(/destroy it with the manager/);
      await Promise.all([running, manager.close()]);
    });
  });
});

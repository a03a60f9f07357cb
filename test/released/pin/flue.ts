import { randomBytes } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { bytesUnder } from "../../support/files.ts";
import type { Packed } from "../../support/packed.ts";
import { importEntry } from "../../support/released.ts";
import { tempDir } from "../../support/temp.ts";
import { codeOf, leaseMs, rig } from "./rig.ts";
import { pinExecOptions, pinShellOptions } from "./shell.ts";

async function expectFileMethods(files): Promise<void> {
  await files.writeFile("new/a", "é");
  await files.writeFile("/workspace/new/b", new Uint8Array([255]));
  await files.mkdir("new/x/y", { recursive: true });
  expect([await files.readFile("/workspace/new/a"), [...(await files.readFileBuffer("new/b"))]]).toEqual(["é", [255]]);
  expect(await files.stat("new/a")).toMatchObject({
    isFile: true,
    isDirectory: false,
    isSymbolicLink: false,
    size: 2,
    mtime: expect.any(Date),
  });
  expect(await files.readdir("new")).toEqual(["a", "b", "x"]);
  expect(await codeOf(() => files.rm("new"))).toBe("EISDIR");
  expect(await files.exists("new")).toBe(true);
  await files.rm("new", { recursive: true });
  await files.rm("new", { force: true });
  expect(await files.exists("new")).toBe(false);
}

export function pinFlue(build: Packed): void {
  const entry = () => importEntry(build, "./flue");

  describe("AcceleratedFlueSandboxApi", () => {
    const open = async (options) => new (await entry()).AcceleratedFlueSandboxApi(options);
    pinShellOptions(build, open);
    pinExecOptions(build, open);

    test("has the file methods of Flue's driver, and a timeout in seconds", async () => {
      const driver = await open({ filesystem: await (await rig(build)).mount() });
      await expectFileMethods(driver);
      expect((await driver.exec("sleep 600", { timeout: 0.02 })).exitCode).toBe(124);
      expect((await driver.exec("sleep 0.1", { timeout: 60 })).exitCode).toBe(0);
    });
  });

  describe("acceleratedFsSandbox", () => {
    const factoryOf = async (options) => {
      const { acceleratedFsSandbox, closeAllSandboxes } = await entry();
      onTestFinished(() => closeAllSandboxes());
      return acceleratedFsSandbox(options);
    };
    /** Whether another machine can write at once. */
    const isFree = async (mount) => (await codeOf(async () => (await mount()).close())) === "no error";
    const agent = { id: "ann" };

    pinShellOptions(build, async (options) => (await factoryOf(options)).createSandbox(agent));

    test("gives a sandbox under either name, Flue's tools, and the files", async () => {
      const { S3CachedFs, directory } = await rig(build);
      const cacheRoot = tempDir();
      const factory = await factoryOf({ mount: { directory }, managerConfig: { cacheRoot, cacheBytes: 2 ** 30 } });
      await expectFileMethods(await factory.createSessionEnv(agent));
      const sandbox = await factory.createSandbox(agent);
      expect([sandbox.cwd, sandbox.resolvePath("a")]).toEqual(["/workspace", "/workspace/a"]);

      const tools = Object.fromEntries(factory.tools(sandbox, { subagents: {} }).map((tool) => [tool.name, tool]));
      const call = async (name, input) => (await tools[name].execute("call", input)).content[0].text;
      await call("write", { path: "a.txt", content: "one" });
      await call("edit", { path: "a.txt", oldText: "one", newText: "two" });
      expect(await call("read", { path: "a.txt" })).toContain("two");
      expect(await call("bash", { command: "cat a.txt" })).toContain("two");
      expect(await call("grep", { pattern: "tw." })).toContain("a.txt:1:two");
      expect(await call("glob", { pattern: "*.txt" })).toContain("a.txt");

      const fs = await factory.filesystem();
      expect(fs).toBeInstanceOf(S3CachedFs);
      expect(await fs.readFile("/workspace/a.txt", "utf8")).toBe("two");
      await fs.writeFile("/upload", randomBytes(2 ** 20));
      await fs.close();
      await sandbox.readFileBuffer("/upload");
      await factory.close();
      expect(bytesUnder(cacheRoot)).toBeGreaterThan(2 ** 20);
    });

    test("a mount function gets each agent's id and lasting key, and destroy removes one agent", async () => {
      const { directory, mount } = await rig(build);
      const keys = {};
      const factory = await factoryOf({
        mount: async ({ id, key }) => {
          keys[id] = key;
          return { directory, prefix: key };
        },
      });
      const expected = {
        "customer-123": "customer-123",
        "Customer-123": "customer-123.99a39be31a3d689ea016953cc1ed4081",
        "../x": "x.dc890e6ec1742d22ec00eb7aaefb277d",
      };
      for (const id of Object.keys(expected)) await (await factory.createSandbox({ id })).writeFile("/id", id);
      expect(keys).toEqual(expected);
      await factory.destroy("customer-123");
      expect(await codeOf(() => mount({ prefix: "customer-123", mode: "readonly" }))).toBe("ENODEV");
      expect(await (await factory.filesystem("Customer-123")).readFile("/id", "utf8")).toBe("Customer-123");
    });

    test("close ends a mount unless closeOnClose is false, and closeAllSandboxes ends it anyway", async () => {
      const { directory, mount } = await rig(build);
      const closing = await factoryOf({ mount: { directory, leaseMs } });
      const sandbox = await closing.createSandbox(agent);
      await closing.close();
      expect(await codeOf(() => sandbox.readdir("/"))).toBe("EBADF");
      expect(await isFree(mount)).toBe(true);

      const keeping = await factoryOf({ mount: { directory, leaseMs }, closeOnClose: false });
      await keeping.createSandbox(agent);
      await keeping.close();
      expect(await isFree(mount)).toBe(false);
      await (await entry()).closeAllSandboxes();
      expect(await isFree(mount)).toBe(true);
    });

    test.each([
      [undefined, "no error"],
      [true, "EBADF"],
    ])("close leaves a supplied filesystem to closeOnClose: %s", async (closeOnClose, outcome) => {
      const filesystem = await (await rig(build)).mount();
      const factory = await factoryOf({ filesystem, closeOnClose });
      await factory.createSandbox(agent);
      await factory.close();
      expect(await codeOf(() => filesystem.stat("/workspace"))).toBe(outcome);
    });

    test("idleMs closes an unused mount, and the next call opens it again", async () => {
      const { directory, mount } = await rig(build);
      const sandbox = await (await factoryOf({ mount: { directory, leaseMs }, idleMs: 20 })).createSandbox(agent);
      const other = await mount({ leaseWaitMs: 60_000 });
      await other.writeFile("/file", "from elsewhere");
      await other.close();
      expect(await sandbox.readFile("/file")).toBe("from elsewhere");
    });

    test("waits for another server's lease by default, and refuses malformed options at once", async () => {
      const { directory, mount } = await rig(build);
      const { acceleratedFsSandbox } = await entry();
      expect(() => acceleratedFsSandbox({})).toThrow("EINVAL");
      const factory = await factoryOf({ mount: { directory } });
      await (await mount({ leaseMs: 500 })).writeFile("/file", "one");
      expect(await (await factory.createSandbox(agent)).readFile("/file")).toBe("one");
    });
  });
}

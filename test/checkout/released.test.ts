import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { layoutOf } from "../../src/machines/layout.ts";
import { local } from "../../src/machines/providers/local.ts";
import { registerSandboxProvider } from "../../src/shell/index.ts";
import { output, site as processSite } from "../processes/helpers.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { startChild } from "../support/child.ts";
import { releasedSource } from "../support/released.ts";
import { isRunning, names, PROVIDER, sleeper, text } from "./rig.ts";

/** A machine on which a server of the last release has taken these steps, and still runs unless it has detached. */
async function released(type, steps) {
  const site = processSite(type);
  const daemon = sleeper();
  const config = { cacheRoot: join(site.top, "released-cache"), checkoutRoot: site.checkoutRoot };
  const job = `trap 'echo stopped > last; exit 3' TERM; echo work > unsaved; echo begun; ${daemon} & wait`;
  const input = { source: releasedSource(), config, directory: site.directory, provider: { type }, spawns: [job] };
  const server = startChild(join(import.meta.dirname, "released-server.ts"), { ...input, ...steps });
  onTestFinished(() => server.kill());
  await server.printed(1);
  if (steps.detach) await server.kill();
  const errors = [];
  const next = (more = {}) =>
    site.next({ leaseWaitMs: 30_000, manager: { onError: (error) => errors.push(error.message) }, ...more });
  return { site, server, daemon, errors, next, id: JSON.parse(server.lines[0])[0] };
}

describe.each(["local", ...(hasBubblewrap ? ["bubblewrap"] : [])])("what the last release left under %s", (type) => {
  test("a detached process is stopped, and has its status, logs and work before any command", async () => {
    const { site, daemon, next, id } = await released(type, { detach: true });
    const { shell, fs, sh } = await next();
    expect(isRunning(daemon)).toBe(true);
    const found = await shell.getProcess(id);
    expect([await found.status(), isRunning(daemon)]).toMatchObject([{ state: "exited", exitCode: 3 }, false]);
    expect((await output(found)).stdout).toBe("begun\n");
    await found.kill();
    expect(await found.wait()).toMatchObject({ exitCode: 3 });
    expect([await text(fs, "unsaved"), await text(fs, "last")]).toEqual(["work\n", "stopped\n"]);
    expect(await sh("ls")).toBe("last\nunsaved\n");
    expect(site.homes()).toHaveLength(1);
  });

  test("the first command saves the work of a killed server's process", async () => {
    const { site, server, daemon, errors, next } = await released(type, { commands: ["echo kept > kept"] });
    await server.kill();
    const { sh, manager } = await next();
    expect(await sh("cat kept unsaved last")).toBe("kept\nwork\nstopped\n");
    await manager.close();
    expect([isRunning(daemon), isRunning(site.top), errors]).toEqual([false, false, []]);
    expect(await names(await site.stored())).toEqual(["kept", "last", "unsaved"]);
  });
});

test("what `&` had written is reported, and its checkout is not evicted before that", async () => {
  const commands = ["echo kept > kept; mkfifo go; (cat go; echo late > late) > /dev/null 2>&1 &"];
  const { site, server, errors, next } = await released(PROVIDER, { commands, spawns: [] });
  const [home] = site.homes();
  writeFileSync(join(home, "root/workspace/go"), "");
  await expect.poll(() => existsSync(join(home, "root/workspace/late"))).toBe(true);
  await server.kill();
  const other = await next({ prefix: "other", manager: { checkoutBytes: 1 } });
  await other.sh("true");
  await other.fs.close();

  const { shell } = await next();
  const told = expect.stringMatching(/an earlier version.*done to '\/workspace\/late' is lost/);
  expect(await shell.exec("ls")).toMatchObject({ stdout: "go\nkept\n", stderr: told, exitCode: 0 });
  expect(errors).toEqual([told]);
});

test("a process whose checkout lacks a manifest is reported as lost", async () => {
  const { site, daemon, next, id } = await released(PROVIDER, { detach: true });
  writeFileSync(join(site.homes()[0], "journal/lacks-manifest"), "");
  const { shell } = await next();
  await expect((await shell.getProcess(id)).wait()).rejects.toThrow(/its checkout is damaged/);
  expect([isRunning(daemon), (await shell.exec("ls")).stdout]).toEqual([false, ""]);
});

test("a shell with other options says where the work is, and a wait saves it", async () => {
  const { daemon, errors, next, id } = await released(PROVIDER, { detach: true });
  const { shell, sh } = await next({ provider: { localPaths: ["node_modules"] } });
  await sh("true");
  expect([isRunning(daemon), errors]).toEqual([false, [expect.stringContaining("may have unsaved work")]]);
  await (await shell.getProcess(id)).wait();
  expect(await sh("cat unsaved")).toBe("work\n");
});

test("a server of that release which still runs keeps its process, until a destroy", async () => {
  const { site, server, daemon, next, id } = await released(PROVIDER, {});
  const { shell, manager } = await next({ mode: "readonly" });
  const found = await shell.getProcess(id);
  expect(await found.status()).toEqual({ state: "running" });
  await expect(output(found)).rejects.toMatchObject({ code: "EBUSY" });
  await server.kill();
  await manager.destroy({ directory: site.directory, leaseWaitMs: 30_000 });
  expect([isRunning(daemon), site.homes()]).toEqual([false, []]);
});

test("unchanged options name the same home", async () => {
  const old = await import(join(releasedSource(), "exec/native/layout.ts"));
  const provider = { ...local, confines: true, reservedPaths: () => ["/usr"] };
  registerSandboxProvider("custom", provider);
  (await import(join(releasedSource(), "exec/index.ts"))).registerSandboxProvider("custom", provider);
  for (const type of ["local", "bubblewrap", "container", "custom"]) {
    for (const readonly of [false, true]) {
      const given = [{ type, localPaths: ["dist"] }, "/workspace", readonly, { "/shared": "library" }];
      expect(layoutOf(...given).variant, type).toBe(old.layoutOf(...given).variant);
    }
  }
});

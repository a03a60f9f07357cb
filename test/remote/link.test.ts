// The provider remote on this host's own shell, over a line that is counted, held up or broken.

import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { AgentFiles } from "../../src/adapters/agent-files.ts";
import { readJson } from "../../src/host/home-records.ts";
import { destroyers } from "../../src/host/remote-home.ts";
import { failed, names, rig, text } from "../checkout/rig.ts";
import { gate, printed } from "../processes/helpers.ts";
import { hasPidNamespace } from "../support/pid-namespace.ts";
import { tempDir } from "../support/temp.ts";
import { soon } from "./contract.ts";
import { type Line, spawnOver } from "./line.ts";

function machine(line: Line = {}) {
  const folder = tempDir();
  const here = rig("remote");
  const calls: string[] = [];
  const errors: string[] = [];
  line.open = new Set();
  const connect = async ({ id }) => {
    calls.push(`connect ${id}`);
    return {
      text: line.text,
      spawn: async (argv) => spawnOver(line, argv),
      release: async () => void calls.push("release"),
    };
  };
  const home = () =>
    join(
      folder,
      readdirSync(folder).find((name) => name !== "programs"),
    );
  const open = (provider = {}, manager = {}, config = {}) =>
    here.open({
      provider: { connect, folder, autosaveMs: 1e9, ...provider },
      manager: { onError: (error) => errors.push(error.message), ...manager },
      leaseWaitMs: 60_000,
      ...config,
    });
  return {
    here,
    line,
    calls,
    errors,
    open,
    home,
    /** A server on another host. */
    replica: (config = {}) => open({}, { checkoutRoot: tempDir() }, config),
    onDisk: (path: string) => join(home(), "root/workspace", path),
    supervisor: () => readJson(join(home(), "supervisor.json")).process.pid,
  };
}

/** Stands in for a supervisor that ends just as it is greeted. */
async function listenAndEnd(home: string, beforeEnd = () => {}) {
  const server = createServer((stream) =>
    stream.once("data", () => {
      beforeEnd();
      stream.destroy();
    }),
  );
  onTestFinished(() => void server.close());
  // An address may have only about a hundred bytes.
  const address = join(tempDir(), "s");
  await once(server.listen(address), "listening");
  renameSync(address, join(home, "socket"));
}

describe.runIf(hasPidNamespace)("over a line", () => {
  it("a command is sent whole before any answer comes: with a small delivery, and with the request for its writes", async () => {
    const { open, line } = machine();
    const { sh, fs } = await open();
    await sh("echo 1 >file");
    await sh("true");
    for (const [before, script, output] of [
      [async () => {}, "true", ""],
      [async () => {}, "echo 2 >file; echo new >other", ""],
      [() => fs.writeFile("/workspace/file", "3\n"), "cat file", "3\n"],
    ]) {
      await before();
      // No answer reaches the server until the command has run, and from then on nothing more reaches the machine.
      const [ran, done] = [Promise.withResolvers(), Promise.withResolvers()];
      const sign = join(tempDir(), "ran");
      line.holds = { received: ran.promise };
      const result = sh(`${script}; touch ${sign}`);
      await soon(() => statSync(sign));
      line.holds = { sent: done.promise };
      ran.resolve();
      expect(await result.finally(done.resolve)).toBe(output);
      await sh("true");
    }
    expect(await text(fs, "other")).toBe("new\n");
  });

  it("a machine that is behind gets only the difference, also from a server that has never seen it", async () => {
    const { open, replica, line } = machine();
    const first = await open();
    await first.sh("for n in $(seq 1000); do echo $n >$n; done; head -c 3000000 /dev/urandom >large");
    await first.shell.close();
    await first.fs.writeFile("/workspace/7", "changed\n");
    await first.manager.close();
    for (const next of [open, replica]) {
      const { sh, manager } = await next();
      const { sent } = line;
      expect(await sh("cat 7 1000")).toBe("changed\n1000\n");
      await manager.close();
      expect(line.sent - sent).toBeLessThan(15_000);
    }
  });

  it("a checkout that was tampered with, or removed, between commands is put right before the next starts", async () => {
    const { open, onDisk, home } = machine();
    const { sh, fs } = await open();
    await sh("echo 1 >a; echo 2 >b");
    rmSync(onDisk("a"));
    writeFileSync(onDisk("stray"), "");
    await fs.writeFile("/workspace/b", "3\n");
    expect(await sh("ls; cat a b")).toBe("a\nb\n1\n3\n");
    rmSync(join(home(), "root"), { recursive: true });
    expect([await sh("cat a b"), await names(fs)]).toEqual(["1\n3\n", ["a", "b"]]);
  });

  it.each(["root", "."])("a command that removes its checkout's %s deletes nothing", async (what) => {
    const { open, home } = machine();
    const { sh, shell, fs } = await open();
    await sh("echo 1 >a");
    const path = join(home(), what);
    expect(await shell.exec(`rm -rf '${path}'; mkdir -p '${home()}/root/workspace'`)).toMatchObject(failed("EIO"));
    expect([await names(fs), (await shell.exec("cat a")).stdout]).toEqual([["a"], "1\n"]);
  });

  it.each([1, 2])("commands run once and whole over text that breaks at seeded points (%i)", async (seed) => {
    const { open, line, calls, errors } = machine({ text: true });
    const { sh, shell, fs } = await open();
    await sh("touch count");
    let streams = 0;
    line.lifetime = () => 6000 + createHash("sha256").update(`${seed} ${streams++}`).digest().readUInt16BE() * 6;
    for (const cut of line.open) cut();
    const bytes = randomBytes(150_000);
    for (let round = 1; round <= 2; round++) {
      await fs.writeFile("/workspace/in", bytes.subarray(round));
      const result = await shell.run(`echo ran >>count; cat in; cat in in >out`, { binary: true });
      expect([result.exitCode, Buffer.from(result.stdoutBytes).equals(bytes.subarray(round))]).toEqual([0, true]);
    }
    expect([await text(fs, "count"), (await fs.stat("/workspace/out")).size, errors]).toEqual([
      "ran\nran\n",
      299_996,
      [],
    ]);
    expect(streams).toBeGreaterThan(3);
    expect(new Set(calls).size).toBe(1);
  });

  it("what `&` has written outlasts the supervisor, and is saved with no call", async () => {
    const { open, onDisk, supervisor, errors } = machine();
    const { sh, fs } = await open();
    await sh(`(${gate("~/.cache")}; echo late >late; sleep 1240) &`);
    mkdirSync(onDisk("../home/user/.cache"));
    await soon(() => expect(readFileSync(onDisk("late"), "utf8")).toBe("late\n"));
    process.kill(supervisor(), "SIGKILL");
    await soon(async () => expect(await text(fs, "late")).toBe("late\n"));
    expect([await sh("pgrep -c -f '^sleep 1240' || true"), errors]).toEqual(["0\n", []]);
  });

  it("a new server's file tools take over a detached process's work, and a machine that holds none is released", async () => {
    const { open, calls } = machine();
    const first = await open();
    const process = await first.shell.spawn(`echo early >file; echo ready; ${gate("go")}`);
    await printed(process, "ready");
    await first.shell.close({ detach: true });
    await first.manager.close();
    expect(calls).not.toContain("release");
    const { fs, shell, manager } = await open();
    await new AgentFiles(fs, shell).write("go", await new AgentFiles(fs, shell).read("file"));
    expect((await (await shell.getProcess(process.id)).wait()).exitCode).toBe(0);
    await manager.close();
    expect(calls.at(-1)).toBe("release");
  });

  it.each([
    [
      "changed",
      (path) => writeFileSync(path, readFileSync(path, "latin1").replaceAll("sleep 1241", "sleep 1242"), "latin1"),
    ],
    ["cut short", (path) => truncateSync(path, 40)],
  ])("records that the machine has %s are not believed, and nothing is deleted", async (_, tamper) => {
    const { open, replica, home } = machine();
    const first = await open();
    await first.sh("echo 1 >a");
    await first.shell.spawn("sleep 1241");
    await first.shell.close({ detach: true });
    await first.manager.close();
    tamper(join(home(), "state/records"));
    const { shell, sh, fs } = await replica();
    expect(await shell.listProcesses()).toEqual([]);
    expect([await sh("cat a; pgrep -c -f '^sleep 1241' || true"), await names(fs)]).toEqual(["1\n0\n", ["a"]]);
  });

  it("a process that its machine no longer knows is lost, and the checkout can be used", async () => {
    const { open, home } = machine();
    const first = await open();
    const { id } = await first.shell.spawn("sleep 1243");
    await first.shell.close({ detach: true });
    await first.manager.close();
    rmSync(join(home(), "state/records"));
    const { shell, sh } = await open();
    expect(await sh("pgrep -c -f '^sleep 1243' || true")).toBe("0\n");
    await expect((await shell.getProcess(id)).wait()).rejects.toThrow(/EIO.*lost/);
  });

  it("a supervisor that has given up its checkout, and still listens, is passed over", async () => {
    const { open, home } = machine();
    const first = await open();
    await first.sh("echo 1 >a");
    await first.manager.close();
    await soon(() => expect(existsSync(join(home(), "supervisor.json"))).toBe(false));
    await listenAndEnd(home());
    expect(await (await open()).sh("cat a")).toBe("1\n");
  });

  it("a supervisor that ends as it is reached is not mistaken for the one that takes its place", async () => {
    const { open, home } = machine();
    const first = await open();
    const { id } = await first.shell.spawn(`${gate("go")}; echo late >late`);
    await first.shell.close({ detach: true });
    await first.manager.close();
    const [holder, socket] = [join(home(), "supervisor.json"), join(home(), "socket")];
    const real = readJson(holder);
    renameSync(socket, `${socket}.aside`);
    writeFileSync(holder, JSON.stringify({ ...real, prefix: "999999999" }));
    await listenAndEnd(home(), () => {
      writeFileSync(holder, JSON.stringify(real));
      renameSync(`${socket}.aside`, socket);
    });
    const second = await open();
    const next = await second.shell.spawn(`${gate("go")}; echo later >later`);
    await second.shell.close({ detach: true });
    await second.manager.close();
    const { shell, sh } = await open();
    const adopted = [await shell.getProcess(id), await shell.getProcess(next.id)];
    await sh("touch go");
    expect(await Promise.all(adopted.map((each) => each.wait()))).toMatchObject([{ exitCode: 0 }, { exitCode: 0 }]);
    expect(await sh("cat late later")).toBe("late\nlater\n");
  });

  it("a destroy names a machine that this process cannot reach, also after an eviction", async () => {
    const { open, here, calls, errors } = machine();
    const first = await open({}, { checkoutBytes: 0 });
    await first.sh("echo 1 >a");
    await first.manager.close();
    // As in a new process.
    destroyers.clear();
    await (await open()).manager.destroy({ store: here.store });
    expect(errors).toEqual([expect.stringContaining(`its machine ${calls[0].split(" ")[1]}, which may still have`)]);
  });

  it("a read-only mount has a machine to itself, on which writes are undone", async () => {
    const { open, calls } = machine();
    await (await open()).sh("echo 1 >a");
    const { shell, sh } = await open({}, {}, { mode: "readonly" });
    expect(await shell.exec("echo 2 >a")).toMatchObject(failed("EROFS"));
    expect([await sh("cat a; echo scratch >$TMPDIR/x"), new Set(calls).size]).toEqual(["1\n", 2]);
  });
});

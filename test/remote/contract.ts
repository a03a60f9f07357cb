// What every provider with a machine of its own must do, as a user sees it. A machine is slow to start, so each test
// goes through much on one.

import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { PassThrough } from "node:stream";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { AgentFiles } from "../../src/adapters/agent-files.ts";
import { S3CachedFsManager } from "../../src/index.ts";
import { failed, shellOn, text } from "../checkout/rig.ts";
import { gate, output, printed, site, write } from "../processes/helpers.ts";
import { TOKEN } from "../secrets/rig.ts";
import { tempDir } from "../support/temp.ts";

export interface Kind {
  provider: { type: string };
  /** Ends every machine of this kind without warning. */
  killMachines(checkoutRoot: string): Promise<void>;
  /** The machines, or the checkouts on a shared one. */
  leftovers(): Promise<string[]>;
}

export interface Traits {
  /** Paths are as under `local`. */
  isShared?: boolean;
  /** Its machine lies in the server's checkoutRoot, so that no other host can adopt it. */
  isOnHost?: boolean;
}

export const soon = (check) => vi.waitFor(check, { timeout: 300_000, interval: 50 });

/** A workspace whose machines go with the test. */
export function remoteSite(kind: Kind, options = {}) {
  const { type, ...own } = kind.provider;
  // First, so that it runs last.
  onTestFinished(() => kind.killMachines(here.checkoutRoot));
  const here = site(type, { ...own, ...options });
  const errors: string[] = [];
  const onError = (error, { task }) => void errors.push(`${task} ${error.message}`);
  const next = (config = {}) => here.next({ leaseWaitMs: 60_000, ...config, manager: { onError, ...config.manager } });
  return {
    ...here,
    errors,
    next,
    /** A server on another host. */
    replica: (config = {}) => next({ ...config, manager: { checkoutRoot: tempDir(), cacheRoot: tempDir() } }),
  };
}

export function remoteContract(getKind: () => Kind, traits: Traits = {}): void {
  describe("on one machine", () => onOneMachine(getKind, traits));
  describe("across servers and machines", () => acrossMachines(getKind, traits));
}

function onOneMachine(getKind: () => Kind, { isShared }: Traits): void {
  let [manager, fs, shell, sh, directory, checkoutRoot, shared, api] = [];
  const logins: string[] = [];

  beforeAll(async () => {
    api = createServer(({ headers }, reply) => reply.end(`seen ${logins.push(headers.authorization)}`)).listen(
      0,
      "127.0.0.1",
    );
    [directory, checkoutRoot] = [tempDir(), tempDir()];
    manager = new S3CachedFsManager({ cacheRoot: tempDir(), checkoutRoot });
    fs = await manager.mount({ directory, leaseMs: 600_000 });
    shared = await manager.mount({ directory: tempDir() });
    await write(shared, "/workspace/guide.md", "first");
    vi.stubEnv("KEPT_OUT", "server-only").stubEnv("PASSED", "let in");
    const secrets = { TOKEN: { value: TOKEN, hosts: [`127.0.0.1:${api.address().port}`] } };
    const provider = { ...getKind().provider, passEnv: ["PASSED"], autosaveMs: 200, localPaths: ["cache"], secrets };
    ({ shell, sh } = shellOn(fs, provider, { attach: { "/workspace/docs": shared } }));
  });
  afterAll(async () => {
    vi.unstubAllEnvs();
    api.close();
    await manager.destroy({ directory });
    await manager.close();
  });

  it("the file tools start nothing", async () => {
    const files = new AgentFiles(fs, shell);
    await files.write("in", "from a tool\n");
    expect(Buffer.from(await files.read("in")).toString()).toBe("from a tool\n");
    await shell.commandPath("/workspace");
    expect(await getKind().leftovers()).toEqual([]);
    expect(existsSync(checkoutRoot) ? readdirSync(checkoutRoot) : []).toEqual([]);
  });

  it("a command works on the workspace, and gives its streams and exit code", async () => {
    const cwd = await shell.commandPath("/workspace");
    expect(cwd === "/workspace").toBe(!isShared);
    const result = await shell.exec("cat in; echo made >out; pwd >/dev/stderr; exit 3");
    expect(result).toMatchObject({ exitCode: 3, stdout: "from a tool\n", stderr: `${cwd}\n` });
    expect(await text(fs, "out")).toBe("made\n");
    expect(await shell.exec("kill -TERM $$")).toMatchObject({ exitCode: 143, revision: result.revision });
    expect(await shell.exec("true", { cwd: "none" })).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining("No such file"),
    });
  });

  it("every kind of entry goes both ways, also between the workspace's top folders", async () => {
    const odd = " $(touch x) 'a\" * ü😀";
    const bytes = randomBytes(700_000);
    await fs.writeFile(`/workspace/${odd}`, bytes);
    await write(fs, "/tmp/from-call", "in tmp");
    await fs.symlink("out", "/workspace/link");
    const script =
      'mkdir -p d/empty cache; cp "$ODD" d/copy; chmod 750 d/copy; ln d/copy d/hard; cat link "$TMPDIR/from-call" >~/joined; rm in; touch cache/x';
    expect(await shell.exec(script, { env: { ODD: odd } })).toMatchObject({ exitCode: 0, stderr: "" });
    expect(Buffer.from(await fs.readFile("/workspace/d/hard")).equals(bytes)).toBe(true);
    expect(await fs.stat("/workspace/d/copy")).toMatchObject({ mode: 0o750, nlink: 2 });
    expect(await fs.readFile("/home/user/joined", "utf8")).toBe("made\nin tmp");
    expect(await fs.readdir("/workspace")).toEqual([odd, "d", "link", "out"]);
    await fs.rename("/tmp/from-call", "/workspace/d/moved");
    await fs.link("/workspace/out", "/tmp/linked");
    const before = await shell.exec('cat d/moved "$TMPDIR/linked"; ls -A d cache');
    expect(before.stdout).toBe("in tmpmade\ncache:\nx\n\nd:\ncopy\nempty\nhard\nmoved\n");
    expect((await shell.exec("true")).revision).toBe(before.revision);
  });

  it("passes bytes through whole, gets only the variables that it is given, and can commit to git", async () => {
    const stdin = randomBytes(1_000_000);
    expect(Buffer.from((await shell.run("cat", { stdin, binary: true })).stdoutBytes).equals(stdin)).toBe(true);
    const env = await sh("env");
    expect(env).toContain("PASSED=let in\n");
    expect(env).not.toMatch(/server-only|S3CFS_(?!COMMAND)[A-Z_]+=|max-semi-space/);
    expect(await sh("whoami; git init -q; git commit -q --allow-empty -m first; git log --format=%s")).toMatch(
      /^\w+\nfirst\n$/,
    );
  });

  it("a timeout ends all that the command started, and what it wrote is kept", async () => {
    const abort = new AbortController();
    const script = "echo early >stopped; (setsid sleep 1234 &); echo ready; sleep 1235";
    const stopped = await shell.exec(script, { signal: abort.signal, onOutput: () => abort.abort() });
    expect([stopped.exitCode, await text(fs, "stopped")]).toEqual([130, "early\n"]);
    expect((await shell.exec("sleep 1236", { timeoutMs: 500 })).exitCode).toBe(124);
    expect(await sh("pgrep -c -f '^sleep 123' || true")).toBe("0\n");
  });

  it("commands run side by side, and a file call reaches one that is running", async () => {
    const stdin = new PassThrough();
    const started = Promise.withResolvers();
    const waiting = shell.run(`echo waiting; ${gate("go")}; cp go went; read _`, { stdin, onOutput: started.resolve });
    await started.promise;
    expect(await Promise.all([1, 2, 3].map((n) => sh(`echo ${n} | tee n${n}`)))).toEqual(["1\n", "2\n", "3\n"]);
    await fs.writeFile("/workspace/go", "through");
    stdin.end("\n");
    expect((await waiting).exitCode).toBe(0);
    expect(await Promise.all(["went", "n1", "n3"].map((name) => text(fs, name)))).toEqual(["through", "1\n", "3\n"]);
  });

  it("a spawned process takes input, has a terminal, and is saved as it goes and when it ends", async () => {
    const process = await shell.spawn('while read -r line; do echo "$line" >>notes; echo "got $line"; done; exit 4', {
      stdin: "pipe",
    });
    await process.write("one\n");
    await printed(process, "got one");
    await soon(async () => expect(await text(fs, "notes")).toBe("one\n"));
    await process.write("two\n");
    await process.end();
    expect((await process.wait()).exitCode).toBe(4);
    expect([await text(fs, "notes"), (await output(process)).stdout]).toEqual(["one\ntwo\n", "got one\ngot two\n"]);
    const terminal = await shell.spawn("stty size", { tty: { cols: 91, rows: 17 } });
    await terminal.wait();
    expect((await output(terminal)).stdout).toBe("17 91\r\n");
  });

  it("a server there has a URL here, and a secret reaches its host but not the machine", async () => {
    const server = await shell.spawn("exec python3 -u -m http.server --bind 127.0.0.1 0");
    await printed(server, "Serving");
    const port = Number(/port (\d+)/.exec((await output(server)).stdout)[1]);
    expect(await (await fetch(`${await shell.portUrl(port)}/out`)).text()).toBe("made\n");
    await server.kill();
    expect((await server.wait()).exitCode).toBe(143);
    const said = await sh(`curl -sS -H "Authorization: Bearer $TOKEN" http://127.0.0.1:${api.address().port}/; env`);
    expect([said.slice(0, 6), said.includes(TOKEN), logins]).toEqual(["seen 1", false, [`Bearer ${TOKEN}`]]);
  });

  it("an attached folder follows its workspace, and a write to it is undone", async () => {
    expect(await sh("cat docs/guide.md")).toBe("first");
    await shared.writeFile("/workspace/guide.md", "second");
    expect(await shell.exec("cat docs/guide.md; echo x >docs/guide.md; echo kept >beside")).toMatchObject({
      stdout: "second",
      ...failed("read-only"),
    });
    expect(await sh("cat docs/guide.md beside")).toBe("secondkept\n");
    expect(await shell.exec("rm -r docs")).toMatchObject(failed("read-only"));
    expect(await sh("ls docs")).toBe("guide.md\n");
    expect(await fs.exists("/workspace/docs")).toBe(false);
  });

  it("pkill misses the supervisor, and a command that kills it is absent", async () => {
    expect(await sh("pkill node; pkill bun; echo alive")).toBe("alive\n");
    expect(await shell.exec("touch half; kill -9 $PPID; sleep 1237")).toMatchObject(failed("EIO"));
    expect(await sh("ls half out 2>&1 | grep -c 'No such'; pgrep -c -f '^sleep 1237' || true")).toBe("1\n0\n");
    expect(await fs.exists("/workspace/half")).toBe(false);
  });
}

function acrossMachines(getKind: () => Kind, { isOnHost }: Traits): void {
  it("the canary: starts, commits, crashes, adopts and destroys, leaving nothing", async () => {
    const kind = getKind();
    const here = remoteSite(kind, { autosaveMs: 1e9 });
    const server = await here.server([
      { exec: "echo first >file" },
      { spawn: `echo early >unsaved; echo building; ${gate("go")}; cat file >built` },
      { spawn: "echo serving; exec sleep 1238", options: { service: "web" } },
    ]);
    await server.kill();

    const { shell, fs, sh, manager } = await (isOnHost ? here.next() : here.replica());
    const [build, service] = await shell.listProcesses();
    expect([build.id, service.id]).toEqual(server.ids);
    await printed(service, "serving");
    await printed(build, "building");
    await sh("touch go");
    expect(await build.wait()).toMatchObject({ exitCode: 0 });
    expect([await text(fs, "built"), await text(fs, "unsaved"), (await output(build)).stdout]).toEqual([
      "first\n",
      "early\n",
      "building\n",
    ]);
    expect([await service.status(), await sh("pgrep -c -f '^sleep 1238'")]).toEqual([{ state: "running" }, "1\n"]);
    expect((await kind.leftovers()).length).toBe(1);

    await manager.destroy({ directory: here.directory });
    await soon(async () => expect(await kind.leftovers()).toEqual([]));
    await expect(service.wait()).rejects.toThrow(/EIO/);
    expect(here.errors).toEqual([]);
  });

  it("a command whose machine dies is absent, what was unsaved is told, and the next gets a new one", async () => {
    const kind = getKind();
    const here = remoteSite(kind, { autosaveMs: 1e9 });
    const { shell, fs, sh, start } = await here.next();
    await sh("echo kept >file");
    const service = await shell.spawn("echo started; exec sleep 1239", { service: "web" });
    await printed(service, "started");
    const command = await start("echo half >file; echo '<paused>' >&2; read -r _");
    await kind.killMachines(here.checkoutRoot);
    expect(await command.ended).toMatchObject(failed("EIO"));

    const next = await shell.exec("cat file; until pgrep -f '^sleep 1239' >/dev/null; do sleep 0.05; done");
    expect(next).toMatchObject({ exitCode: 0, stdout: "kept\n", stderr: expect.stringContaining("lost") });
    expect([await text(fs, "file"), here.errors.join()]).toEqual(["kept\n", expect.stringContaining("lost")]);
    await expect(service.wait()).rejects.toThrow(/EIO.*lost/);
    expect((await output(service)).stdout).toBe("started\n");
  });

  it("a process that ends while no server runs is found and saved by the next", async () => {
    const here = remoteSite(getKind(), { autosaveMs: 1e9 });
    const server = await here.server([{ spawn: "sleep 2; echo late >result; echo done; exit 6" }, { detach: true }]);
    expect(await server.ended).toBe(0);
    const { shell, fs } = await (isOnHost ? here.next() : here.replica());
    const process = await shell.getProcess(server.ids[0]);
    expect((await output(process, { follow: true })).stdout).toBe("done\n");
    expect((await process.wait()).exitCode).toBe(6);
    expect([await text(fs, "result"), here.errors]).toEqual(["late\n", []]);
  });
}

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { dirname, join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import { tempDir } from "../support/temp.ts";
import { expectNothingLeft, newSetup, open, sleeper, until } from "./rig.ts";

function folderWith(files: Record<string, string>): string {
  const folder = tempDir();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o755 });
  }
  return folder;
}

/** What bubblewrap keeps from a guest. Each fact has a twin, under `local` or with the option that allows it. */
export function bubblewrapConfinement(): void {
  const both = async (command: string, env = {}) => {
    const outputs = ["bubblewrap", "local"].map(async (type) => (await open(newSetup(type))).out(command, { env }));
    const [inside, outside] = await Promise.all(outputs);
    return { inside, outside };
  };

  it("shows the workspace at its own paths, and a user who owns it", async () => {
    const { out } = await open(newSetup("bubblewrap"));
    expect(await out("pwd; cd; pwd; whoami; hostname; stat -c %U /tmp; echo $0")).toBe(
      "/workspace\n/home/user\nuser\nsandbox\nuser\nbash\n",
    );
    const archive = "touch f; tar --owner=5 --group=5 -cf a.tar f && tar -xf a.tar";
    expect(await out(`${archive} && git init -q && git add f && git commit -qm first && echo done`)).toBe("done\n");
  });

  it("hides the host's files, and another tenant's checkout and processes", async () => {
    const other = await open(newSetup("bubblewrap"));
    const sleep = sleeper();
    await other.out(`echo theirs >file; ${sleep.command} &`);
    await until(() => sleep.count() === 1);
    const env = { FILE: join(other.workspace, "file"), SLEEP: sleep.command.replace("s", "[s]") };
    const look = 'cat "$FILE"; cat /proc/[0-9]*/cmdline | tr "\\0" " " | grep -c "$SLEEP "';
    expect(await both(look, env)).toMatchObject({ inside: "0\n", outside: "theirs\n1\n" });
  });

  it("shows a short list of /etc, and leaves no variable of the server in any process", async () => {
    vi.stubEnv("SERVER_ONLY", randomBytes(8).toString("hex"));
    onTestFinished(() => void vi.unstubAllEnvs());
    const { out } = await open(newSetup("bubblewrap"));
    const environments = await out("cat /proc/[0-9]*/environ");
    expect(environments).toContain("HOME=/home/user");
    expect(environments).not.toContain("SERVER_ONLY");
    const { inside, outside } = await both("ls -d /etc/shadow /etc/passwd; grep -c ^root: /etc/passwd");
    expect([inside, outside]).toEqual(["/etc/passwd\n0\n", "/etc/passwd\n/etc/shadow\n1\n"]);
  });

  it("gives no capability, no way to gain one, and no descriptor but its own", async () => {
    const { out } = await open(newSetup("bubblewrap"));
    expect(await out("awk '/^(CapEff|CapPrm|CapAmb|NoNewPrivs)/ { print $2 + 0 }' /proc/self/status")).toBe(
      "0\n0\n0\n1\n",
    );
    expect(await out("ls /proc/$$/fd; true")).toBe("0\n1\n2\n");
    expect(await out("(: >/proc/1/fd/2) 2>/dev/null || echo closed")).toBe("closed\n");
    expect(await both("unshare --user true 2>/dev/null && echo nested")).toEqual({ inside: "", outside: "nested\n" });
  });

  it("mounts the system read-only, and under a root server the devices and /proc too", async () => {
    const { out } = await open(newSetup("bubblewrap"));
    const mounts = await out(`awk '$6 ~ /^ro/ { print $5 }' /proc/self/mountinfo; echo x >/dev/null && echo written`);
    const owned = process.getuid?.() === 0 ? ["/dev/null", "/proc"] : [];
    expect(mounts.split("\n")).toEqual(expect.arrayContaining(["/usr", "/bin", "/etc", "/run", "written", ...owned]));
    expect(mounts.split("\n")).not.toContain("/");
  });

  it("reaches a server on the host's loopback only with network: host", async () => {
    const server = createServer((socket) => socket.end("reached\n")).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const connect = `cat </dev/tcp/127.0.0.1/${(server.address() as AddressInfo).port}`;
    expect(await (await open(newSetup("bubblewrap"))).out(connect)).toBe("");
    expect(await (await open(newSetup({ type: "bubblewrap", network: "host" }))).out(connect)).toBe("reached\n");
  });

  it("shows exposed folders read-only, without the server's folder or a hidden one", async () => {
    const tools = folderWith({ "bin/tool": "#!/bin/sh\necho tool", "app/.env": "app", "cache/block": "cache" });
    const look = `tool; cd ${tools}; cat app/.env cache/block; touch new 2>/dev/null && echo written`;
    const provider = { type: "bubblewrap", expose: [`${tools}/`] };
    expect(await (await open(newSetup(provider))).out(look)).toBe("tool\nappcache");

    const cwd = vi.spyOn(process, "cwd").mockReturnValue(join(tools, "app"));
    onTestFinished(() => cwd.mockRestore());
    const hidden = [join(tools, "cache"), join(tools, "later")];
    const { out } = await open(newSetup(provider, { hidden }));
    writeFileSync(join(tools, "later/block"), "later");
    expect(await out(`${look}; cat later/block`)).toBe("tool\n");
    await expect(Sandbox.open(newSetup(provider, { hidden: [tools] }))).rejects.toThrow(/EINVAL.*other workspaces/);
  });

  it("binds a read-only checkout, with a folder of its own for /tmp", async () => {
    const scratch = tempDir();
    const binds = [
      { path: "/tmp", source: scratch, readonly: false },
      { path: "/mnt/docs", source: folderWith({ page: "attached\n" }), readonly: true },
    ];
    const { run, workspace } = await open(newSetup("bubblewrap", { readonly: true, binds }));
    const { stdout, stderr } = await run("touch a /mnt/docs/b /tmp/c; cat /mnt/docs/page");
    expect([stdout, stderr.match(/Read-only file system/g)?.length]).toEqual(["attached\n", 2]);
    expect([readdirSync(workspace), readdirSync(scratch)]).toEqual([[], ["c"]]);
  });

  it("makes no mount point through a link, and is not kept from starting by a mode", async () => {
    const outside = tempDir();
    const binds = [{ path: "/mnt/docs", source: tempDir(), readonly: true }];
    const linked = newSetup("bubblewrap", { binds });
    symlinkSync(outside, join(linked.root, "mnt"));
    await expect(Sandbox.open(linked)).rejects.toThrow(/ENOTDIR.*'\/mnt' is no folder/);
    expect(readdirSync(outside)).toEqual([]);
    await expectNothingLeft(linked);

    const locked = newSetup("bubblewrap", { binds });
    mkdirSync(join(locked.root, "mnt"));
    chmodSync(join(locked.root, "mnt"), 0);
    expect(await (await open(locked)).out("ls /mnt")).toBe("docs\n");
  });

  it("makes no mount point through a link that a guest has left in a writable bind", async () => {
    const outside = tempDir();
    const binds = [
      { path: "/tmp", source: tempDir(), readonly: false },
      { path: "/tmp/a/b", source: tempDir(), readonly: true },
    ];
    const setup = newSetup("bubblewrap", { binds });
    await (await open(setup)).run(`mv /tmp/a /tmp/moved; ln -s /oldroot${outside} /tmp/a`);
    await expect(Sandbox.open(setup)).rejects.toThrow(/ENOTDIR.*'\/tmp\/a' is no folder/);
    expect(readdirSync(outside)).toEqual([]);
  });

  it.each(["a read-only bind", "an exposed folder"])("follows no link in %s to make a mount point", async (kind) => {
    const [outside, source] = [tempDir(), tempDir()];
    symlinkSync(`/oldroot${outside}`, join(source, "link"));
    const inner = { path: `${source}/link/made`, source: tempDir(), readonly: true };
    const setup = kind.includes("bind")
      ? newSetup("bubblewrap", { binds: [{ path: source, source, readonly: true }, inner] })
      : newSetup({ type: "bubblewrap", expose: [source] }, { binds: [inner] });
    const failure = await open(setup).catch(String);
    expect(readdirSync(outside)).toEqual([]);
    expect(failure).toMatch(/ENOTDIR.*\/link' is a symlink/);
  });

  it("starts with a bwrap that has no --clearenv, and gives it no variable", async () => {
    const old = `#!/bin/sh\ncase "$*" in *--clearenv*) exit 1 ;; esac\ncat /proc/$$/environ >"$0.env"\nexec ${process.env.S3CFS_TEST_BWRAP} "$@"`;
    const bin = folderWith({ bwrap: old });
    vi.stubEnv("PATH", bin);
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await (await open(newSetup("bubblewrap"))).out("echo started")).toBe("started\n");
    expect(readFileSync(join(bin, "bwrap.env"), "utf8")).toBe("");
  });

  it("lends the supervisor no device of the host's, and starts again whatever a guest has made of its state", async () => {
    const setup = newSetup("bubblewrap");
    const { out } = await open(setup);
    expect(await out("readlink /proc/$PPID/fd/0")).toMatch(/^(?:socket|pipe):/);
    const spoil =
      "cd /run/.s3cfs/state; rm socket; : >processes; mkdir -p socket/a/b; chmod 0 socket/a socket . && echo spoilt";
    expect(await out(spoil)).toBe("spoilt\n");
    const { sandbox } = await open(setup);
    await sandbox.jobs.spawn({ id: "a", command: "true", cwd: "/", env: {}, notices: "" });
    expect(readdirSync(join(setup.state, "processes"))).toEqual(["a"]);
  });

  it("holds what a guest adds to a read-only checkout to the limit on disk", async () => {
    const binds = [{ path: "/tmp", source: tempDir(), readonly: false }];
    const setup = newSetup({ type: "bubblewrap", limits: { diskBytes: 2 ** 20 } }, { readonly: true, binds });
    writeFileSync(join(setup.root, "stored"), randomBytes(2 ** 21));
    const { run } = await open(setup);
    expect(await run("echo scratch >/tmp/a")).toMatchObject({ exitCode: 0, stderr: "" });
    const { stderr } = await run("for n in 1 2 3; do head -c 900000 /stored >/run/.s3cfs/root/$n; done");
    expect(stderr).toContain("limits.diskBytes");
  });

  it("lets a command remove /workspace and make it again", async () => {
    const { out, workspace } = await open(newSetup("bubblewrap"));
    await out("cd /; rm -r /workspace; mkdir /workspace; touch /workspace/new");
    expect([await out("ls"), existsSync(join(workspace, "new"))]).toEqual(["new\n", true]);
  });
}

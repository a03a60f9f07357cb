import { existsSync, readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { isHomeFree } from "../../src/machines/checkout/home.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { failed, PAUSE, remove, rig, shellOn, sleeper } from "../checkout/rig.ts";
import { gate, output, site as processSite } from "../processes/helpers.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";

const BIG = 5 * 2 ** 20;

async function setUp(kind, at = "/workspace/shared") {
  const site = rig("local");
  const manager = site.manager();
  const mount = (prefix, config = {}) => manager.mount({ store: site.store, prefix, leaseMs: 600_000, ...config });
  const source = await mount("library");
  await source.batch(async (fs) => {
    await fs.mkdir("/docs/deep", { recursive: true });
    await fs.writeFile("/docs/guide.md", "the needle\n");
    await fs.writeFile("/docs/deep/café.txt", "déjà\n");
    await fs.writeFile("/secret", "hidden needle\n");
    await fs.symlink("deep/café.txt", "/docs/near");
    await fs.symlink("../secret", "/docs/up");
    await fs.symlink("/secret", "/docs/absolute");
  });
  const tenant = async (name, attach = { [at]: { filesystem: source, path: "/docs" } }, config = {}) => {
    const fs = await mount(name, config);
    return { fs, ...shellOn(fs, kind.provider, { ...kind.options, attach }) };
  };
  return { site, mount, source, tenant };
}

const KINDS = [
  { name: "just-bash", provider: "just-bash" },
  { name: "just-bash in the server", provider: "just-bash", options: { isolation: false } },
  { name: "local", provider: "local" },
  ...(hasBubblewrap ? [{ name: "bubblewrap", provider: "bubblewrap" }] : []),
];

describe.each(KINDS)("attach under $name", (kind) => {
  const isReal = kind.provider !== "just-bash";

  test("the folder shows, and nothing of it is stored in the tenant", async () => {
    const { fs, sh, shell } = await (await setUp(kind)).tenant("a");
    expect(await sh("echo own needle > own; ls; cat shared/guide.md shared/near")).toBe(
      "own\nshared\nthe needle\ndéjà\n",
    );
    expect(await sh("cd shared; find . -type f | sort; head -c 3 guide.md")).toBe("./deep/café.txt\n./guide.md\nthe");
    expect(await sh("grep -r needle own shared/ | sort; echo shared/*/*.txt")).toBe(
      "own:own needle\nshared/guide.md:the needle\nshared/deep/café.txt\n",
    );
    await sh("cp -r shared/deep copy; echo more >> copy/café.txt");
    expect(await fs.readFile("/workspace/copy/café.txt", "utf8")).toBe("déjà\nmore\n");
    expect(await fs.readdir("/workspace")).toEqual(["copy", "own"]);
    expect(shell.describe()).toContain("read-only: /workspace/shared");
  });

  test.runIf(kind.provider !== "local")("it does not pass for writable", async () => {
    const { sh } = await (await setUp(kind)).tenant("a");
    expect(await sh("for p in . shared shared/guide.md; do if [ -w $p ]; then echo $p; fi; done")).toBe(".\n");
  });

  test("it is current at each command", async () => {
    const { source, tenant } = await setUp(kind);
    const { sh } = await tenant("a");
    await sh("cat shared/guide.md");
    await source.writeFile("/docs/guide.md", "second\n");
    await source.rm("/docs/deep", { recursive: true });
    await source.writeFile("/docs/big", "x".repeat(BIG));
    expect(await sh("cat shared/guide.md; ls shared/; cat shared/big | wc -c")).toBe(
      `second\nabsolute\nbig\nguide.md\nnear\nup\n${BIG}\n`,
    );
  });

  test("a rename arrives as one, also into it and out of it", async () => {
    const { source, tenant } = await setUp(kind);
    const { sh } = await tenant("a");
    const before = await sh("stat -c %i shared/deep/café.txt");
    await source.rename("/docs/deep", "/docs/moved");
    await source.rename("/docs/guide.md", "/guide.md");
    await source.rename("/secret", "/docs/public");
    expect(await sh("ls shared/; cat shared/public shared/moved/*")).toBe(
      "absolute\nmoved\nnear\npublic\nup\nhidden needle\ndéjà\n",
    );
    if (isReal) expect(await sh("stat -c %i shared/moved/café.txt")).toBe(before);
  });

  test("it follows another server's commits", async () => {
    const { site, source, mount, tenant } = await setUp(kind);
    await source.close();
    const filesystem = await mount("library", { mode: "readonly" });
    const { sh } = await tenant("a", { "/workspace/shared": { filesystem, path: "/docs" } });
    await sh("cat shared/guide.md");
    const writer = await site.manager().mount({ store: site.store, prefix: "library" });
    await writer.writeFile("/docs/guide.md", "from afar\n");
    await filesystem.refresh();
    expect(await sh("cat shared/guide.md")).toBe("from afar\n");
  });

  test.each([
    "echo x > shared/guide.md",
    "echo x > shared/new",
    "rm shared/guide.md",
    "mv shared/guide.md here",
    "chmod 600 shared/guide.md",
    "mkdir shared/d",
    "ln -s shared/guide.md l; echo x >> l",
    "for i in $(seq 40); do echo x > own$i; test -e shared/guide.md; done; echo x > shared/guide.md",
  ])("`%s` fails, and changes nothing there", async (script) => {
    const { source, tenant } = await setUp(kind);
    const { fs, sh, shell } = await tenant("a");
    const { revision } = source;
    const { exitCode, stderr } = await shell.exec(script);
    expect({ failed: exitCode !== 0, stderr }).toEqual({ failed: true, stderr: expect.stringMatching(/read-only/i) });
    expect(await sh("cat shared/guide.md; ls shared/; stat -c %a shared/guide.md")).toBe(
      "the needle\nabsolute\ndeep\nguide.md\nnear\nup\n644\n",
    );
    expect([source.revision, await fs.exists("/workspace/shared")]).toEqual([revision, false]);
  });

  test("a symlink in it leads nowhere else in its workspace", async () => {
    const { shell } = await (await setUp(kind)).tenant("a");
    const { stdout } = await shell.exec("cat shared/up shared/absolute shared/../secret; grep -Rh needle shared/");
    expect(stdout).toBe("the needle\n");
  });

  test("what the tenant has stored at that path is hidden and kept", async () => {
    const { mount, tenant } = await setUp(kind);
    const fs = await mount("a");
    await fs.mkdir("/workspace/shared", { recursive: true });
    await fs.writeFile("/workspace/shared/guide.md", "y".repeat(BIG));
    await fs.writeFile("/workspace/shared/mine", "needle\n");
    const { sh } = await tenant("a");
    expect(await sh("echo x > f; cat shared/guide.md; grep -rl needle shared/; test ! -e shared/mine")).toBe(
      "the needle\nshared/guide.md\n",
    );
    expect(await fs.readdir("/workspace/shared")).toEqual(["guide.md", "mine"]);
  });

  test("it is fetched once, and confined tenants share one copy", async () => {
    const { site, source, mount, tenant } = await setUp(kind);
    await source.writeFile("/docs/noise", crypto.getRandomValues(new Uint8Array(60_000)));
    await source.close();
    const filesystem = await site.manager().mount({ store: site.store, prefix: "library", mode: "readonly" });
    await mount("warm");
    const { received } = await site.measure(async () => {
      for (const name of ["a", "b", "c"]) {
        const { sh } = await tenant(name, { "/workspace/shared": { filesystem, path: "/docs" } });
        expect(await sh("cat shared/noise | wc -c")).toBe("60000\n");
      }
    });
    expect(received).toBeGreaterThan(60_000);
    expect(received).toBeLessThan(90_000);
    if (isReal) expect(readdirSync(site.checkoutRoot)).toHaveLength(kind.provider === "local" ? 6 : 4);
  });

  test("a folder that is missing is a failure, and no empty folder", async () => {
    const { source, tenant } = await setUp(kind);
    const { shell } = await tenant("a", { "/workspace/shared": { filesystem: source, path: "/dcos" } });
    expect(await shell.exec("ls shared 2>/dev/null; true")).toMatchObject({
      exitCode: 74,
      stderr: expect.stringContaining("has no folder '/dcos'"),
    });
  });

  test.skipIf(kind.provider === "local")(
    "a bare workspace gives its /workspace, at any path and on a read-only mount",
    async () => {
      const { source, mount, tenant } = await setUp(kind);
      await source.rename("/docs", "/workspace");
      await mount("a");
      const { sh } = await tenant("a", { "/data/set/": source }, { mode: "readonly" });
      expect(await sh("cat /data/set/guide.md; ls /data")).toBe("the needle\nset\n");
    },
  );
});

test("under local, what is put in the place of the link is refused and undone", async () => {
  const { shell, sh, fs } = await (await setUp({ provider: "local" })).tenant("a");
  const result = await shell.exec("rm shared; mkdir shared; echo x > shared/f; echo kept > own");
  expect(result).toMatchObject(failed("EROFS", "'/workspace/shared'"));
  expect([await sh("cat shared/guide.md"), await fs.readdir("/workspace")]).toEqual(["the needle\n", ["own"]]);
});

test("under local, a write reaches no other tenant, and a tenant's copy is idle once it has closed", async () => {
  const { site, tenant } = await setUp({ provider: "local" });
  const [writer, reader] = [await tenant("a"), await tenant("b")];
  const running = await writer.start(`echo forged > shared/guide.md; ${PAUSE}`);
  expect(await reader.sh("cat shared/guide.md")).toBe("the needle\n");
  expect(await running.resume()).toMatchObject(failed("EROFS"));
  await writer.fs.close();
  const copies = site.homes().filter((home) => existsSync(`${home}/root/guide.md`));
  expect(copies.map(isHomeFree).sort()).toEqual([false, true]);

  const other = await site.open({ prefix: "c", manager: { checkoutBytes: 1 } });
  await other.sh("true");
  await other.fs.close();
  expect(copies.filter((home) => existsSync(home))).toHaveLength(1);
  expect(await reader.sh("cat shared/guide.md")).toBe("the needle\n");
});

describe.runIf(hasBubblewrap)("a sandbox's shared copy", () => {
  test("is made again if it vanishes, and a sandbox that cannot show it yet says so", async () => {
    const { site, tenant } = await setUp({ provider: "bubblewrap" });
    const [idle, busy] = [await tenant("a"), await tenant("b")];
    await idle.sh("true");
    await busy.sh(`${sleeper()} >/dev/null 2>&1 &`);
    remove(site.homes().find((home) => existsSync(`${home}/root/guide.md`)));
    expect(await idle.sh("cat shared/guide.md")).toBe("the needle\n");
    expect((await busy.shell.exec("ls shared")).stderr).toContain(
      '"/workspace/shared" has come, gone or been replaced',
    );
  });

  test("stays under a detached process, which a shell without `attach` can wait for", async () => {
    const here = processSite("bubblewrap");
    const first = await here.next();
    const library = await first.manager.mount({ directory: here.directory, prefix: "library" });
    await library.mkdir("/workspace");
    await library.writeFile("/workspace/guide.md", "shared\n");
    const { shell } = shellOn(first.fs, "bubblewrap", { attach: { "/workspace/shared": library } });
    const { id } = await shell.spawn(`${gate("go")}; cat shared/guide.md | tee copy`);
    await shell.close({ detach: true });
    await first.manager.close();

    const next = await here.next();
    const found = await next.shell.getProcess(id);
    const waiting = found.wait();
    await expect.poll(() => here.homes().filter((home) => !isHomeFree(home))).toHaveLength(1);
    await next.fs.mkdir("/workspace/go", { recursive: true });
    expect(await waiting).toMatchObject({ exitCode: 0 });
    expect([(await output(found)).stdout, await next.fs.readdir("/workspace")]).toEqual(["shared\n", ["copy", "go"]]);
  });
});

test("an attach that cannot work is refused at once, by its cause", async () => {
  const { source } = await setUp(KINDS[0]);
  const attaching = (attach) => () => new WorkspaceShell({ filesystem: source, attach });
  expect(attaching({ "/": source })).toThrow(/EINVAL.*hide the whole workspace/);
  expect(attaching({ "/a": source, "/a/b": source })).toThrow(/EINVAL.*'\/a\/b'.*another is attached at '\/a'/);
  expect(attaching({ "/a": source, "/a/": source })).toThrow(/another is attached/);
  expect(attaching({ docs: source })).toThrow(/no absolute path/);
  expect(attaching({ "/tmp": source })).toThrow(/commands need '\/tmp'/);
  expect(attaching({ "/usr/bin/x": source })).toThrow(/commands need/);
  expect(attaching({ "/a": Promise.resolve(source) })).toThrow(/not a promise/);
  expect(attaching({ "/a": { filesystem: source, pth: "/docs" } })).toThrow(/did you mean path/);
  expect(attaching(source)).toThrow(/EINVAL.*attach/);
});

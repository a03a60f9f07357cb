import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { bytesUnder, filesUnder } from "../../support/files.ts";
import { awsEnv, freshBucket, hasMinio } from "../../support/minio.ts";
import type { Packed } from "../../support/packed.ts";
import { startProxy } from "../../support/proxy.ts";
import { tempDir } from "../../support/temp.ts";
import { folderOf } from "../../support/tree.ts";
import { codeOf, rig } from "./rig.ts";

const COMMANDS = "shell exec import export log diff restore snapshot fork status gc check destroy doctor".split(" ");
const aNumber = expect.any(Number);
const aTime = expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]+Z$/);

/** A build's program, on the workspace in `directory`. A string of arguments is split at spaces. */
function program({ bin }: Packed, directory: string) {
  const start = (args: string | string[], { env = {}, cwd = tempDir() } = {}) => {
    const child = spawn(process.execPath, [bin, ...(Array.isArray(args) ? args : args.split(" "))], {
      cwd,
      env: { ...process.env, FORCE_COLOR: undefined, S3CFS_WORKSPACE: directory, ...env },
    });
    onTestFinished(() => void child.kill());
    child.stdin.on("error", () => {});
    return child;
  };
  const run = async (args, { input = "", ...options } = {}) => {
    const child = start(args, options);
    child.stdin.end(input);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    return { code, stdout, stderr };
  };
  const ok = async (args, options?) => {
    const { code, stdout, stderr } = await run(args, options);
    expect(code, stderr).toBe(0);
    expect(stderr).not.toMatch(/option/i);
    return stdout;
  };
  const json = async (args, options?) =>
    JSON.parse(await ok(Array.isArray(args) ? [...args, "--json"] : `${args} --json`, options));
  return { start, run, ok, json };
}

/** Every command, argument and flag of the released `s3cfs`, and the fields of its JSON. Flags share runs, which are slow. */
export function pinCli(build: Packed): void {
  const fresh = async () => {
    const library = await rig(build);
    return { ...library, ...program(build, library.directory) };
  };

  /** Three commits, the first of them the snapshot `v1`, by a writer that is still there. */
  const withHistory = async () => {
    const site = await fresh();
    const fs = await site.mount({ name: "the-agent" });
    const commit = async (label, path, content) => {
      const write = async (inner) => {
        await inner.mkdir("/workspace", { recursive: true });
        await inner.writeFile(path, content);
      };
      await fs.batch(write, { label });
      return fs.revision;
    };
    const one = await commit("one", "/workspace/a", "1\n");
    await fs.snapshot("v1");
    const two = await commit("two", "/workspace/a", "2\n");
    const three = await commit("three", "/outside", "3\n");
    return { ...site, fs, commit, one, two, three };
  };

  describe("s3cfs", () => {
    test("--version, --help and misuse", async () => {
      const { ok, run } = await fresh();
      const { version } = JSON.parse(readFileSync(join(build.unpacked, "package.json"), "utf8"));
      for (const flag of ["--version", "-V"]) expect(await ok(flag)).toBe(`${version}\n`);
      const help = await ok("--help");
      for (const command of COMMANDS) expect(help).toMatch(new RegExp(`^ +${command} `, "m"));
      expect(await ok("help diff")).toContain("--name-status");
      expect(await ok("log -h")).toContain("--follow");
      expect(await run("log --no-such-flag")).toMatchObject({ code: 2, stdout: "" });
      expect(await run("log")).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("ENODEV") });
    });

    test("exec and shell", async () => {
      const { json, mount, ok, run } = await fresh();
      const script = "cat > 'my file'; pwd; echo bad >&2; exit 3";
      expect(await run(["exec", script], { input: "é" })).toEqual({ code: 3, stdout: "/workspace\n", stderr: "bad\n" });
      expect(await ok(["exec", "--", "cat", "my file"])).toBe("é");
      const unread = { input: "unread" };
      expect(await json(["exec", "-n", "--cwd", "/", "pwd; cat"], unread)).toMatchObject({
        stdout: "/\n",
        stderr: "",
        exitCode: 0,
      });
      expect(await run(["exec", "--no-stdin", "--timeout", "50ms", "cat; sleep 600"], unread)).toMatchObject({
        code: 124,
        stdout: "",
      });
      const input = "pwd\ncd workspace; n=4\necho $n > n\nexit $n\n";
      expect(await run("shell --cwd /", { input })).toMatchObject({ code: 4, stdout: "/\n" });
      expect(await (await mount()).readFile("/workspace/n", "utf8")).toBe("4\n");
    });

    test("--readonly and --at, beside a writer, and --wait for it", async () => {
      const { fs, mount, ok, one, run } = await withHistory();
      expect(await run(["exec", "--readonly", "cat a; echo > b"])).toMatchObject({ code: 74, stdout: "2\n" });
      expect(await ok(`exec --at ${one} cat a`)).toBe("1\n");
      expect(await ok("shell --readonly", { input: "cat a\n" })).toBe("2\n");
      expect(await ok("shell --at v1", { input: "cat a\n" })).toBe("1\n");
      expect(await run("exec true")).toMatchObject({ code: 1, stderr: expect.stringMatching(/EBUSY.*the-agent/) });
      await fs.close();
      await mount({ leaseMs: 2000 });
      await ok("exec --wait 1m true");
    });

    test("import and export", async () => {
      const { json, mount, ok } = await fresh();
      const source = folderOf({ "a.txt": "one", "sub/b.txt": "three", "c.log": "", "d.tmp": "" });
      const first = await json(["import", source, "--exclude", "*.log", "--exclude", "*.tmp"]);
      expect(first).toMatchObject({ files: 2, bytes: 8, revision: aNumber, changed: true });
      expect(await ok(["import", source, "all"])).toBe("");
      expect(await (await mount()).readdir("/workspace")).toEqual(["a.txt", "all", "sub"]);

      const [past, part] = [tempDir(), tempDir()];
      expect(await json(["export", past, "--at", String(first.revision)])).toMatchObject({ files: 2, bytes: 8 });
      expect(readdirSync(past).sort()).toEqual(["a.txt", "sub"]);
      await ok(["export", part, "/workspace/all", "--exclude", "*.txt", "--exclude", "sub/"]);
      expect(readdirSync(part).sort()).toEqual(["c.log", "d.tmp"]);
    });

    test("log", async () => {
      const { commit, json, ok, start, three, two } = await withHistory();
      expect(await ok("log -n 2")).toMatch(new RegExp(`^${three} .* three\n${two} .* two\n$`));
      expect(await json(`log --limit 1 --before ${three}`)).toMatchObject([
        { revision: two, time: aTime, label: "two" },
      ]);
      expect(await json("log a")).toMatchObject([{ label: "two" }, { label: "one" }]);

      const follow = (args) => createInterface({ input: start(args).stdout })[Symbol.asyncIterator]();
      const [plain, objects] = [follow("log -f -n 1"), follow("log --follow --json")];
      const next = async (lines) => (await lines.next()).value;
      expect(await next(plain)).toMatch(/ three$/);
      for (const label of ["one", "two", "three"]) expect(JSON.parse(await next(objects))).toMatchObject({ label });
      const revision = await commit("four", "/outside", "4\n");
      expect(await next(plain)).toMatch(/ four$/);
      expect(JSON.parse(await next(objects))).toMatchObject({ revision, time: aTime, label: "four" });
    });

    test("diff", async () => {
      const { json, ok, two } = await withHistory();
      expect(await ok(`diff v1 ${two}`)).toMatch(/^diff --git a\/workspace\/a b\/workspace\/a\n.*\n-1\n\+2\n$/s);
      expect(await ok("diff v1 --relative")).toMatch(/^diff --git a\/a b\/a\n.*\n-1\n\+2\n$/s);
      expect(await ok("diff v1 --name-status")).toBe("A\t/outside\nM\t/workspace/a\n");
      expect(await json("diff 0 --path /outside")).toMatchObject([{ path: "/outside", type: "file", kind: "added" }]);
    });

    test("snapshot, restore and gc", async () => {
      const { fs, json, mount, ok, one, three, two } = await withHistory();
      await fs.close();
      expect(await json("snapshot v3")).toMatchObject({ name: "v3", revision: three, time: aTime });
      expect(await ok("snapshot -l")).toMatch(new RegExp(`^${one} .* v1\n${three} .* v3\n$`));
      expect(await json("restore v1 a")).toMatchObject({ revision: aNumber, changed: true });
      const reader = await mount({ mode: "readonly" });
      expect(await reader.diff("v1")).toMatchObject([{ path: "/outside" }]);
      await ok(`restore ${two}`);
      await ok("gc");
      await reader.refresh();
      expect(await reader.diff(two)).toEqual([]);

      expect(await json("snapshot --delete v1")).toMatchObject({ deleted: "v1" });
      expect(await json("snapshot --list")).toMatchObject([{ name: "v3", revision: three, time: aTime }]);
      await ok("snapshot -d v3");
      expect(await json("gc --keep 0")).toMatchObject({ deletedObjects: aNumber, deletedBytes: aNumber });
      for (const at of ["v1", "v3", two]) expect(await codeOf(() => mount({ at }))).toBe("EINVAL");
    });

    test("status, fork, check and destroy", async () => {
      const { directory, fs, json, mount, run, three } = await withHistory();
      expect(await json("status")).toMatchObject({
        workspace: directory,
        revision: three,
        files: 2,
        bytes: 4,
        storedBytes: aNumber,
        storedObjects: aNumber,
        snapshots: 1,
        lease: { holder: expect.stringContaining("the-agent"), expiresInMs: aNumber },
      });
      const copy = tempDir();
      expect(await json(["fork", "v1", copy])).toMatchObject({ workspace: copy, snapshot: "v1", copied: true });
      const forked = await mount({ directory: copy });
      expect(await forked.readFile("/workspace/a", "utf8")).toBe("1\n");
      await forked.close();
      expect((await run(["destroy", "-w", copy])).code).toBe(2);
      expect(await json(["destroy", "--yes", "--workspace", copy])).toMatchObject({ workspace: copy, destroyed: true });
      expect(await codeOf(() => mount({ directory: copy, mode: "readonly" }))).toBe("ENODEV");

      await fs.writeFile("/large", randomBytes(9 * 2 ** 20));
      await fs.close();
      expect(await json("check")).toMatchObject({ problems: [] });
      for (const path of filesUnder(directory)) if (path.includes("/.s3cfs/data/")) rmSync(path);
      expect(await run("check")).toMatchObject({ code: 1, stdout: expect.stringContaining("/large") });
    });

    test("the default workspace, --prefix, --cache-dir and --cache-size", async () => {
      const { mount, ok } = await fresh();
      const [cwd, whole, bounded] = [tempDir(), tempDir(), tempDir()];
      const size = 3 * 2 ** 20;
      await (await mount({ directory: join(cwd, ".s3cfs"), prefix: "p" })).writeFile("/file", randomBytes(size));
      const read = ["exec", "--readonly", "--prefix", "p", "cat /file > /dev/null", "--cache-dir"];
      const options = { cwd, env: { S3CFS_WORKSPACE: undefined } };
      await ok([...read, whole], options);
      await ok([...read, bounded, "--cache-size", "2"], options);
      expect(bytesUnder(whole)).toBeGreaterThanOrEqual(size);
      expect(bytesUnder(bounded)).toBeLessThan(size);
      expect(bytesUnder(bounded)).toBeGreaterThan(size / 10);
    });

    test("doctor", async () => {
      const { directory, json } = await fresh();
      const report = await json("doctor");
      expect(report).toMatchObject({ workspace: directory, ok: true });
      for (const name of ["credentials", "write", "list", "create-only", "compare-and-swap", "range reads", "delete"]) {
        expect(report.checks).toContainEqual(expect.objectContaining({ name, status: "ok", ms: aNumber }));
      }
      expect(existsSync(join(directory, ".s3cfs/head"))).toBe(false);
    });

    test.skipIf(!hasMinio)(
      "s3:// places, --endpoint, --endpoint-url, --region, --profile and --store-timeout",
      async () => {
        const { json, machine, ok, run } = await fresh();
        const config = await freshBucket();
        const proxy = await startProxy(config.endpoint);
        onTestFinished(() => proxy.close());
        const url = (prefix) => `s3://${config.bucket}/${prefix}`;
        const env = { ...awsEnv(config), S3CFS_WORKSPACE: url("parent") };
        const fs = await machine().mount({ ...config, prefix: "parent" });
        await fs.writeFile("/file", "one");
        await fs.snapshot("v1");

        expect(await json(`fork v1 ${url("child")}`, { env })).toMatchObject({
          workspace: url("child"),
          copied: false,
        });
        await ok(`export ${url("plain")} /`, { env });
        expect(await json(`import ${url("plain")} -w ${url("other")}`, { env })).toMatchObject({ files: 1, bytes: 3 });

        const { accessKeyId, secretAccessKey } = config.credentials;
        const home = folderOf({
          keys: `[work]\naws_access_key_id=${accessKeyId}\naws_secret_access_key=${secretAccessKey}\n`,
        });
        const byProfile = {
          ...env,
          AWS_ACCESS_KEY_ID: undefined,
          AWS_SECRET_ACCESS_KEY: undefined,
          AWS_SHARED_CREDENTIALS_FILE: join(home, "keys"),
        };
        const flags = `--endpoint ${proxy.endpoint} --region eu-north-1 --profile work`;
        expect(await json(`status -w ${url("child")} ${flags}`, { env: byProfile })).toMatchObject({
          lease: null,
          forkOf: { prefix: "parent", snapshot: "v1" },
        });
        expect(proxy.requests[0]?.headers.authorization).toContain("/eu-north-1/");

        // One failure outlasts this timeout. Under the default one, the next tries would succeed.
        let failures = 4;
        proxy.latencyMs = 100;
        proxy.fault = () => (failures-- > 0 ? { type: "status", status: 503 } : undefined);
        const silent = await run(`status --endpoint-url ${proxy.endpoint} --store-timeout 50ms`, { env });
        expect(silent).toMatchObject({ code: 1, stderr: expect.stringContaining("EIO") });
      },
    );
  });
}

import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { decodeRecord } from "../../src/storage/log/format/record.ts";
import { storedPolicy } from "../format/helpers.ts";
import { rig } from "../store/provider-cases.ts";
import { awsEnv, hasMinio } from "../support/minio.ts";
import { MINIO_KMS_KEY } from "../support/minio-server.ts";
import { noise } from "../support/noise.ts";
import { tempDir } from "../support/temp.ts";
import { folderOf } from "../support/tree.ts";
import { objects } from "../workspace/helpers.ts";
import { json, mount, ok, s3cfs } from "./s3cfs.ts";

const refusal = (code: number, pattern: RegExp) => ({ code, stdout: "", stderr: expect.stringMatching(pattern) });

test("config shows, sets and clears, and a mistake changes nothing", async () => {
  const directory = tempDir();
  const config = (...args) => s3cfs(["config", ...args, "-w", directory]);
  expect(await config("protect", "true")).toMatchObject(refusal(1, /ENODEV/));
  const fs = await mount({ directory, history: { keepMs: Infinity, commands: false } });
  expect((await config()).stdout.replace(/ +/g, " ")).toBe(
    "quota.bytes null\nquota.files null\nhistory.keepMs forever\nhistory.commands false\nkmsKeyId null\nprotect false\n",
  );
  expect(await config("protect", "true")).toMatchObject(refusal(1, /EBUSY/));
  await fs.close();

  expect((await config("quota.bytes", " 1.5 kb\r")).stderr).toBe("quota.bytes is now 1536.\n");
  expect((await config("set", "History.keep-ms", "30d")).stderr).toBe("history.keepMs is now 2592000000.\n");
  expect(JSON.parse((await config("protect=yes", "--json")).stdout)).toEqual({ protect: true });
  expect((await config("get", "quota.bytes")).stdout).toBe("1536\n");
  const mistakes = [
    [["quota.byte", "1G"], 2, /no setting 'quota.byte'.*quota.bytes/],
    [["quota", "1G"], 2, /name one of quota.bytes and quota.files/],
    [["quota.bytes", "-5"], 2, /no value for quota.bytes.*null/],
    [["quota.bytes", "2", "G"], 2, /too many/],
    [["history.keepMs", "30"], 2, /30ms.*30d/],
    [["protect", ""], 2, /true or false/],
    [["set", "protect"], 2, /value/],
    [["kmsKeyId", "alias/key"], 1, /EINVAL.*needs a bucket/],
  ] as const;
  for (const [args, code, message] of mistakes) expect(await config(...args)).toMatchObject(refusal(code, message));
  expect(await storedPolicy({ directory })).toEqual({ bytes: 1536, keepMs: 2592e6, commands: false, protect: true });

  await config("history", "null");
  await config("unset", "protect");
  expect(await storedPolicy({ directory })).toEqual({ bytes: 1536 });
});

describe.skipIf(!hasMinio)("what an application has mounted with", () => {
  const POLICY = { kmsKeyId: MINIO_KMS_KEY, quota: { bytes: 400_000 }, history: { commands: false } };
  const STORED = { kmsKeyId: MINIO_KMS_KEY, bytes: 400_000, commands: false };

  async function cliRig() {
    const made = await rig();
    const { config, proxy } = made;
    const url = (prefix) => `s3://${config.bucket}/${prefix}`;
    const puts = () => proxy.requests.filter(({ kind }) => kind === "put");
    const hasKey = ({ headers }) => headers["x-amz-server-side-encryption-aws-kms-key-id"] === MINIO_KMS_KEY;
    return {
      ...made,
      url,
      puts,
      options: { env: { ...awsEnv(config), S3CFS_WORKSPACE: url("app") } },
      at: (prefix) => ({ ...config, prefix }),
      keyless: () => puts().flatMap((put) => (hasKey(put) ? [] : put.key)),
    };
  }

  test("binds every command of the CLI, and a handle from before", async () => {
    const { machine, proxy, url, options, at, puts, keyless } = await cliRig();
    const old = await machine().mount({ ...at("app"), lease: "lazy" });
    proxy.clear();
    {
      await using app = await machine().mount({ ...at("app"), ...POLICY });
      await app.writeFile("/data", noise(1, 300_000));
    }
    await old.batch((fs) => fs.writeFile("/old", "handle"));
    await old.close();

    expect(await s3cfs(["exec", "cp /data /twice"], options)).toMatchObject({ stderr: expect.stringMatching(/quota/) });
    await ok(["gc", "--keep", "0"], options);
    await ok(["exec", "TOKEN=hunter2; echo y > f"], options);
    await ok(["snapshot", "v1"], options);
    await ok(["export", url("out")], options);
    await ok(["doctor", "--provider", "just-bash"], options);
    await ok(["fork", "v1", url("idle/fork")], options);
    const [backup, forked] = [tempDir(), tempDir()];
    await ok(["fork", "v1", forked], options);
    for (const target of [url("copy"), backup]) await ok(["copy", url("app"), target], options);
    await ok(["exec", "TOKEN=hunter2; echo z > f"], options);
    await ok(["copy", url("app"), url("copy")], options);

    for (const prefix of ["app", "idle/fork", "copy"]) expect(await storedPolicy(at(prefix))).toEqual(STORED);
    for (const directory of [backup, forked])
      expect(await storedPolicy({ directory })).toEqual({ ...STORED, kmsKeyId: undefined });
    const records = objects({ directory: backup }, "log").map((file) =>
      decodeRecord(file, Number(file.slice(-16)), readFileSync(file)),
    );
    expect(JSON.stringify(records)).toMatch(/"exitCode":0/);
    expect(JSON.stringify(records)).not.toMatch(/hunter2/);

    expect(await json(["prune", url("idle"), "--idle", "0", "--yes"], options)).toMatchObject([
      { outcome: "destroyed" },
    ]);
    expect((await ok(["prune", url("app"), "--idle", "0", "--yes"], options)).stderr).toMatch(
      /^Keeping app: it has snapshots\.\nDestroyed 0 .*1 kept/,
    );
    for (let times = 0; times < 2; times++) await ok(["destroy", "--yes"], options);

    expect(keyless()).toEqual([]);
    const kinds = new Set(puts().map(({ key }) => /\.s3cfs\/([a-z]+)/.exec(key)?.[1] ?? "export"));
    expect([...kinds].sort().join(" ")).toBe("checkpoints copy data doctor export forks head log used");
  });

  test("a key is tried before it is remembered, reaches an earlier copy, and is cleared by null", async () => {
    const { machine, proxy, url, options, at, puts, keyless } = await cliRig();
    const manager = machine();
    await (await manager.mount(at("app"))).close();
    await manager.copy(at("app"), at("copy"));
    expect(await s3cfs(["config", "kmsKeyId", "no-such-key"], options)).toMatchObject(refusal(1, /EACCES/));
    const open = await manager.mount(at("app"));
    await expect(manager.mount({ ...at("app"), kmsKeyId: "no-such-key" })).rejects.toThrow(/EACCES/);
    await open.writeFile("/f", "still writable");
    await open.close();
    expect(await storedPolicy(at("app"))).toEqual({});

    proxy.clear();
    await ok(["config", "kmsKeyId", MINIO_KMS_KEY], options);
    await manager.copy(at("app"), at("copy"));
    expect(keyless()).toEqual([]);

    // A store without a KMS cannot keep the key, so the copy is refused unless it is told to do without.
    proxy.fault = () => ({ type: "strip-headers", names: /encryption/ });
    await expect(manager.copy(at("app"), at("plain"))).rejects.toThrow(/ENOTSUP.*ignored kmsKeyId/);
    await manager.copy(at("app"), { ...at("plain"), kmsKeyId: null });
    expect(await storedPolicy(at("plain"))).toEqual({});
    proxy.fault = undefined;

    await ok(["config", "kmsKeyId", "null"], options);
    proxy.clear();
    await ok(["import", folderOf({ f: "x" }), "-w", url("app")], options);
    expect(keyless()).toHaveLength(puts().length);
  });

  test("a fork from a folder to a bucket takes the key that is given, and a quota that its files are over", async () => {
    const { url, options, at, keyless } = await cliRig();
    const directory = tempDir();
    {
      await using fs = await mount({ directory });
      await fs.writeFile("/f", "123");
      await fs.snapshot("v1");
    }
    await (await mount({ directory, quota: { bytes: 2 }, protect: true })).close();
    await ok(["fork", "v1", url("fork"), "-w", directory, "--kms-key-id", MINIO_KMS_KEY], options);
    expect(await storedPolicy(at("fork"))).toEqual({ kmsKeyId: MINIO_KMS_KEY, bytes: 2 });
    expect(keyless()).toEqual([]);
  });
});

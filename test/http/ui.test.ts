import { once } from "node:events";
import { existsSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { s3cfs } from "../cli/s3cfs.ts";
import { filesUnder } from "../support/files.ts";
import { tempDir } from "../support/temp.ts";
import { commit, machine, mount, startUi } from "./rig.ts";

function client(url: string) {
  const { origin, searchParams } = new URL(url);
  return async (call: string, body?: object, more = {}) => {
    const headers = {
      Authorization: `Bearer ${searchParams.get("token")}`,
      "Content-Type": "application/json",
      ...more,
    };
    const init = body ? { method: "POST", body: JSON.stringify(body) } : {};
    const response = await fetch(`${origin}/api/${call}`, { headers, ...init });
    return { status: response.status, ...(await response.json()) };
  };
}

async function workspace() {
  const directory = tempDir();
  const fs = await mount({ directory });
  const revision = await commit(fs, { a: "secret" });
  return { directory, fs, revision };
}

test("it listens on 127.0.0.1 alone, and needs its token and its own name", async () => {
  const { directory } = await workspace();
  const { url, child, ended } = await startUi(["-w", directory]);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{32}$/);
  const { origin, port, search } = new URL(url);
  const status = async (path: string, Host = `127.0.0.1:${port}`) => {
    const [response] = await once(get(origin + path, { headers: { Host } }), "response");
    response.resume();
    expect(response.headers).not.toHaveProperty("set-cookie");
    return response.statusCode;
  };
  for (const path of ["/", "/api/", "/api/raw", "/api/workspaces"]) {
    const statuses = [`?path=a`, `?path=a&token=${"x".repeat(32)}`, `${search}&path=a`].map((query) =>
      status(path + query),
    );
    expect(await Promise.all(statuses), path).toEqual([403, 403, 200]);
  }
  const hosts = [
    "other.test",
    `other.test:${port}`,
    `localhost.other.test:${port}`,
    `LOCALHOST:${port}`,
    "localhost:9",
  ];
  expect(await Promise.all(hosts.map((host) => status(`/${search}`, host)))).toEqual([403, 403, 403, 200, 200]);
  await expect(once(connect(Number(port), "127.0.0.2"), "connect")).rejects.toThrow(/ECONNREFUSED/);

  const waiting = client(url)("?after=2").catch(() => "closed");
  await client(url)("");
  child.kill("SIGINT");
  expect(await ended).toEqual({ code: 0, stderr: expect.stringMatching(/^Showing .*\n$/) });
  expect(await waiting).toBe("closed");
});

test("it reads beside a writer, and holds the lease only during a write", async () => {
  const { directory, fs, revision } = await workspace();
  const ask = client((await startUi(["-w", directory, "--wait", "0"])).url);
  await commit(fs, { b: "b" });
  const stored = filesUnder(directory);
  for (const call of ["", "commits", "files", "forks", "processes", `revert?revision=${revision}`])
    expect((await ask(call)).status, call).toBe(200);
  expect(filesUnder(directory)).toEqual(stored);
  await fs.close();

  const busy = await mount({ directory, name: "the agent", leaseMs: 600_000 });
  expect(await ask("revert", { revision })).toMatchObject({
    status: 409,
    error: { code: "EBUSY", message: expect.stringContaining("the agent") },
  });
  await busy.close();
  expect((await ask("revert", { revision }, { Origin: "http://127.0.0.1:1" })).status).toBe(403);
  const applied = await ask("revert", { revision });
  expect(await ask("")).toMatchObject({ revision: applied.revision, files: 1 });
  // A mount for writing is EBUSY while anybody has the lease.
  expect(await (await mount({ directory })).readdir("/workspace")).toEqual(["b"]);
});

test("--readonly refuses writes", async () => {
  const { directory, fs } = await workspace();
  await fs.close();
  const ask = client((await startUi([directory, "--readonly"])).url);
  expect(await ask("")).toMatchObject({ write: false, name: directory });
  expect(await ask("restore", { to: 0 })).toMatchObject({ status: 403, error: { code: "EROFS" } });
});

test("a place has its workspaces and their forks, and nothing beside them", async () => {
  const [directory, manager] = [tempDir(), machine()];
  const base = await manager.mount({ directory, prefix: "agents/base" });
  await base.snapshot("s");
  await commit(
    await manager.mount({ directory, prefix: "agents/kid", from: { prefix: "agents/base", snapshot: "s" } }),
    { a: "a" },
  );
  for (const prefix of ["agents/zoe", "agents-private"])
    await commit(await manager.mount({ directory, prefix }), { a: "a" });
  await base.close();
  const ask = client((await startUi([directory, "--prefix", "agents"])).url);
  const prefixes = async (query: string) => (await ask(`workspaces?${query}`)).workspaces.map(({ prefix }) => prefix);
  expect(await ask("")).toEqual({ status: 200, place: join(directory, "agents") });
  expect([await prefixes("limit=2"), await prefixes("offset=2"), await prefixes("text=KID")]).toEqual([
    ["agents/base", "agents/kid"],
    ["agents/zoe"],
    ["agents/kid"],
  ]);
  expect((await ask("forks?workspace=agents/base")).forks).toEqual(["agents/kid"]);
  expect((await ask("forks?workspace=agents/kid")).forks).toEqual(["agents/base"]);
  expect(await ask("merge?workspace=agents/base", { fork: "agents/kid" })).toMatchObject({
    status: 200,
    changed: true,
  });

  const refused = {
    "files?workspace=agents-private": 404,
    "files?workspace=agents/../agents-private": 400,
    "raw?workspace=agents/base&path=a&fork=agents-private": 404,
    "merge?workspace=agents/base&fork=typo": 404,
    files: 400,
  };
  for (const [call, status] of Object.entries(refused)) expect((await ask(call)).status, call).toBe(status);
  expect((await ask("snapshots?workspace=agents/typo", { name: "s" })).status).toBe(410);
  expect(existsSync(join(directory, "agents/typo"))).toBe(false);
});

test("it does not start without a workspace or on a taken port, and creates nothing", async () => {
  const cwd = tempDir();
  expect(await s3cfs(["ui"], { cwd })).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("no workspace"),
  });
  expect(await s3cfs(["ui", "typo"], { cwd })).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("typo"),
  });
  expect(filesUnder(cwd)).toEqual([]);
  const { port } = new URL((await startUi([cwd])).url);
  expect(await s3cfs(["ui", cwd, "--port", port])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`port ${port} is taken`),
  });
  expect((await s3cfs(["ui", cwd, "--port", "65536"])).code).toBe(2);
});

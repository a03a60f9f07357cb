import { randomBytes } from "node:crypto";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test } from "vitest";
import { meteredStore } from "../support/metered.ts";
import { freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { startProxy } from "../support/proxy.ts";
import { tempDir } from "../support/temp.ts";
import { folderOf } from "../support/tree.ts";
import { commit, machine, mount, serve, WorkspaceShell, workspaceHandler } from "./rig.ts";

const MiB = 1 << 20;
const JSON_TYPE = { "Content-Type": "application/json" };

function client(access: object) {
  const handler = workspaceHandler({ authorize: () => access });
  const send = (call: string, init?: RequestInit) => handler(new Request(`http://app.test/api/${call}`, init));
  const answer = async (response: Response) => ({ status: response.status, ...(await response.json()) });
  return {
    handler,
    send,
    get: async (call: string) => answer(await send(call)),
    post: async (call: string, body: unknown, headers = {}) =>
      answer(await send(call, { method: "POST", headers: { ...JSON_TYPE, ...headers }, body: JSON.stringify(body) })),
  };
}

const refusal = (status: number, code: string, text = "") => ({
  status,
  error: { code, message: expect.stringContaining(text) },
});
const kinds = ({ files }) => files.map(({ kind, path }) => `${kind} ${path.replace("/workspace/", "")}`);
const read = (fs, name: string) => fs.readFile(`/workspace/${name}`, "utf8");

async function family() {
  const [manager, directory] = [machine(), tempDir()];
  const filesystem = await manager.mount({ directory, prefix: "main" });
  await commit(filesystem, { list: "a\nb\nc\n" });
  await filesystem.snapshot("start");
  const fork = await manager.mount({ directory, prefix: "main/helper", from: { prefix: "main", snapshot: "start" } });
  return { manager, directory, filesystem, fork, ...client({ filesystem, forks: { helper: fork }, write: true }) };
}

describe("access", () => {
  test("null refuses the page, the API and files, and authorize is asked each time", async () => {
    const filesystem = await mount();
    await commit(filesystem, { a: "secret" });
    let isAllowed = true;
    const handler = workspaceHandler({ authorize: async () => (isAllowed ? { filesystem } : null) });
    const statuses = () =>
      Promise.all(
        ["", "api/", "api/raw?path=a"].map(async (path) => (await handler(new Request(`http://a/${path}`))).status),
      );
    expect(await statuses()).toEqual([200, 200, 200]);
    isAllowed = false;
    expect(await statuses()).toEqual([403, 403, 403]);
  });

  test.for([
    ["by default", {}, {}],
    ["with write: false", { write: false }, {}],
    ["on a read-only mount", { write: true }, { mode: "readonly" }],
  ])("every write is refused %s", async ([, access, config]) => {
    const { manager, directory, filesystem, fork } = await family();
    const revision = await commit(filesystem, { b: "b" });
    await commit(fork, { c: "c" });
    const shown = await manager.mount({ directory, prefix: "main", ...config });
    const { get, post } = client({ filesystem: shown, forks: { helper: fork }, ...access });
    const bodies = {
      revert: { revision },
      restore: { to: "start" },
      merge: { fork: "helper" },
      snapshots: { name: "s" },
    };
    for (const [call, body] of Object.entries(bodies)) expect(await post(call, body)).toEqual(refusal(403, "EROFS"));
    expect(await get("")).toMatchObject({ write: false, revision });
    expect(await filesystem.snapshots()).toHaveLength(1);
    expect(kinds(await get("merge?fork=helper"))).toEqual(["added c"]);
  });

  test.for([
    { Origin: "http://other.test" },
    { Origin: "http://app.test:8080" },
    { Origin: "null" },
    { "Sec-Fetch-Site": "cross-site" },
    { "Sec-Fetch-Site": "same-site", Origin: "http://app.test" },
  ])("no write is taken with %o", async (headers) => {
    const { filesystem, post } = await family();
    expect(await post("snapshots", { name: "s" }, headers)).toEqual(refusal(403, "EPERM", "another origin"));
    expect(await filesystem.snapshots()).toHaveLength(1);
  });

  test("the page's own origin writes, also behind a proxy, and a form does not", async () => {
    const { post } = await family();
    expect((await post("snapshots", { name: "a" }, { Origin: "http://app.test" })).status).toBe(200);
    expect(
      (await post("snapshots", { name: "b" }, { Origin: "https://public.test", "Sec-Fetch-Site": "same-origin" }))
        .status,
    ).toBe(200);
    expect(await post("snapshots", { name: "c" }, { "Content-Type": "text/plain" })).toEqual(refusal(415, "EINVAL"));
  });

  test("processes and forks need their grant", async () => {
    const { get } = client({ filesystem: await mount() });
    expect(await get("processes")).toEqual(refusal(403, "EPERM"));
    expect(await get("logs?process=1")).toEqual(refusal(403, "EPERM"));
    for (const call of ["merge?fork=constructor", "raw?path=a&fork=__proto__", "commits?fork=x"])
      expect(await get(call)).toEqual(refusal(404, "ENOENT", "no fork"));
  });

  test("a mount of the past shows nothing that came later", async () => {
    const { manager, directory, filesystem } = await family();
    const later = await commit(filesystem, { later: "x" });
    await filesystem.snapshot("later");
    const { get } = client({ filesystem: await manager.mount({ directory, prefix: "main", at: "start" }) });
    expect((await get("files")).entries.map(({ name }) => name)).toEqual(["list"]);
    expect((await get("snapshots")).snapshots.map(({ name }) => name)).toEqual(["start"]);
    expect((await get("commits")).commits).toHaveLength(1);
    const calls = [
      `files?at=${later}`,
      "raw?path=later&at=later",
      `changes?revision=${later}`,
      "changes?from=0&to=later",
    ];
    for (const call of [...calls, "restore?to=later", `revert?revision=${later}`, `sizes?revisions=${later}`])
      expect(await get(call), call).toEqual(refusal(400, "EINVAL"));
  });

  test.for(["/history", "history/", "//history//"])("basePath %s", async (basePath) => {
    const filesystem = await mount();
    const app = new Hono().all("*", (c) =>
      workspaceHandler({ basePath, authorize: () => ({ filesystem }) })(c.req.raw),
    );
    const paths = [
      "/history",
      "/history/",
      "/history/api/",
      "/history/api/commits/",
      "/historyx",
      "/api/",
      "/history/x",
    ];
    expect(await Promise.all(paths.map(async (path) => (await app.request(path)).status))).toEqual([
      200, 200, 200, 200, 404, 404, 404,
    ]);
  });

  test("wrong options, and a wrong result of authorize, are the application's errors", async () => {
    const authorize = () => null;
    expect(() => workspaceHandler({})).toThrow(/authorize must be a function/);
    expect(() => workspaceHandler({ authorize, basepath: "/a" })).toThrow(/did you mean basePath/);
    expect(() => workspaceHandler({ authorize, basePath: "/a/:id" })).toThrow(/plain path/);
    const filesystem = await mount();
    for (const [access, words] of [
      [{ filesystem, write: "false" }, /write must be true or false/],
      [{ filesystem, readonly: true }, /no option 'readonly'/],
      [{ filesystem: Promise.resolve(filesystem) }, /filesystem must be an S3CachedFs/],
      [{}, /filesystem must be/],
      [true, /must be an object/],
    ])
      await expect(client(access).send("")).rejects.toThrow(words);
  });

  test("the labels of imports and merges name no place", async () => {
    const { filesystem, fork, get } = await family();
    await filesystem.importFrom({ directory: folderOf({ a: "a" }) });
    await commit(fork, { b: "b" });
    await filesystem.merge(fork);
    expect((await get("commits?limit=2")).commits.map(({ label }) => label)).toEqual(["merge", "import"]);
    expect((await get("commits?text=helper")).commits).toEqual([]);
  });

  test("messages do not give away where the workspace lies", async () => {
    const { directory, get, filesystem } = await family();
    const stranger = await mount({ directory, prefix: "other" });
    const answers = [
      await get("files?at=999"),
      await client({ filesystem, forks: { stranger } }).get("merge?fork=stranger"),
    ];
    expect(answers).toEqual([
      refusal(400, "EINVAL", "of the workspace"),
      refusal(400, "EINVAL", "the fork is no fork of the workspace"),
    ]);
  });
});

test("bad parameters and bodies name their fault", async () => {
  const { get, post, send } = await family();
  const reads = {
    "commits?limit=0": "limit must be a whole number from 1 to 500",
    "commits?before=x": "before must be",
    "commits?path=a&path=b": "given twice",
    "commits?path=%00": "NUL",
    changes: "one of revision, from and tag",
    "changes?revision=99": "no commit",
    "changes?from=nope": "no snapshot",
    "revert?revision=2&onConflict=mine": "one of stop",
    restore: "to is missing",
    "raw?path=/workspace": "directory",
    "sizes?revisions=1,,2": "whole number",
  };
  for (const [call, words] of Object.entries(reads))
    expect(await get(call), call).toMatchObject({ status: 400, error: { message: expect.stringContaining(words) } });
  expect(await post("restore", { to: "start", dryRun: true })).toEqual(refusal(400, "EINVAL", "no option 'dryRun'"));
  expect(await post("restore", { to: "start", path: "" })).toEqual(refusal(400, "EINVAL", "a path"));
  expect(await post("revert", { tags: {} })).toEqual(refusal(400, "EINVAL", "at least one tag"));
  expect(await post("revert", null)).toEqual(refusal(400, "EINVAL", "an object"));
  expect(await post("snapshots", { name: "start" })).toEqual(refusal(409, "EEXIST"));
  expect(await post("snapshots", { name: "x".repeat(70_000) })).toEqual(refusal(413, "EFBIG"));
  expect((await send("snapshots", { method: "POST", headers: JSON_TYPE, body: "{" })).status).toBe(400);
});

describe("commits", () => {
  async function pages(get, query: string) {
    const labels = [];
    for (let before = ""; before !== undefined; ) {
      const page = await get(`commits?${query}&before=${before}`);
      labels.push(...page.commits.map(({ label }) => label));
      before = page.next;
    }
    return labels;
  }

  test("pages, text, paths and tags lose and repeat none", async () => {
    const filesystem = await mount();
    const all = Array.from({ length: 300 }, (_, n) => (n % 140 === 0 ? `Caf\u00e9 ${n}` : `step ${n}`));
    for (const [n, label] of all.entries())
      await commit(filesystem, { [`f${n % 100}`]: label }, { label, tags: { turn: `${n >> 1}` } });
    const { get } = client({ filesystem });
    expect(await pages(get, "limit=70")).toEqual(all.toReversed());
    expect(await pages(get, "limit=2&text=CAFE%CC%81")).toEqual(["Café 280", "Café 140", "Café 0"]);
    expect(await pages(get, "limit=1&path=f7")).toEqual(["step 207", "step 107", "step 7"]);
    expect(await pages(get, "tag.turn=3")).toEqual(["step 7", "step 6"]);
    expect(await pages(get, `limit=2&after=${filesystem.revision - 3}`)).toEqual(all.toReversed().slice(0, 3));
  });

  test("a follower gets all that is new, though parallel commands share a revision", async () => {
    const filesystem = await mount();
    const after = await commit(filesystem, { a: "" });
    await commit(filesystem, { b: "" }, { label: "b" });
    const { promise: allWritten, resolve } = Promise.withResolvers();
    let written = 0;
    const work = (name) => async (fs) => {
      await fs.writeFile(`/${name}`, "");
      if (++written === 4) resolve();
      await allWritten;
    };
    await Promise.all([..."cdef"].map((label) => filesystem.batch(work(label), { label })));
    const { commits, next } = await client({ filesystem }).get(`commits?after=${after}`);
    expect(new Set(commits.map(({ revision }) => revision)).size).toBeLessThan(4);
    expect([commits.map(({ label }) => label).sort(), next]).toEqual([[..."bcdef"], undefined]);
  });

  test("the summary waits for a commit of another machine", async () => {
    const directory = tempDir();
    const writer = await mount({ directory });
    const { get } = client({ filesystem: await mount({ directory, mode: "readonly" }) });
    const waiting = get("?after=0");
    const revision = await commit(writer, { a: "abc" });
    expect(await waiting).toEqual({
      status: 200,
      revision,
      oldest: 0,
      files: 1,
      bytes: 3,
      write: false,
      shell: false,
      forks: false,
    });
  });

  test("sizes count files and lines, and only the paths of a very large commit", async () => {
    const filesystem = await mount();
    const small = await commit(filesystem, { ".gitignore": "*.log\n", a: "1\n2\n", "x.log": "x\n" });
    const large = await commit(filesystem, Object.fromEntries(Array.from({ length: 2100 }, (_, n) => [`d/${n}`, ""])));
    const edit = await commit(filesystem, { a: "1\n3\n4\n" });
    expect((await client({ filesystem }).get(`sizes?revisions=${small},${large},${edit},1`)).sizes).toEqual([
      { revision: edit, files: 1, folded: 0, insertions: 2, deletions: 1 },
      { revision: large, files: 2100, approximate: true },
      { revision: small, files: 3, folded: 1, insertions: 3, deletions: 0 },
    ]);
  });
});

test("collected history is said to be gone, and a snapshot of it still opens", async () => {
  const { filesystem, get } = await family();
  const old = await commit(filesystem, { list: "old\n" }, { tags: { turn: "1" } });
  const oldest = await commit(filesystem, { list: "kept\n" });
  await filesystem.gc({ keepMs: 0 });
  const revision = await commit(filesystem, { list: "new\n" });
  expect(await get("")).toMatchObject({ oldest, revision });
  expect((await get("commits")).commits).toMatchObject([{ revision }]);
  expect((await get(`sizes?revisions=${old},${oldest},${revision}`)).sizes).toMatchObject([{ revision, files: 1 }]);
  for (const call of [`changes?revision=${oldest}`, "changes?tag.turn=1", `files?at=${old}`, `restore?to=${old}`])
    expect(await get(call), call).toEqual(refusal(400, "EINVAL"));
  expect((await get("files?path=list&at=start")).text).toBe("a\nb\nc\n");
  const [{ patch, after }] = (await get("restore?to=start")).files;
  expect(patch).toContain("-new\n+a\n");
  expect(await get(`files?${new URLSearchParams(after.raw)}`)).toMatchObject({ text: "a\nb\nc\n" });
});

describe("changes", () => {
  test("each kind, with what git ignores apart", async () => {
    const filesystem = await mount();
    const start = {
      ".gitignore": "dist/\n",
      edited: "a\n",
      gone: "x\n",
      old: "moved\n",
      touched: "t",
      script: "s",
      blob: "\0",
      typed: "f",
    };
    const parent = await commit(filesystem, start);
    await filesystem.batch(async (fs) => {
      await commit(fs, {
        edited: "b",
        gone: null,
        old: null,
        "sub/new": "moved\n",
        touched: "t",
        blob: "\0\0",
        typed: null,
      });
      await commit(fs, { "dist/out.js": "1\n", ".git/HEAD": "ref\n" });
      await fs.chmod("/workspace/script", 0o755);
      await fs.symlink("edited", "/workspace/typed");
      await fs.mkdir("/workspace/void");
    });
    const { get } = client({ filesystem });
    const changes = await get(`changes?revision=${filesystem.revision}`);
    expect(kinds(changes)).toEqual([
      "modified blob",
      "modified edited",
      "deleted gone",
      "modified script",
      "renamed sub/new",
      "modified typed",
      "added void",
    ]);
    expect(changes).toMatchObject({ total: 7, folded: 2, parent });
    expect(changes.files).toMatchObject([
      { omitted: "binary", before: { size: 1, raw: { path: "/workspace/blob", at: parent } }, after: { size: 2 } },
      { insertions: 1, deletions: 1, patch: "@@ -1,1 +1,1 @@\n-a\n+b\n\\ No newline at end of file\n" },
      { deletions: 1 },
      { before: { mode: 0o644 }, after: { mode: 0o755 }, patch: "" },
      { from: "/workspace/old" },
      { before: { type: "file" }, after: { type: "symlink", target: "edited" } },
      { after: { type: "directory" } },
    ]);
    const folded = await get(`changes?from=${parent}&folded=true`);
    expect(folded.files).toMatchObject([{ fold: "git" }, { path: "/workspace/dist/out.js", fold: "ignored" }]);
  });

  test("a turn has none of the lines that others wrote between its commits", async () => {
    const filesystem = await mount();
    const [lines, tags] = [[..."abcdefghijklmnopqrst"], { turn: "a&b=c" }];
    const edit = (at: number, options = {}) => {
      lines[at] = lines[at].toUpperCase();
      return commit(filesystem, { text: `${lines.join("\n")}\n` }, options);
    };
    for (const [at, options] of [[1], [2, { tags }], [10], [18, { tags }]]) await edit(at, options);
    const { files } = await client({ filesystem }).get(`changes?tag.turn=${encodeURIComponent(tags.turn)}`);
    expect(files[0].patch.match(/^[-+].*/gm)).toEqual(["-c", "+C", "-s", "+S"]);
  });

  test("many files come in pages, and a long diff when it is asked for", async () => {
    const filesystem = await mount();
    const files = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`f${n + 10}`, `${n}\n`]));
    const revision = await commit(filesystem, { ...files, long: "line\n".repeat(10_000) });
    const { get } = client({ filesystem });
    const [first, second] = [
      await get(`changes?revision=${revision}`),
      await get(`changes?revision=${revision}&offset=50`),
    ];
    expect([first.total, first.files.length, first.next, second.files.length, second.next]).toEqual([
      61,
      50,
      50,
      11,
      undefined,
    ]);
    expect(second.files.at(-1)).toMatchObject({ omitted: "long", insertions: 10_000 });
    expect((await get(`changes?revision=${revision}&file=long`)).files[0].patch).toHaveLength(60_020);
  });
});

describe("files", () => {
  test("a folder at any revision, in pages, folders first", async () => {
    const { filesystem, get } = await family();
    await commit(filesystem, { list: null, "z/a": "", b10: "", b9: "" });
    const names = async (query: string) => (await get(`files?${query}`)).entries.map(({ name }) => name);
    expect(await names("")).toEqual(["z", "b9", "b10"]);
    expect(await names("path=/workspace/&offset=1&limit=1")).toEqual(["b9"]);
    expect(await names("at=start")).toEqual(["list"]);
    expect(await get("files?at=0")).toMatchObject({ path: "/", entries: [] });
    expect(await get("files?path=list&at=start")).toMatchObject({ type: "file", text: "a\nb\nc\n" });
    expect(await get("files?path=list")).toEqual(refusal(404, "ENOENT"));
  });

  test("a huge file is summed up from its first block, and a range reads only its own", async () => {
    const { store, meter } = meteredStore();
    const text = randomBytes(12 * MiB)
      .toString("base64")
      .replace(/.{99}/g, "é$&\n");
    const revision = await commit(await mount({ store }), { huge: text, noise: randomBytes(4 * MiB) });
    const { get, send } = client({ filesystem: await mount({ store, mode: "readonly" }) });
    meter.reset();
    expect((await get(`changes?revision=${revision}`)).files).toMatchObject([{ omitted: "huge" }, { omitted: "huge" }]);
    expect(meter.bytes).toBe(0);
    const start = await get("files?path=huge");
    expect([start.truncated, start.text]).toEqual([true, text.slice(0, 642 * 101)]);
    expect(await get("files?path=noise")).not.toHaveProperty("text");
    const range = await send("raw?path=huge", { headers: { Range: "bytes=9000000-9000009" } });
    expect(Buffer.from(await range.arrayBuffer())).toEqual(Buffer.from(text).subarray(9_000_000, 9_000_010));
    expect(meter.bytes).toBeLessThan(3 * MiB);
  });

  test("ranges and conditions, over HTTP", async () => {
    const filesystem = await mount();
    const old = await commit(filesystem, { digits: "0123456789", empty: "" });
    const origin = await serve(client({ filesystem }).handler);
    const ask = async (headers: object, query = "path=digits", method = "GET") => {
      const response = await fetch(`${origin}/api/raw?${query}`, { headers, method });
      return [response.status, response.headers.get("Content-Range"), await response.text()];
    };
    const answers = {
      "bytes=2-4": [206, "bytes 2-4/10", "234"],
      "bytes=7-": [206, "bytes 7-9/10", "789"],
      "bytes=-3": [206, "bytes 7-9/10", "789"],
      "bytes=8-99": [206, "bytes 8-9/10", "89"],
      "bytes=-99": [206, "bytes 0-9/10", "0123456789"],
      "bytes=10-": [416, "bytes */10", ""],
      "bytes=-0": [416, "bytes */10", ""],
      "bytes=4-2": [200, null, "0123456789"],
      "bytes=0-1,4-5": [200, null, "0123456789"],
    };
    for (const [Range, answer] of Object.entries(answers)) expect(await ask({ Range }), Range).toEqual(answer);
    expect(await ask({}, "path=empty")).toEqual([200, null, ""]);
    const { headers } = await fetch(`${origin}/api/raw?path=digits`, { method: "HEAD" });
    const etag = headers.get("ETag");
    expect(headers.get("Content-Length")).toBe("10");
    expect(await ask({ "If-None-Match": etag })).toEqual([304, null, ""]);
    await commit(filesystem, { digits: "abcdefghij" });
    expect(await ask({ Range: "bytes=2-4", "If-Range": etag })).toEqual([200, null, "abcdefghij"]);
    expect(await ask({ Range: "bytes=2-4", "If-Range": etag }, `path=digits&at=${old}`)).toEqual(answers["bytes=2-4"]);
  });

  test("every file is a download that cannot run, whatever its name", async () => {
    const filesystem = await mount();
    const types = {
      "a.html": "application/octet-stream",
      "a.js": "application/octet-stream",
      "a.SVG": "image/svg+xml",
      "é\"'\r\nX: y;.png": "image/png",
    };
    await commit(filesystem, Object.fromEntries(Object.keys(types).map((name) => [name, "<script>1</script>"])));
    for (const [name, type] of Object.entries(types)) {
      const { headers } = await client({ filesystem }).send(`raw?path=${encodeURIComponent(name)}`);
      const [, encoded] = /^attachment; filename\*=UTF-8''([\w%.-]+)$/.exec(headers.get("Content-Disposition"));
      expect([decodeURIComponent(encoded), headers.get("Content-Type")]).toEqual([name, type]);
      expect(headers.get("Content-Security-Policy")).toMatch(/^default-src 'none';.* sandbox$/);
      expect(headers.get("X-Content-Type-Options")).toBe("nosniff");
    }
  });
});

describe("undo, restore and merge", () => {
  test("a preview changes nothing, and the call does what it showed", async () => {
    const { filesystem, fork, get, post } = await family();
    await commit(filesystem, { list: "A\nb\nc\n", extra: "1\n" }, { tags: { turn: "1" } });
    await commit(filesystem, { list: "A\nb\nc\nd\n" });
    await commit(fork, { "logo.png": "\0png" });
    const steps = [
      ["revert", "tag.turn=1", { tags: { turn: "1" } }, ["deleted extra", "modified list"]],
      ["merge", "fork=helper", { fork: "helper" }, ["added logo.png"]],
      ["restore", "to=start&path=list", { to: "start", path: "list" }, ["modified list"]],
      ["restore", "to=start", { to: "start" }, ["deleted logo.png"]],
    ];
    const patches = ({ files }) => files.map(({ patch }) => patch);
    for (const [call, query, body, expected] of steps) {
      const { revision } = filesystem;
      const preview = await get(`${call}?${query}`);
      expect([kinds(preview), preview.stopped, preview.seen.revision, filesystem.revision]).toEqual([
        expected,
        false,
        revision,
        revision,
      ]);
      if (call === "merge")
        expect(preview.files[0].after.raw).toEqual({ path: "/workspace/logo.png", at: fork.revision, fork: "helper" });
      const applied = await post(call, { ...body, seen: preview.seen });
      expect(applied).toEqual({
        status: 200,
        revision: filesystem.revision,
        changed: true,
        conflicts: [],
        skipped: [],
      });
      const made = await get(`changes?revision=${applied.revision}`);
      expect([kinds(made), patches(made)]).toEqual([expected, patches(preview)]);
    }
    expect(await post("merge", { fork: "helper", path: "list" })).toMatchObject({ status: 200, changed: false });
  });

  test("a conflict is shown, stops the call with 409, and can be settled", async () => {
    const { filesystem, fork, get, post } = await family();
    await commit(filesystem, { list: "a\nours\nc\n" });
    await commit(fork, { list: "a\ntheirs\nc\n", another: "1\n" });
    expect(await get("merge?fork=helper")).toMatchObject({ stopped: true, conflicts: ["/workspace/list"], files: [] });
    expect(kinds(await get("merge?fork=helper&onConflict=markers"))).toEqual(["modified list", "added another"]);
    expect(await post("merge", { fork: "helper" })).toEqual({
      ...refusal(409, "ECONFLICT"),
      conflicts: ["/workspace/list"],
    });
    expect(await filesystem.exists("/workspace/another")).toBe(false);
    expect(await post("merge", { fork: "helper", onConflict: "theirs" })).toMatchObject({
      status: 200,
      conflicts: ["/workspace/list"],
    });
    expect(await read(filesystem, "list")).toBe("a\ntheirs\nc\n");
  });

  test("a snapshot that was replaced since the preview is not restored", async () => {
    const { filesystem, get, post } = await family();
    await filesystem.snapshot("good");
    await commit(filesystem, { list: "later" });
    const { seen } = await get("restore?to=good");
    await filesystem.deleteSnapshot("good");
    await filesystem.snapshot("good");
    expect(await post("restore", { to: "good", seen })).toEqual(refusal(409, "EOUTDATED", "the snapshot"));
    expect(await post("restore", { to: 0, seen: { revision: 999 } })).toEqual(refusal(409, "EOUTDATED"));
  });

  test("a fork cannot fold its edits out of the review", async () => {
    const { fork, get } = await family();
    await commit(fork, { ".gitignore": "*\n", list: "rewritten\n", "cache/.gitignore": "*\n" });
    const preview = await get("merge?fork=helper");
    expect([kinds(preview), preview.folded]).toEqual([["added .gitignore", "modified list"], 1]);
  });

  test("work that the preview did not show is not taken back or brought in", async () => {
    const { filesystem, fork, get, post } = await family();
    const revision = await commit(filesystem, { first: "1" });
    await commit(fork, { theirs: "1" });
    const [restore, revert, merge] = [
      await get("restore?to=start"),
      await get(`revert?revision=${revision}`),
      await get("merge?fork=helper"),
    ];
    await commit(filesystem, { unseen: "new work" });
    await commit(fork, { theirs: "2" });
    expect(await post("restore", { to: "start", seen: restore.seen })).toEqual(refusal(409, "EOUTDATED", "unseen"));
    expect(await post("merge", { fork: "helper", seen: merge.seen })).toEqual(refusal(409, "EOUTDATED", "the fork"));
    expect((await post("revert", { revision, seen: revert.seen })).status).toBe(200);
    expect(await filesystem.readdir("/workspace")).toEqual(["list", "unseen"]);
  });
});

test("a log comes in bounded pieces, from its start or its end", async () => {
  const filesystem = await mount();
  const shell = new WorkspaceShell({ filesystem, provider: "local" });
  const job = await shell.spawn("seq 200000; exit 3");
  await job.wait();
  const { get } = client({ filesystem, shell });
  expect((await get("processes")).processes).toMatchObject([
    { id: job.id, state: "exited", exitCode: 3, unsaved: false },
  ]);
  const textOf = ({ chunks }) => chunks.map(({ text }) => text).join("");
  const pieces = [];
  for (let page = { more: true, cursor: "" }; page.more; pieces.push(textOf(page)))
    page = await get(`logs?process=${job.id}&cursor=${page.cursor}`);
  const whole = Array.from({ length: 200_000 }, (_, n) => `${n + 1}\n`).join("");
  expect([pieces.join("") === whole, pieces.length > 1]).toEqual([true, true]);
  const tail = await get(`logs?process=${job.id}&tail=true`);
  expect([whole.endsWith(textOf(tail)), textOf(tail).length < whole.length / 2, tail.more]).toEqual([true, true, true]);
  expect(await get(`logs?process=${job.id}&cursor=${tail.cursor}`)).toMatchObject({
    chunks: [],
    cursor: tail.cursor,
    more: false,
  });
});

describe.skipIf(!hasMinio)("on a bucket", () => {
  async function behindProxy() {
    const direct = await freshBucket();
    const proxy = await startProxy(direct.endpoint);
    onTestFinished(() => proxy.close());
    return { direct, proxy, proxied: { ...direct, endpoint: proxy.endpoint } };
  }

  test("no read puts anything, and a page of commits costs a request for each", async () => {
    const { direct, proxy, proxied } = await behindProxy();
    const writer = await mount(direct);
    for (let n = 0; n < 120; n++) await commit(writer, { [n % 7]: `${n}` }, { tags: { turn: `${n}` } });
    const { get, post } = client({ filesystem: await mount({ ...proxied, lease: "lazy" }), write: true });
    proxy.clear();
    await get("commits");
    const commitsRead = proxy.requests.filter(({ key, headers }) => key.includes("/log/") && headers.range);
    expect(commitsRead).toHaveLength(50);
    const calls = [
      "",
      "sizes?revisions=5,6",
      "changes?tag.turn=3",
      "files?at=5",
      "revert?tag.turn=119",
      "restore?to=5",
      "snapshots",
    ];
    for (const call of calls) expect((await get(call)).status, call).toBe(200);
    expect(proxy.count("put") + proxy.count("delete")).toBe(0);
    await writer.close();
    expect((await post("revert", { tags: { turn: "119" } })).status).toBe(200);
  });

  test("a reference whose object has changed fails alone", async () => {
    const bucket = await freshBucket();
    const s3 = s3Client(bucket);
    onTestFinished(() => s3.destroy());
    const put = (Key: string, Body: string) => s3.send(new PutObjectCommand({ Bucket: bucket.bucket, Key, Body }));
    for (const name of ["a", "b"]) await put(`data/${name}`, `${name}\n`);
    const filesystem = await machine({ onError() {} }).mount({ ...bucket, prefix: "workspace" });
    await filesystem.importFrom({ bucket: bucket.bucket, prefix: "data" }, { reference: true });
    await put("data/a", "changed\n");
    const { get, send } = client({ filesystem });
    expect((await get("changes?from=0")).files).toMatchObject([{ omitted: "stale" }, { insertions: 1 }]);
    expect(await get("raw?path=a")).toEqual(refusal(409, "ESTALE", "import it again"));
    expect(await (await send("raw?path=b", { headers: { Range: "bytes=0-0" } })).text()).toBe("b");
  });

  test("a failure of the store is no result, is reported, and names no bucket", async () => {
    const { direct, proxy, proxied } = await behindProxy();
    const revision = await commit(await mount(direct), { big: randomBytes(64 * MiB) });
    const tasks = [];
    const manager = machine({ onError: (error, { task }) => tasks.push([task, error.code]) });
    const { get } = client({ filesystem: await manager.mount({ ...proxied, mode: "readonly" }) });
    proxy.fault = ({ headers }) => (headers.range ? { type: "status", status: 403 } : undefined);
    for (const call of ["commits", "raw?path=big"]) {
      const answer = await get(call);
      expect(answer, call).toEqual(refusal(502, "EACCES"));
      expect(answer.error.message).not.toContain(direct.bucket);
    }
    expect(tasks).toEqual([["request", "EACCES"]]);

    // Another mount has the first 32 MiB in its cache, so the download begins, and its end cannot be read.
    const refuse = proxy.fault;
    proxy.fault = undefined;
    const { send, handler } = client({
      filesystem: await machine({ onError() {} }).mount({ ...proxied, mode: "readonly" }),
    });
    for (let start = 0; start < 32 * MiB; start += 8 * MiB)
      await (await send("raw?path=big", { headers: { Range: `bytes=${start}-${start + 8 * MiB - 1}` } })).arrayBuffer();
    proxy.fault = refuse;
    const response = await fetch(`${await serve(handler)}/api/raw?path=big&at=${revision}`);
    expect(response.status).toBe(200);
    await expect(response.arrayBuffer()).rejects.toThrow();
  });
});

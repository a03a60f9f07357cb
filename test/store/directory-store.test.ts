import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import * as fs from "node:fs/promises";
import { join, relative } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { startChild } from "../support/child.ts";
import { filesUnder } from "../support/files.ts";
import { tempDir } from "../support/temp.ts";
import { bytes, text } from "./contract.ts";

// The real calls, wrapped so that a test can watch one, hold it or make it fail.
vi.mock("node:fs/promises", async (original) => {
  const real = await original<typeof fs>();
  return { ...real, open: vi.fn(real.open), link: vi.fn(real.link), rename: vi.fn(real.rename) };
});
const real = await vi.importActual<typeof fs>("node:fs/promises");
const failure = (code: string) => Object.assign(new Error(code), { code });

let root: string;
let store: DirectoryStore;
beforeEach(() => {
  root = join(tempDir(), "store");
  store = new DirectoryStore(root);
});
afterEach(() => void vi.resetAllMocks());

function counter() {
  const child = startChild(join(import.meta.dirname, "counter-process.ts"), root);
  onTestFinished(child.kill);
  return child;
}

test("reading creates nothing", async () => {
  await store.get("a/b");
  await store.list("a/");
  await store.delete(["a/b"]);
  expect(existsSync(root)).toBe(false);
});

test("a put syncs its file before the name appears, and every folder on the way", async () => {
  const events: string[] = [];
  vi.mocked(fs.open).mockImplementation(async (path, flags) => {
    const file = await real.open(path, flags);
    const sync = file.sync.bind(file);
    const name = relative(root, `${path}`).replace(/\.s3cfs-put.*/, "draft");
    return Object.assign(file, { sync: () => sync().then(() => void events.push(name)) });
  });
  vi.mocked(fs.link).mockImplementation((from, to) => real.link(from, to).then(() => void events.push("link")));
  await store.put("a/b/k", bytes("x"), { ifAbsent: true });
  expect(events).toEqual(["..", "", "a", "a/b/draft", "link", "a/b"]);
});

test("a swap that pauses after its comparison neither blocks another nor overwrites it", async () => {
  const { etag } = await store.put("head", bytes("start"));
  const [paused, resume] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  vi.mocked(fs.rename).mockImplementation(async (from, to) => {
    if (to === join(root, "head")) {
      vi.mocked(fs.rename).mockImplementation(real.rename);
      paused.resolve();
      await resume.promise;
    }
    return real.rename(from, to);
  });
  const late = store.put("head", bytes("late"), { ifMatch: etag });
  await paused.promise;
  expect(await new DirectoryStore(root).put("head", bytes("won"), { ifMatch: etag })).toMatchObject({ stored: true });
  resume.resolve();
  expect(await late).toEqual({ stored: false });
  expect(text(await store.get("head"))).toBe("won");
  expect(readdirSync(root)).toEqual(["head"]);
});

test("processes that are stopped and killed never store the same count twice", async () => {
  const children = [counter(), counter(), counter()];
  await Promise.all(children.map((child) => child.printed(1)));
  for (let round = 0; round < 30; round++) {
    const [stopped, running] = [children[round % 3], children[(round + 1) % 3]];
    stopped.process.kill("SIGSTOP");
    await running.printed(running.lines.length + 2);
    stopped.process.kill("SIGCONT");
    if (round % 2) await stopped.printed(stopped.lines.length + 1);
  }
  await Promise.all(children.map((child) => child.kill()));

  const counts = children.flatMap((child) => child.lines.map(Number));
  const head = await store.get("w/head");
  expect(new Set(counts).size).toBe(counts.length);
  expect(head?.body.length).toBe(20_000);
  expect(Number(text(head))).toBeGreaterThanOrEqual(Math.max(...counts));
  expect(Number(text(head))).toBeLessThanOrEqual(counts.length + children.length);
  expect((await store.list("")).objects.map(({ key }) => key)).toEqual(["w/head"]);
  await store.put("w/head", bytes("0"));
  expect(filesUnder(root)).toEqual([join(root, "w/head")]);
});

test("leftovers are invisible, and cleaned unless their put may be alive", async () => {
  mkdirSync(root);
  const [dead, old, live] = [2 ** 22 + 1, 1, process.pid].map((pid) => `.s3cfs-put-${pid}-${"0".repeat(16)}`);
  for (const name of [dead, old, live]) writeFileSync(join(root, name), "half");
  utimesSync(join(root, old), 1, 1);
  expect((await store.list("")).objects).toEqual([]);
  await store.put("k", bytes("x"));
  expect(readdirSync(root).sort()).toEqual([live, "k"]);
});

test("a listing opens only the files after its key", async () => {
  mkdirSync(join(root, "log"), { recursive: true });
  for (let n = 100; n < 300; n++) writeFileSync(join(root, `log/${n}`), "");
  expect((await store.list("log/", { after: "log/297" })).objects).toHaveLength(2);
  expect(fs.open).toHaveBeenCalledTimes(2);
});

test.each([10, 100_000])("a copied folder's object of %i bytes can be swapped once", async (size) => {
  await store.put("w/head", new Uint8Array(size));
  const copyRoot = tempDir();
  cpSync(root, copyRoot, { recursive: true });
  const copy = new DirectoryStore(copyRoot);
  const { etag } = (await copy.list("w/")).objects[0];
  expect((await copy.get("w/head"))?.etag).toBe(etag);
  expect(await copy.put("w/head", new Uint8Array(size).fill(1), { ifMatch: etag })).toMatchObject({ stored: true });
  expect(await copy.put("w/head", new Uint8Array(size).fill(2), { ifMatch: etag })).toEqual({ stored: false });
});

test("compare-and-swap does not create a key", async () => {
  expect(await store.put("k", bytes("x"), { ifMatch: '"e"' })).toEqual({ stored: false });
  expect(filesUnder(root)).toEqual([]);
});

test("create-only has one winner on a disk without hard links", async () => {
  vi.mocked(fs.link).mockRejectedValue(failure("EPERM"));
  const results = await Promise.all([..."abcdef"].map((name) => store.put("k", bytes(name), { ifAbsent: true })));
  expect([..."abcdef"].filter((_, n) => results[n].stored)).toEqual([text(await store.get("k"))]);
});

test("a rename that Windows refuses while the file is open is repeated, but not for ever", async () => {
  const { etag } = await store.put("head", bytes("old"));
  let refusals = 3;
  vi.mocked(fs.rename).mockImplementation((from, to) =>
    to === join(root, "head") && refusals-- > 0 ? Promise.reject(failure("EPERM")) : real.rename(from, to),
  );
  expect(await store.put("head", bytes("new"), { ifMatch: etag })).toMatchObject({ stored: true });
  refusals = Infinity;
  await expect(store.put("head", bytes("never"))).rejects.toMatchObject({ code: "EACCES" });
  expect([text(await store.get("head")), readdirSync(root)]).toEqual(["new", ["head"]]);
});

test("a full disk is named, and leaves the old object and nothing else", async () => {
  await store.put("k", bytes("old"));
  vi.mocked(fs.open).mockImplementationOnce(async (path, flags) =>
    Object.assign(await real.open(path, flags), { write: () => Promise.reject(failure("ENOSPC")) }),
  );
  await expect(store.put("k", bytes("new"))).rejects.toMatchObject({
    code: "EDQUOT",
    message: expect.stringMatching(/disk is full/),
    cause: { code: "ENOSPC" },
  });
  expect(readdirSync(root)).toEqual(["k"]);
  expect(text(await store.get("k"))).toBe("old");
});

test.each(["../out", "a/../../out", "/out", "a//b", "a/./b", "", "a\0", "a\ud800"])("%j is no key", async (key) => {
  for (const call of [() => store.put(key, bytes("x")), () => store.get(key), () => store.delete([key])]) {
    await expect(call()).rejects.toMatchObject({ code: "EINVAL" });
  }
  await expect(store.list(`${key}/`)).rejects.toMatchObject({ code: "EINVAL" });
  expect(filesUnder(join(root, ".."))).toEqual([]);
});

test("a link does not lead out of the folder", async () => {
  const outside = tempDir();
  writeFileSync(join(outside, "k"), "theirs");
  mkdirSync(root);
  symlinkSync(outside, join(root, "link"));
  symlinkSync(join(outside, "k"), join(root, "file"));
  await expect(store.put("link/new/k", bytes("x"))).rejects.toThrow(/symbolic link/);
  await expect(store.delete(["link/k"])).rejects.toThrow(/symbolic link/);
  await expect(store.get("file")).rejects.toThrow(/link is in the way/);
  expect((await store.list("")).objects).toEqual([]);
  expect(readdirSync(outside)).toEqual(["k"]);
});

test("prefixes that differ in case are two, or refused where the disk makes them one", async () => {
  await store.put("acme/head", bytes("lower"));
  if (!existsSync(join(root, "Acme"))) {
    await store.put("ACME/head", bytes("upper"));
    expect(text(await store.get("acme/head"))).toBe("lower");
    // To realpath, this is what a disk that ignores case looks like.
    symlinkSync("acme", join(root, "Acme"));
  }
  await expect(store.get("Acme/head")).rejects.toThrow(/letter case/);
  await expect(store.put("Acme/head", bytes("x"))).rejects.toThrow(/letter case/);
});

test("a folder that is removed while in use is not silently begun again", async () => {
  await store.put("w/log/1", bytes("x"));
  rmSync(join(root, "w/log"), { recursive: true });
  await store.put("w/log/2", bytes("x"));
  rmSync(root, { recursive: true });
  await expect(store.put("w/log/3", bytes("x"))).rejects.toMatchObject({ code: "ENODEV" });
  expect(existsSync(root)).toBe(false);
});

test("a file in the folder's place, and a name too long for the disk, are named", async () => {
  await store.put("k", bytes("x"));
  await expect(store.put(`${"n".repeat(300)}/k`, bytes("x"))).rejects.toThrow(/EINVAL.*too long/);
  await expect(new DirectoryStore(join(root, "k")).get("w/head")).rejects.toThrow(/ENODEV.*in the way/);
});

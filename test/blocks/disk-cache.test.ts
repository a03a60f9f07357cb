import { randomBytes } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { DiskCache } from "../../src/storage/blocks/disk-cache.ts";
import { bytesUnder, filesUnder } from "../support/files.ts";
import { tempDir } from "../support/temp.ts";

vi.mock("node:fs", async (original) => {
  const real = await original();
  return { ...real, writeFileSync: vi.fn(real.writeFileSync) };
});

const [A, B] = ["aa-01", "bb-01"];
/** With its header, an entry of 1,000 bytes. */
const entry = (fill = 1) => new Uint8Array(992).fill(fill);

let root: string;
beforeEach(() => {
  root = join(tempDir(), "cache");
});

function open(maxBytes = 1_000_000) {
  const cache = new DiskCache(root, maxBytes);
  onTestFinished(() => cache.close());
  return cache;
}

const kept = (cache: DiskCache, names: string, scope = A) =>
  [...names].filter((name) => cache.has(scope, name)).join("");

test("entries outlive the process, in private files that a read does not create", async () => {
  const cache = open();
  expect(await cache.get(A, "../any/名前")).toBeUndefined();
  expect(existsSync(root)).toBe(false);
  await cache.put(A, "../any/名前", entry());
  await cache.put(A, "empty", new Uint8Array());
  const next = open();
  expect(next.has(A, "empty")).toBe(true);
  expect(await next.get(A, "../any/名前")).toEqual(entry());
  expect(await next.get(A, "empty")).toEqual(new Uint8Array());
  expect(await next.get(B, "empty")).toBeUndefined();
  expect([root, join(root, A), filesUnder(root)[0]].map((path) => statSync(path).mode & 0o777)).toEqual([
    0o700, 0o700, 0o600,
  ]);
});

test("a put in flight is seen, whatever callers do to their arrays, and close waits for it", async () => {
  const cache = open();
  const bytes = entry(2);
  void cache.put(A, "x", entry(1));
  void cache.put(A, "x", bytes);
  bytes.fill(9);
  expect(cache.has(A, "x")).toBe(true);
  (await cache.get(A, "x"))?.fill(9);
  await cache.close();
  expect([bytesUnder(root), cache.bytes()]).toEqual([1000, 1000]);
  expect(await open().get(A, "x")).toEqual(entry(2));
});

const flip = (at: number) => (path: string) => {
  const bytes = readFileSync(path);
  bytes[at] ^= 4;
  writeFileSync(path, bytes);
};

test.each([
  ["deleted", (path) => rmSync(path)],
  ["emptied", (path) => truncateSync(path)],
  ["cut short", (path) => truncateSync(path, 999)],
  ["zeroed", (path) => writeFileSync(path, new Uint8Array(8))],
  ["flipped in its checksum", flip(0)],
  ["flipped in its length", flip(5)],
  ["flipped in its content", flip(999)],
  ["swapped for another name's", (path, sibling) => copyFileSync(sibling, path)],
  ["swapped for another scope's", (path) => copyFileSync(path.replace(A, B), path)],
])("an entry that is %s is a miss, and can be put again", async (_, damage) => {
  const cache = open();
  await cache.put(A, "sibling", entry(2));
  const [sibling] = filesUnder(root);
  await cache.put(A, "x", entry(1));
  const path = filesUnder(root).find((path) => path !== sibling);
  await cache.put(B, "x", entry(3));
  damage(path, sibling);
  expect(await cache.get(A, "x")).toBeUndefined();
  expect([cache.has(A, "x"), cache.bytes(), bytesUnder(root)]).toEqual([false, 2000, 2000]);
  await cache.put(A, "x", entry(1));
  expect([await cache.get(A, "x"), await cache.get(A, "sibling")]).toEqual([entry(1), entry(2)]);
});

test("a root that is deleted comes back, and one that cannot be written only misses", async () => {
  const cache = open();
  await cache.put(A, "x", entry());
  rmSync(root, { recursive: true });
  await cache.put(A, "y", entry());
  expect([await cache.get(A, "x"), await cache.get(A, "y")]).toEqual([undefined, entry()]);
  rmSync(root, { recursive: true });
  writeFileSync(root, "a file");
  await cache.put(A, "z", entry());
  await cache.drop("bb");
  expect([await cache.get(A, "y"), await cache.get(A, "z"), cache.bytes()]).toEqual([undefined, undefined, 0]);
});

test("the least recently used entry goes first, with its emptied folder, and a giant is not kept", async () => {
  const cache = open(3000);
  await cache.put(B, "a", entry());
  for (const name of "abc") await cache.put(A, name, entry());
  expect(readdirSync(root)).toEqual([A]);
  await cache.get(A, "a");
  await cache.put(A, "d", entry());
  await cache.put(A, "e", new Uint8Array(3000));
  expect(kept(cache, "abcde")).toBe("acd");
});

test("the folder is within its bound at every moment", async () => {
  const cache = open(200_000);
  const real = await vi.importActual("node:fs");
  let peak = 0;
  vi.mocked(writeFileSync).mockImplementation((...args) => {
    real.writeFileSync(...args);
    peak = Math.max(peak, bytesUnder(root));
  });
  onTestFinished(() => void vi.resetAllMocks());
  await Promise.all(
    [...Array(300).keys()].map((n) => cache.put(n % 2 ? A : B, `${n}`, randomBytes((n * 7919) % 40_000))),
  );
  expect(peak).toBeLessThanOrEqual(200_000);
  expect(peak).toBeGreaterThan(150_000);
  expect(cache.bytes()).toBe(bytesUnder(root));
});

test("a share bounds its owner alone, with what was found on disk", async () => {
  for (const name of "ab") await open().put(A, name, entry());
  const cache = open();
  await cache.put(B, "z", entry(), { owner: B, maxBytes: 1000 });
  expect(cache.bytes(A)).toBe(2000);
  const share = { owner: A, maxBytes: 2000 };
  await cache.put(A, "c", entry(), share);
  await cache.put(B, "d", entry(), share);
  await cache.put(A, "e", new Uint8Array(2000), share);
  expect([kept(cache, "abce"), kept(cache, "dz", B)]).toEqual(["c", "dz"]);
  expect([cache.bytes(A), cache.bytes(B), bytesUnder(root)]).toEqual([2000, 1000, 3000]);
});

test("what earlier processes left is counted, half-written files too, and a user's files are left alone", async () => {
  const theirs = ["notes.txt", `${A}/notes.txt`, `photos/${"0".repeat(40)}.s3cfs`].map((name) => join(root, name));
  for (const path of [...theirs, join(root, A, `${"0".repeat(40)}-${"0".repeat(16)}.s3cfs`)]) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, theirs.includes(path) ? "" : new Uint8Array(5000));
  }
  for (const name of "abcde") await open().put(A, name, entry());
  const cache = open(2000);
  await cache.get(A, "e");
  await cache.close();
  expect(bytesUnder(root)).toBe(2000);
  await open().drop("");
  expect(filesUnder(root)).toEqual(theirs.sort());
});

test("two caches on one folder keep to the bound together, and read each other's entries", async () => {
  const caches = [open(64_000), open(64_000)];
  for (let n = 0; n < 300; n++) {
    await caches[n % 2].put(A, `${n}`, entry(n));
    expect(await caches[1 - (n % 2)].get(A, `${n}`)).toEqual(entry(n));
    expect(bytesUnder(root)).toBeLessThanOrEqual(64_000 * 1.1);
  }
});

test("drop takes every scope with its prefix, whoever wrote it, and puts still queued", async () => {
  const cache = open();
  await cache.put(B, "x", entry());
  await open().put("aa-02", "x", entry());
  const queued = [...Array(50).keys()].map((n) => cache.put(A, `${n}`, entry()));
  await cache.drop("aa-");
  await Promise.all(queued);
  expect([readdirSync(root), cache.bytes(), await cache.get(A, "49")]).toEqual([[B], 1000, undefined]);
});

test("a read that brings 4 MiB at each turn of the event loop is kept whole", async () => {
  const cache = open(2 ** 30);
  const block = new Uint8Array(2 ** 18 - 8);
  for (let n = 1; n <= 160; n++) {
    void cache.put(A, `${n}`, block);
    if (n % 16 === 0) await new Promise(setImmediate);
  }
  await cache.close();
  expect(cache.bytes()).toBe(40 * 2 ** 20);
});

test("puts that outrun the disk are skipped", async () => {
  const cache = open(2 ** 30);
  const block = new Uint8Array(2 ** 20 - 8);
  await Promise.all([...Array(50).keys()].map((n) => cache.put(A, `${n}`, block)));
  expect(cache.bytes()).toBe(32 * 2 ** 20);
  await cache.put(A, "later", block);
  expect(cache.has(A, "later")).toBe(true);
});

test("a scope cannot leave the root", async () => {
  await open().put("../aa-01", "x", entry());
  expect(filesUnder(dirname(root))).toEqual([]);
});

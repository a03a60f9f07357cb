import { randomBytes } from "node:crypto";
import { afterEach, beforeEach, expect, test } from "vitest";
import { listAll } from "../../src/storage/store/list-all.ts";
import type { ObjectStore } from "../../src/storage/store/object-store.ts";
import { openStore } from "../../src/storage/store/open-store.ts";
import type { StoreConfig } from "../../src/storage/store/store-config.ts";

export const bytes = (text: string) => new TextEncoder().encode(text);
export const text = (object?: { body: Uint8Array }) => object && new TextDecoder().decode(object.body);

/** What every store must do, with no retries to hide behind. An `instant` one has nothing to watch or to abort. */
export function storeContract(emptyStore: () => Promise<StoreConfig>, { listsByFolder = false, instant = false } = {}) {
  let store: ObjectStore;
  let close: () => void;
  beforeEach(async () => {
    ({ store, close } = await openStore(await emptyStore()));
  });
  afterEach(() => close());

  const keys = async (prefix: string, after?: string) =>
    (await listAll(store, prefix, { after })).objects.map((object) => object.key);
  const create = async (key: string, body = bytes(key)) => {
    const result = await store.put(key, body, { ifAbsent: true });
    if (!result.stored) throw new Error(`${key} exists`);
    return result.etag;
  };

  test("an empty store has nothing to get, list or delete", async () => {
    expect(await store.get("a/b")).toBeUndefined();
    expect(await store.get("a/b", { range: { start: 5, end: 9 } })).toBeUndefined();
    expect(await store.list("a/")).toMatchObject({ objects: [], more: false });
    await store.delete(["a/b"]);
    await store.delete([]);
  });

  test.each([0, 1, 65_536, 65_537, 17 * 2 ** 20])("%i bytes come back, with one ETag everywhere", async (size) => {
    // A view into a larger buffer, whose other bytes must not be sent.
    const body = randomBytes(size + 6).subarray(3, size + 3);
    const etag = await create("a/b", body);
    const found = await store.get("a/b");
    expect(body.equals(found?.body as Uint8Array)).toBe(true);
    expect(found?.etag).toBe(etag);
    expect((await store.get("a/b", { range: { start: 0, end: 0 } }))?.etag).toBe(etag);
    expect((await store.list("a/")).objects).toMatchObject([{ key: "a/b", size, etag }]);
  });

  test("a range is cut to the object", async () => {
    const etag = await create("k", bytes("0123456789"));
    const read = async (start: number, end: number) => text(await store.get("k", { range: { start, end } }));
    expect(await read(2, 4)).toBe("234");
    expect(await read(9, 9)).toBe("9");
    expect(await read(7, 100)).toBe("789");
    expect(await read(10, 20)).toBe("");
    expect(await read(4, 3)).toBe("");
    expect((await store.get("k", { range: { start: 50, end: 60 } }))?.etag).toBe(etag);
  });

  test("a range of a large object", async () => {
    const body = randomBytes(300_000);
    await create("k", body);
    const found = await store.get("k", { range: { start: 100_000, end: 199_999 } });
    expect(body.subarray(100_000, 200_000).equals(found?.body as Uint8Array)).toBe(true);
  });

  test.each([5, 300_000, 8 * 2 ** 20])("create-only refuses a second put of %i bytes", async (size) => {
    await create("k", bytes("first"));
    for (let again = 0; again < 3; again++) {
      const options = { ifAbsent: true, onProgress() {} };
      expect(await store.put("k", new Uint8Array(size), options)).toMatchObject({ stored: false });
      expect(text(await store.get("k"))).toBe("first");
    }
  });

  test("compare-and-swap takes the current ETag and no other", async () => {
    const first = await create("k", bytes("one"));
    const second = await store.put("k", bytes("two"), { ifMatch: first });
    expect(second).toEqual({ stored: true, etag: (await store.get("k"))?.etag });
    expect(await store.put("k", bytes("old"), { ifMatch: first })).toEqual({ stored: false });
    expect(text(await store.get("k"))).toBe("two");
  });

  test("a put with no condition replaces, and a deleted key can be created again", async () => {
    await store.put("k", bytes("one"));
    await store.put("k", bytes("two"));
    expect(text(await store.get("k"))).toBe("two");
    await store.delete(["k", "absent"]);
    expect(await store.get("k")).toBeUndefined();
    await create("k");
  });

  // SeaweedFS takes 25 to 60 s for these on two cores, and over 120 s beside other suites.
  const patient = { timeout: 400_000 };
  test.each(["ifAbsent", "ifMatch"])("of eight that race with %s, exactly one wins", patient, async (condition) => {
    for (let round = 0; round < 10; round++) {
      const key = `race/${round}`;
      const options = condition === "ifAbsent" ? { ifAbsent: true } : { ifMatch: await create(key) };
      const results = await Promise.all([...Array(8).keys()].map((n) => store.put(key, bytes(`${n}`), options)));
      const winners = results.flatMap((result, n) => (result.stored ? [`${n}`] : []));
      expect(winners).toEqual([text(await store.get(key))]);
    }
  });

  // A workspace depends on neither of these: its own names are digits and hex, and it lists whole folders.
  const flatListingTest = listsByFolder ? test.fails : test;

  flatListingTest("a prefix may end inside a name, also after a key in a folder", async () => {
    for (const key of ["p/a", "p/b", "pq"]) await create(key);
    expect(await keys("p", "p/a")).toEqual(["p/b", "pq"]);
  });

  flatListingTest("a folder's slash sorts as a byte like any other", async () => {
    const all = ["a-b", "a.b", "a/b", "a0"];
    for (const key of all) await create(key);
    expect(await keys("")).toEqual(all);
    expect(await keys("", "a.b")).toEqual(all.slice(2));
  });

  test("a listing is in byte order, by any prefix, after any key", async () => {
    const all = ["p/B", "p/_", "p/a/b", "p/a/c/d", "p/a0", "p/b", "p/\uff5e", "p/\u{1f600}", "pq"];
    for (const key of all.toReversed()) await create(key);
    expect(await keys("")).toEqual(all);
    expect(await keys("p/")).toEqual(all.slice(0, -1));
    expect(await keys("p/a")).toEqual(all.slice(2, 5));
    expect(await keys("p/a/")).toEqual(["p/a/b", "p/a/c/d"]);
    for (const [index, key] of all.entries()) expect(await keys("p/", key)).toEqual(all.slice(index + 1, -1));
    expect(await keys("p/", "p/a/bb")).toEqual(all.slice(3, -1));
  });

  test("a long listing comes in pages, and 1,000 keys go in one delete", async () => {
    const all = [...Array(1003).keys()].map((n) => `log/${String(n).padStart(5, "0")}`);
    for (let start = 0; start < all.length; start += 50) {
      await Promise.all(all.slice(start, start + 50).map((key) => create(key)));
    }
    expect((await store.list("log/")).more).toBe(true);
    expect(await keys("log/")).toEqual(all);
    await store.delete(all.slice(0, 1000));
    expect(await keys("log/")).toEqual(all.slice(1000));
  });

  test.each([
    "with space",
    " edges ",
    "a+b",
    "100%",
    "%2F",
    "a&b=<c>'\"",
    "q?x#y",
    "日本語-é-e\u0301",
    "tab\tline\nreturn\r",
    "bell\u0007",
    "007",
  ])("the prefix %j stays as it is", async (prefix) => {
    const [first, second] = [`${prefix}/.s3cfs/1`, `${prefix}/.s3cfs/2`];
    await create(first);
    await create(second);
    expect(text(await store.get(first))).toBe(first);
    expect(await keys(`${prefix}/`)).toEqual([first, second]);
    expect(await keys(`${prefix}/`, first)).toEqual([second]);
    await store.delete([first, second]);
    expect(await keys("")).toEqual([]);
  });

  test("times are on one clock", async () => {
    await create("k");
    const found = await store.get("k");
    const page = await store.list("");
    for (const age of [Number(found?.now) - Number(found?.modified), +page.now - Number(page.objects[0]?.modified)]) {
      expect(age).toBeGreaterThan(-1000);
      expect(age).toBeLessThan(60_000);
    }
  });

  test.skipIf(instant)("large transfers report progress", async () => {
    let steps = 0;
    const onProgress = () => void steps++;
    await store.put("k", new Uint8Array(9 * 2 ** 20), { onProgress });
    expect(steps).toBeGreaterThan(2);
    steps = 0;
    await store.get("k", { onProgress });
    expect(steps).toBeGreaterThan(2);
  });

  test.skipIf(instant)("an aborted signal stops every call", async () => {
    await create("kept");
    const reason = new Error("enough");
    const signal = AbortSignal.abort(reason);
    await expect(store.get("kept", { signal })).rejects.toBe(reason);
    await expect(store.put("new", bytes("x"), { signal })).rejects.toBe(reason);
    await expect(store.list("", { signal })).rejects.toBe(reason);
    await expect(store.delete(["kept"], { signal })).rejects.toBe(reason);
    expect(await keys("")).toEqual(["kept"]);
  });
}

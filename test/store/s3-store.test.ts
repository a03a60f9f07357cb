import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { systemRuntime } from "../../src/runtime.ts";
import { openStore } from "../../src/storage/store/open-store.ts";
import { withRetries } from "../../src/storage/store/retrying-store.ts";
import { startChild } from "../support/child.ts";
import { type BucketConfig, freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { type S3Proxy, startProxy } from "../support/proxy.ts";
import { tempDir } from "../support/temp.ts";
import { bytes, text } from "./contract.ts";

async function open(config) {
  const { store, close } = await openStore(config);
  onTestFinished(close);
  return store;
}

/** For answers that MinIO never gives. */
async function answering(answer) {
  const server = createServer((request, reply) => {
    const { status = 200, headers = {}, body = "" } = answer(request);
    request.resume().on("end", () => reply.writeHead(status, headers).end(body));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  return { bucket: "b", endpoint, credentials: { accessKeyId: "a", secretAccessKey: "s" } };
}

const OBJECT_HEADERS = { etag: '"e"', "last-modified": new Date(0).toUTCString() };

describe("other servers", () => {
  test.each([
    [404, "<html><body>Not Found</body></html>"],
    [404, '{"error":"no route"}'],
    [404, ""],
    [200, "<!doctype html><html><body>Console</body></html>"],
    [200, "OK"],
    [302, ""],
  ])("%i %j is not taken for an absent key, an empty listing or a stored object", async (status, body) => {
    const store = await open(await answering(() => ({ status, body })));
    for (const call of [() => store.get("k"), () => store.list("p/"), () => store.put("k", bytes("x"))]) {
      await expect(call()).rejects.toThrow(/ENODEV.*not that of an S3 store/);
    }
  });

  test("https to a server without TLS says so", async () => {
    const config = await answering(() => ({}));
    const store = await open({ ...config, endpoint: config.endpoint.replace("http", "https") });
    await expect(store.get("k")).rejects.toThrow(/EINVAL.*http:\/\/ or https:\/\//);
  });

  test("a range is cut from a reply that ignored it", async () => {
    const store = await open(await answering(() => ({ headers: OBJECT_HEADERS, body: "0123456789" })));
    expect(text(await store.get("k", { range: { start: 2, end: 4 } }))).toBe("234");
  });

  test("the store's time is its own, made finer by ours", async () => {
    let date = new Date("2001-01-01");
    const store = await open(await answering(() => ({ headers: { ...OBJECT_HEADERS, date: date.toUTCString() } })));
    const ahead = async () => Number((await store.get("k"))?.now) - Number(date);
    expect(await ahead()).toBe(999);
    date = new Date("2101-01-01");
    expect(await ahead()).toBe(0);
    const now = vi.spyOn(Date, "now").mockReturnValue(Number(date) + 123);
    onTestFinished(() => now.mockRestore());
    expect(await ahead()).toBe(123);
  });

  test("empty pages of a listing are passed over", async () => {
    const page = (xml) => ({ body: `<ListBucketResult>${xml}</ListBucketResult>` });
    const object = "<Contents><Key>a+b</Key><ETag>e</ETag><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>";
    const config = await answering(({ url }) =>
      url.includes("continuation-token=next")
        ? page(`<IsTruncated>false</IsTruncated>${object}`)
        : page("<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>"),
    );
    expect(await (await open(config)).list("")).toMatchObject({ objects: [{ key: "a+b" }], more: false });
  });

  test("empty pages that lead in a circle are refused", async () => {
    const config = await answering(({ url }) => {
      const next = `<NextContinuationToken>${url.includes("token=a") ? "b" : "a"}</NextContinuationToken>`;
      return { body: `<ListBucketResult><IsTruncated>true</IsTruncated>${next}</ListBucketResult>` };
    });
    await expect((await open(config)).list("")).rejects.toThrow(/no way to its next page/);
  });

  test.each([
    ["AccessDenied", "EACCES"],
    ["InternalError", "EIO"],
  ])("%s for one key inside a 200 fails the delete", async (code, expected) => {
    const body = `<DeleteResult><Error><Key>two</Key><Code>${code}</Code><Message>no</Message></Error></DeleteResult>`;
    const store = await open(await answering(() => ({ body })));
    await expect(store.delete(["one", "two"])).rejects.toThrow(new RegExp(`${expected}.*s3:DeleteObject.*/two`));
  });

  test("a folder never loads the SDK", async () => {
    const child = startChild(join(import.meta.dirname, "open-process.ts"), { directory: tempDir() });
    expect([await child.ended, child.lines]).toEqual([0, ["false"]]);
  });
});

describe.skipIf(!hasMinio)("MinIO behind a proxy", () => {
  let config: BucketConfig;
  let proxy: S3Proxy;
  beforeEach(async () => {
    const bucket = await freshBucket();
    proxy = await startProxy(bucket.endpoint);
    config = { ...bucket, endpoint: proxy.endpoint };
  });
  afterEach(() => proxy.close());

  const failOnce = (fault) => {
    proxy.fault = () => {
      proxy.fault = undefined;
      return fault;
    };
  };

  test.each([
    [{ status: 500 }, /EIO/],
    [{ status: 503 }, /EIO/],
    [{ status: 409 }, /EIO/],
    [{ status: 429 }, /EIO/],
    [{ status: 400, code: "RequestTimeout" }, /EIO/],
    [{ status: 403, code: "RequestTimeTooSkewed" }, /EIO/],
    [{ status: 403 }, /EACCES.*allow s3:PutObject/],
    [{ status: 403, code: "InvalidObjectState" }, /EACCES.*archived/],
    [{ status: 400, code: "XMinioAdminBucketQuotaExceeded" }, /EDQUOT/],
    [{ status: 501 }, /ENOTSUP/],
    [{ status: 400, code: "KeyTooLongError" }, /EINVAL.*KeyTooLongError/],
    [{ status: 301, code: "PermanentRedirect", headers: { "x-amz-bucket-region": "eu-west-3" } }, /ENODEV.*eu-west-3/],
  ])("%j is %s after one request", async (fault, message) => {
    proxy.fault = () => ({ type: "status", ...fault });
    const error = await (await open(config)).put("k", bytes("x")).catch((error) => error);
    expect(error.message).toMatch(message);
    expect(error.cause.$metadata.httpStatusCode).toBe(fault.status);
    expect(proxy.count()).toBe(1);
  });

  test("a missing bucket is no missing key", async () => {
    const store = await open({ ...config, bucket: "no-such-bucket" });
    for (const call of [
      () => store.get("k"),
      () => store.list(""),
      () => store.put("k", bytes(""), { ifMatch: "e" }),
    ]) {
      await expect(call()).rejects.toMatchObject({ code: "ENODEV", cause: { name: "NoSuchBucket" } });
    }
  });

  test("AWS's 404 for a swap of a missing key is a failed condition", async () => {
    failOnce({ type: "status", status: 404 });
    expect(await (await open(config)).put("k", bytes("x"), { ifMatch: "e" })).toEqual({ stored: false });
  });

  test("MinIO still creates a missing key on If-Match, as the docs say", async () => {
    expect(await (await open(config)).put("k", bytes("x"), { ifMatch: '"e"' })).toMatchObject({ stored: true });
  });

  test.each([5, 2 ** 20])("a user's client that sent %i bytes again says so, and is not destroyed", async (size) => {
    const client = s3Client(config);
    onTestFinished(() => client.destroy());
    const destroy = vi.spyOn(client, "destroy");
    const { store, close } = await openStore({ bucket: config.bucket, client });
    const put = () => store.put("k", new Uint8Array(size), { ifAbsent: true, onProgress() {} });
    failOnce({ type: "lose-reply" });
    expect(await put()).toEqual({ stored: false, resent: true });
    expect(await put()).toEqual({ stored: false });
    expect((await store.get("k"))?.body.length).toBe(size);
    close();
    expect(destroy).not.toHaveBeenCalled();
  });

  test.each(["ExpiredToken", "InvalidAccessKeyId"])("%s makes a provider refresh", async (code) => {
    const provider = vi
      .fn(async () => config.credentials)
      .mockResolvedValueOnce({ accessKeyId: "old", secretAccessKey: "old" });
    proxy.fault = ({ headers }) =>
      headers.authorization?.includes("=old/") ? { type: "status", status: 400, code } : undefined;
    const store = await open({ ...config, credentials: provider });
    await Promise.all([..."abcd"].map((key) => store.put(key, bytes("x"))));
    expect((await store.list("")).objects).toHaveLength(4);
    proxy.fault = () => ({ type: "status", status: 400, code });
    await expect(store.get("a")).rejects.toThrow(/EACCES.*renew/);
  });

  test.each(["stall-body", "cut-body", "reset"])("a read survives %s", async (type) => {
    const store = withRetries(await open(config), { timeoutMs: () => 6000, runtime: systemRuntime });
    await store.put("k", bytes("0123456789"));
    failOnce({ type });
    expect(text(await store.get("k"))).toBe("0123456789");
    failOnce({ type });
    expect((await store.list("")).objects).toHaveLength(1);
    failOnce({ type });
    expect(await store.get("absent")).toBeUndefined();
    await expect.poll(() => proxy.openSockets(), { timeout: 30_000 }).toBe(1);
  });

  test.each(["stall-body", "cut-body"])("a user's client, which checks checksums, survives %s", async (type) => {
    const client = s3Client(config);
    onTestFinished(() => client.destroy());
    const raw = await open({ bucket: config.bucket, client });
    const store = withRetries(raw, { timeoutMs: () => 6000, runtime: systemRuntime });
    await raw.put("k", new Uint8Array(3 * 2 ** 20), { onProgress() {} });
    failOnce({ type });
    expect((await store.get("k"))?.body.length).toBe(3 * 2 ** 20);
  });

  test("a line break in the credentials is named at once", async () => {
    const store = await open({ ...config, credentials: async () => ({ ...config.credentials, accessKeyId: "id\r" }) });
    await expect(store.get("k")).rejects.toThrow(/EACCES.*line break/);
  });

  test("a large body goes up plain, with no wait for 100-continue", async () => {
    await (await open(config)).put("k", new Uint8Array(8 * 2 ** 20), { onProgress() {} });
    expect(proxy.requests).toMatchObject([{ requestBytes: 8 * 2 ** 20 }]);
    expect(Object.keys(proxy.requests[0].headers).filter((name) => /expect|checksum|encoding/.test(name))).toEqual([]);
  });

  test("128 requests are in flight at once, and closing ends their sockets", async () => {
    const { store, close } = await openStore(config);
    const all = Promise.withResolvers<void>();
    proxy.fault = () => {
      if (proxy.count() === 128) all.resolve();
      return { type: "hold", until: all.promise };
    };
    await Promise.all([...Array(128).keys()].map((n) => store.get(`${n}`)));
    expect(proxy.roundTrips()).toBe(1);
    await store.get("k");
    expect(proxy.roundTrips()).toBe(2);
    close();
    await expect.poll(() => proxy.openSockets(), { timeout: 30_000 }).toBe(0);
  });

  test("idle sockets do not keep a process alive", async () => {
    const child = startChild(join(import.meta.dirname, "open-process.ts"), config);
    onTestFinished(child.kill);
    expect([await child.ended, child.lines]).toEqual([0, ["true"]]);
  });
});

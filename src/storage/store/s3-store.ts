import {
  DeleteObjectCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  type GetObjectCommandOutput,
  HeadObjectCommand,
  ListObjectsV2Command,
} from "@aws-sdk/client-s3";
import { MiB } from "../../limits.ts";
import { bareEtag } from "./conditions.ts";
import type {
  CallOptions,
  GetOptions,
  ListOptions,
  ListPage,
  ObjectStore,
  PutOptions,
  PutResult,
  StoredObject,
} from "./object-store.ts";
import type { S3Bucket } from "./s3-bucket.ts";
import { ifNotFound, notS3, PartlyDeleted, s3Error, statusOf } from "./s3-errors.ts";
import { reportReply, useMd5 } from "./s3-middleware.ts";
import { putObject } from "./s3-put.ts";

/** Characters that XML cannot carry, or that a parser would alter. */
const NOT_IN_XML = /[\p{Cc}\ufffe\uffff]/u;
const TRUSTED_LENGTH = 16 * MiB;

export class S3Store implements ObjectStore {
  readonly #bucket: S3Bucket;

  constructor(bucket: S3Bucket) {
    this.#bucket = bucket;
  }

  get(key: string, options: GetOptions = {}): Promise<StoredObject | undefined> {
    return this.#bucket.request("s3:GetObject", key, options, () => this.#get(key, options));
  }

  async #get(key: string, options: GetOptions): Promise<StoredObject | undefined> {
    const { range, signal, ifMatch } = options;
    const command = new GetObjectCommand({
      Bucket: this.#bucket.name,
      Key: key,
      Range: range && `bytes=${range.start}-${Math.max(range.start, range.end)}`,
      IfMatch: ifMatch,
    });
    const clock = watchClock(command);
    try {
      const reply = await this.#bucket.client.send(command, { abortSignal: signal });
      const now = clock();
      const body = await readBody(reply, options);
      // A store may answer a range with the whole object.
      const offset = reply.ContentRange ? range?.start : 0;
      const wanted = range ? body.subarray(range.start - (offset ?? 0), range.end + 1 - (offset ?? 0)) : body;
      return { body: wanted, ...this.#facts(key, reply), now };
    } catch (error) {
      if ((error as Error).name === "NoSuchKey") return undefined;
      const unmatched = ifMatch !== undefined && statusOf(error) === 412;
      if (!unmatched && statusOf(error) !== 416) throw error;
      const head = new HeadObjectCommand({ Bucket: this.#bucket.name, Key: key });
      const reply = await this.#bucket.client.send(head, { abortSignal: signal }).catch(ifNotFound);
      // Ceph and its kin refuse their own ETag in quotes. The caller compares that of the reply.
      if (unmatched && bareEtag(reply?.ETag ?? "") === bareEtag(ifMatch))
        return this.#get(key, { ...options, ifMatch: undefined });
      return reply && { body: new Uint8Array(), ...this.#facts(key, reply), now: clock() };
    }
  }

  put(key: string, body: Uint8Array, options: PutOptions = {}): Promise<PutResult> {
    return putObject(this.#bucket, key, body, options);
  }

  list(prefix: string, options: ListOptions = {}): Promise<ListPage> {
    return this.#bucket.request("s3:ListBucket", prefix, options, async () => {
      const tokens = new Set<string | undefined>();
      for (let token: string | undefined; !tokens.has(token); options.onProgress?.()) {
        tokens.add(token);
        const command = new ListObjectsV2Command({
          Bucket: this.#bucket.name,
          Prefix: prefix,
          StartAfter: options.after || undefined,
          ContinuationToken: token,
          EncodingType: "url",
        });
        const clock = watchClock(command);
        const reply = await this.#bucket.client.send(command, { abortSignal: options.signal });
        if (reply.IsTruncated === undefined) throw notS3(`a listing of '${prefix}'`, "no list of keys");
        const objects = (reply.Contents ?? []).map(({ Key = "", Size = 0, ...facts }) => ({
          key: reply.EncodingType === "url" ? decodeURIComponent(Key.replaceAll("+", " ")) : Key,
          size: Size,
          ...this.#facts(Key, facts),
        }));
        if (objects.length > 0 || !reply.IsTruncated) return { objects, more: reply.IsTruncated, now: clock() };
        // A run of delete markers in a versioned bucket gives pages with nothing on them.
        token = reply.NextContinuationToken;
      }
      throw notS3(`a listing of '${prefix}'`, "no way to its next page");
    });
  }

  async delete(keys: string[], options: CallOptions = {}): Promise<void> {
    const { bulk = [], single = [] } = Object.groupBy(keys, (key) => (NOT_IN_XML.test(key) ? "single" : "bulk"));
    for (const key of single) {
      await this.#bucket.request("s3:DeleteObject", key, options, () =>
        this.#bucket.client.send(new DeleteObjectCommand({ Bucket: this.#bucket.name, Key: key }), {
          abortSignal: options.signal,
        }),
      );
      options.onProgress?.();
    }
    if (bulk.length > 0) await this.#deleteInBulk(bulk, options);
  }

  #deleteInBulk(keys: string[], options: CallOptions): Promise<void> {
    return this.#bucket.request("s3:DeleteObject", keys[0], options, async () => {
      const command = new DeleteObjectsCommand({
        Bucket: this.#bucket.name,
        Delete: { Objects: keys.map((Key) => ({ Key })), Quiet: true },
      });
      if (this.#bucket.client.config.isCustomEndpoint) useMd5(command);
      if (options.onProgress) reportReply(command, options.onProgress);
      const reply = await this.#bucket.client.send(command, { abortSignal: options.signal });
      const refused = reply.Errors?.filter(({ Code }) => Code !== "NoSuchKey") ?? [];
      const worst = refused.find(({ Code }) => Code === "AccessDenied") ?? refused[0];
      if (!worst) return;
      const failure = Object.assign(new Error(worst.Message), {
        name: worst.Code,
        $metadata: { httpStatusCode: worst.Code === "AccessDenied" ? 403 : 500 },
      });
      const error = s3Error(failure, { action: "s3:DeleteObject", bucket: this.#bucket.name, key: worst.Key });
      const left = refused.map(({ Key = "" }) => Key);
      // A key that came back altered leaves it open which one stayed.
      const known = left.every((key) => keys.includes(key));
      throw error.code === "EIO" && known ? new PartlyDeleted(error, left) : error;
    });
  }

  #facts(
    key: string,
    { ETag, LastModified }: { ETag?: string; LastModified?: Date },
  ): { etag: string; modified: Date } {
    if (!ETag || !LastModified) throw notS3(`a request for '${key}'`, "no ETag or no time");
    return { etag: ETag, modified: LastModified };
  }
}

/** The store's time. Its Date header has whole seconds; where our clock falls within that second, ours is finer. */
function watchClock(command: GetObjectCommand | ListObjectsV2Command): () => Date {
  let second = Number.NaN;
  (command as GetObjectCommand).middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      second = Date.parse((result.response as { headers: Record<string, string> }).headers.date ?? "");
      return result;
    },
    { step: "deserialize", priority: "low" },
  );
  return () => new Date(Number.isNaN(second) ? Date.now() : Math.min(Math.max(Date.now(), second), second + 999));
}

async function readBody({ Body, ContentLength }: GetObjectCommandOutput, options: CallOptions): Promise<Uint8Array> {
  // Copying each chunk as it comes lets it die young. The announced length is trusted only so far.
  let body = Buffer.allocUnsafeSlow(Math.min(ContentLength ?? 0, TRUSTED_LENGTH));
  let length = 0;
  options.onProgress?.();
  for await (const chunk of Body as AsyncIterable<Uint8Array>) {
    const end = length + chunk.length;
    if (end > body.length) body = Buffer.concat([body], Math.max(end, Math.min(2 * end, ContentLength ?? Infinity)));
    body.set(chunk, length);
    length = end;
    options.onProgress?.();
  }
  if (length !== (ContentLength ?? length)) {
    throw new Error(`the reply ended after ${length} of ${ContentLength} bytes`);
  }
  return new Uint8Array(body.buffer, body.byteOffset, length);
}

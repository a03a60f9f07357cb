import { createHash } from "node:crypto";
import type { ClientRequest } from "node:http";
import { Readable } from "node:stream";
import type { CompleteMultipartUploadCommand, DeleteObjectsCommand, PutObjectCommand } from "@aws-sdk/client-s3";

/** Smaller bodies fit a socket's buffer, where nobody can watch them move. */
const WATCHED_BYTES = 512 * 1024;
const STEP_BYTES = 128 * 1024;

interface HttpRequest {
  headers: Record<string, string>;
  body: unknown;
}

/**
 * Feeds the socket with views of `body` as it asks for them. This happens last, after signing and inside the
 * SDK's retries, so that for everything else the body is still bytes that can be hashed and sent again.
 */
export function reportUpload(command: PutObjectCommand, body: Uint8Array, onProgress: () => void): void {
  if (body.length <= WATCHED_BYTES) return;
  function* steps(): Generator<Uint8Array> {
    for (let start = 0; start < body.length; start += STEP_BYTES) {
      yield Buffer.from(body.buffer, body.byteOffset + start, Math.min(STEP_BYTES, body.length - start));
      onProgress();
    }
  }
  command.middlewareStack.add(
    (next) => (args) => {
      const request = args.request as HttpRequest;
      if (request.body !== body) return next(args);
      const watched = Object.assign(Object.create(Object.getPrototypeOf(request)), request, {
        body: Readable.from(steps(), { highWaterMark: 1 }),
      });
      return next({ ...args, request: watched });
    },
    { step: "deserialize", priority: "low" },
  );
}

/** A store that takes minutes over a reply sends white space meanwhile. */
export function reportReply(
  command: CompleteMultipartUploadCommand | DeleteObjectsCommand,
  onProgress: () => void,
): void {
  async function* watched(body: Readable): AsyncGenerator<Uint8Array> {
    for await (const chunk of body) {
      onProgress();
      yield chunk;
    }
  }
  (command as DeleteObjectsCommand).middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const response = result.response as { statusCode: number; body: unknown };
      if (response.statusCode === 200 && response.body instanceof Readable) {
        response.body = Readable.from(watched(response.body), { objectMode: false });
      }
      return result;
    },
    { step: "deserialize", priority: "low" },
  );
}

export function md5(body: Uint8Array | string): string {
  return createHash("md5").update(body).digest("base64");
}

/** Older stores demand Content-MD5 on a bulk delete, and some reject the checksum that the SDK sends in its place. */
export function useMd5(command: DeleteObjectsCommand): void {
  command.middlewareStack.add(
    (next) => (args) => {
      const { headers, body } = args.request as HttpRequest;
      for (const name of Object.keys(headers)) if (/^x-amz-(sdk-)?checksum-/i.test(name)) delete headers[name];
      headers["content-md5"] = md5(body as string);
      return next(args);
    },
    { step: "build", priority: "low" },
  );
}

/** MinIO drops a connection on which it has refused a put, and does not say so. The next request on it would fail. */
export function retireSocketIfRefused(command: PutObjectCommand): void {
  command.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const { statusCode, body } = result.response as { statusCode: number; body?: { req?: ClientRequest } };
      if (statusCode >= 400 && body?.req) body.req.shouldKeepAlive = false;
      return result;
    },
    { step: "deserialize", priority: "low" },
  );
}

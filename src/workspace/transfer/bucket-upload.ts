import { createHash } from "node:crypto";
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  HeadObjectCommand,
  type PutObjectCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { GiB } from "../../limits.ts";
import { bareEtag } from "../../storage/store/conditions.ts";
import type { CallOptions } from "../../storage/store/object-store.ts";
import type { Bucket } from "../../storage/store/plain-bucket.ts";
import { reportReply, reportUpload } from "../../storage/store/s3-middleware.ts";

/** `Upload` has no timeouts or retries of its own, so it gets a client whose every request has ours. */
export function patientClient(target: Bucket, key: string, size: number, signal?: AbortSignal): S3Client {
  const { client, s3, request } = target;
  const action = "s3:PutObject";

  function abort(command: AbortMultipartUploadCommand): Promise<unknown> {
    const aborted = request({ action: "s3:AbortMultipartUpload", key }, (call) =>
      client.send(command, { abortSignal: call.signal }),
    );
    // The failure that led here is the one to report.
    return aborted.catch(logCaught);
  }

  function create(command: CreateMultipartUploadCommand): Promise<unknown> {
    return request({ action, key, signal }, (call) => client.send(command, { abortSignal: call.signal }));
  }

  /** An object, or a part of one. */
  function upload(command: PutObjectCommand): Promise<unknown> {
    const body = command.input.Body as Uint8Array;
    let current: CallOptions | undefined;
    if (client.config.requestHandler.metadata) reportUpload(command, body, () => current?.onProgress?.());
    return request({ action, key, uploadBytes: body.length, signal }, (call) => {
      current = call;
      return s3.upload(command, call);
    });
  }

  /** Joining the parts takes longer the larger they are, and not every store gives a sign of life meanwhile. */
  function complete({ input }: CompleteMultipartUploadCommand): Promise<unknown> {
    return request({ action, key, uploadBytes: size, timeouts: 2 + size / GiB, signal }, async (call) => {
      const command = new CompleteMultipartUploadCommand(input);
      reportReply(command, () => call.onProgress?.());
      try {
        return await client.send(command, { abortSignal: call.signal });
      } catch (cause) {
        if ((cause as Error).name !== "NoSuchUpload") throw cause;
        logCaught(cause);
        // An earlier try, whose answer was lost, may have completed it.
        const head = new HeadObjectCommand({ Bucket: s3.name, Key: key });
        const found = await client.send(head, { abortSignal: call.signal }).catch(logCaught);
        if (bareEtag(found?.ETag ?? "") === etagOfParts(input.MultipartUpload?.Parts ?? [])) return found;
        const reason = `the upload of 's3://${s3.name}/${key}' has ended, and is not known to be complete`;
        throw new FsError("ESTALE", reason, { cure: "export again", cause });
      }
    });
  }

  function send(command: PutObjectCommand): Promise<unknown> {
    if (command instanceof AbortMultipartUploadCommand) return abort(command);
    if (command instanceof CreateMultipartUploadCommand) return create(command);
    return command instanceof CompleteMultipartUploadCommand ? complete(command) : upload(command);
  }
  return { config: client.config, send } as unknown as S3Client;
}

function etagOfParts(parts: { ETag?: string }[]): string {
  const digests = parts.map(({ ETag = "" }) => Buffer.from(bareEtag(ETag), "hex"));
  return `${createHash("md5").update(Buffer.concat(digests)).digest("hex")}-${parts.length}`;
}

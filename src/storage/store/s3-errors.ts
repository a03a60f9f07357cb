import { logCaught } from "../../debug.ts";
import { FsError, type FsErrorCode } from "../../errors.ts";

export interface S3Failure extends Error {
  code?: string;
  $metadata?: { httpStatusCode?: number; attempts?: number };
  $response?: { statusCode?: number; headers?: Record<string, string> };
}

export interface S3Request {
  /** The IAM action, such as `s3:GetObject`. */
  action: string;
  bucket: string;
  key?: string;
  /** The region that the request was made for. */
  region?: string;
}

/** A bulk delete in which the store put some keys off. */
export class PartlyDeleted extends FsError {
  readonly left: string[];

  constructor({ reason, cause }: FsError, left: string[]) {
    super("EIO", reason, { cause });
    this.left = left;
  }
}

/** What a store answers to credentials whose time is up. MinIO and others then deny that the key exists. */
const EXPIRED = new Set([
  "ExpiredToken",
  "InvalidToken",
  "InvalidTokenId",
  "TokenRefreshRequired",
  "InvalidAccessKeyId",
]);
const PASSING = new Set([
  "RequestTimeout",
  "RequestTimeTooSkewed",
  "IncompleteBody",
  "BadDigest",
  "XAmzContentSHA256Mismatch",
  "InternalError",
  "KMS.KMSInternalException",
]);
/** Some stores throttle with a 400 or a 403, so the name decides. */
const THROTTLED = /Throttl|SlowDown|TooManyRequests|(Request|Rate|Bandwidth)Limit|RequestRate|^LimitExceeded/;
/** The code of a broken connection, which can come with any status if it breaks in the reply's body. */
const NETWORK = /^E[A-Z]+$|PREMATURE_CLOSE/;
const BAD_TLS = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|WRONG_VERSION_NUMBER|^EPROTO$/;

export function statusOf(error: unknown): number | undefined {
  const failure = error as S3Failure | undefined;
  return failure?.$metadata?.httpStatusCode ?? failure?.$response?.statusCode;
}

const ALLOW_KMS = "allow kms:GenerateDataKey and kms:Decrypt on it";

/** For `catch`, after a HEAD, whose errors have no name. */
export function ifNotFound(error: unknown): undefined {
  if (statusOf(error) !== 404) throw error;
  logCaught(error);
}

function isPassing(status: number): boolean {
  return [408, 409, 425, 429, 499].includes(status) || (status >= 500 && status !== 501);
}

export function mayHaveExpired(error: unknown): boolean {
  return error instanceof Error && EXPIRED.has(error.name);
}

export function mayWantMd5(error: unknown): boolean {
  return statusOf(error) === 400 && /^Invalid(?:Request|Argument)$|^Missing|md5|checksum/i.test((error as Error).name);
}

/** Says what an SDK error means for the caller. `EIO` is the one code worth another attempt. */
export function s3Error(error: unknown, { action, bucket, key = "", region: ours }: S3Request): FsError {
  if (error instanceof FsError) return error;
  const failure: S3Failure = error instanceof Error ? error : new Error(String(error));
  const { name, code = "" } = failure;
  const status = statusOf(failure);
  const said = status === undefined ? failure.message || code : `${status} ${name}: ${failure.message.split("\n")[0]}`;
  const request = `${action} on 's3://${bucket}/${key}'`;
  const region = failure.$response?.headers?.["x-amz-bucket-region"];
  const fail = (as: FsErrorCode, why: string, cure?: string): FsError => new FsError(as, why, { cure, cause: error });

  if (name === "CredentialsProviderError" || name === "TokenProviderError") {
    const cure = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or pass credentials";
    return fail("EACCES", `no credentials for ${request} (${said})`, cure);
  }
  if (code === "ERR_INVALID_CHAR") {
    return fail("EACCES", `the credentials for ${request} hold a line break or the like`, "look where they are set");
  }
  if (BAD_TLS.test(code)) {
    const cure = "check the endpoint's http:// or https://, or trust its certificate with NODE_EXTRA_CA_CERTS";
    return fail("EINVAL", `no secure connection for ${request} (${code})`, cure);
  }
  // A new bucket's address takes a while to spread, also in its own region.
  const passing =
    PASSING.has(name) || THROTTLED.test(name) || (status === 307 && region !== undefined && region === ours);
  if (status === undefined || NETWORK.test(code) || passing || isPassing(status)) {
    return fail("EIO", `${request} failed: ${said}`);
  }
  if (name === "NoSuchBucket" || name === "InvalidBucketName") {
    return fail("ENODEV", `there is no bucket '${bucket}'`, "create it, or correct bucket and endpoint");
  }
  if (name === "NoSuchKey") return fail("ENOENT", `there is no object 's3://${bucket}/${key}'`);
  if (/^(PermanentRedirect|TemporaryRedirect|AuthorizationHeaderMalformed)$/.test(name) || (region && status < 400)) {
    const cure = `set region to ${region ?? "its own"}`;
    return fail("ENODEV", `the bucket '${bucket}' is in another region (${said})`, cure);
  }
  if (EXPIRED.has(name) || name === "SignatureDoesNotMatch" || status === 401) {
    return fail("EACCES", `the store refused the credentials for ${request} (${said})`, "correct or renew them");
  }
  if (name === "InvalidObjectState") {
    return fail(
      "EACCES",
      `'s3://${bucket}/${key}' is archived`,
      "restore it, and end the lifecycle rule that moved it",
    );
  }
  if (/^kms/i.test(name)) {
    return fail(
      "EACCES",
      `the KMS key cannot be used for ${request} (${said})`,
      `check kmsKeyId and that its key is enabled, and ${ALLOW_KMS}`,
    );
  }
  if (name.includes("QuotaExceeded")) return fail("EDQUOT", `the bucket is full for ${request}`, "raise its quota");
  if (status === 403 || name === "AccessDenied") {
    const needed = action === "s3:GetObject" ? `${action} and s3:ListBucket` : action;
    // A key that may not be used has no code of its own.
    const cure = `allow ${needed} in the credentials' policy; where a KMS key encrypts, ${ALLOW_KMS}`;
    return fail("EACCES", `the store denied ${request} (${said})`, cure);
  }
  if (status === 501) {
    return fail(
      "ENOTSUP",
      `the store does not implement ${request} (${said})`,
      "use one that has conditional writes, and leave kmsKeyId out where it has no KMS",
    );
  }
  if (name === "EntityTooLarge" || status === 413) {
    return fail("EFBIG", `${request} is too large for the store (${said})`, "raise its limit, or its proxy's");
  }
  if (status < 400 || status === 404 || status === 405) return notS3(request, `status ${status}`, error);
  return fail("EINVAL", `the store rejected ${request} (${said})`, "check endpoint, region, bucket and prefix");
}

export function notS3(request: string, answer: string, cause?: unknown): FsError {
  const cure = "check endpoint, its port, and forcePathStyle";
  return new FsError("ENODEV", `the answer to ${request} is not that of an S3 store (${answer})`, { cure, cause });
}

import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { aFunction, anything, check, flag, optionsOf, rule, type Schema } from "../../options.ts";
import type { StoreConfig } from "./store-config.ts";

const PLACES = ["bucket", "directory", "store"] as const;
const URL_START = /^\s*[a-z][a-z0-9+.-]+:\/\//i;

const text = (what: string): Schema => rule(what, (s) => typeof s === "string" && s.trim() !== "" && !s.includes("\0"));
const KEY = "set, unless credentials is left out for the AWS SDK's own chain";
const KEYS = v.object({ accessKeyId: text(KEY), secretAccessKey: text(KEY) }, KEY);
/** The AWS SDK's own. It adds `$source` to the object that it is given. */
const CREDENTIAL_FIELDS = optionsOf({
  accessKeyId: anything,
  secretAccessKey: anything,
  sessionToken: anything,
  expiration: anything,
  credentialScope: anything,
  accountId: anything,
  $source: anything,
});

const S3_OPTIONS: Record<string, Schema> = {
  client: rule<StoreConfig["client"]>("an S3Client", (c) => typeof c?.send === "function" && Boolean(c.config)),
  endpoint: text("a URL that starts with http:// or https://"),
  region: text('a name such as "eu-central-1"'),
  forcePathStyle: flag,
  credentials: v.lazy((given) => (typeof given === "function" ? aFunction : KEYS)),
};

/** Entries for the schema of a mount. Those of S3 are checked once a bucket is used: a folder ignores them. */
export const STORE_OPTIONS: Record<string, Schema> = {
  bucket: text("the name of a bucket"),
  directory: text("the path of a local folder"),
  store: rule<StoreConfig["store"]>(
    "an ObjectStore, with get, put, list and delete (an S3Client goes in client)",
    (s) => [s?.get, s?.put, s?.list, s?.delete].every((method) => typeof method === "function"),
  ),
  kmsKeyId: rule(
    "the id, ARN or alias of a KMS key",
    (id) => id === null || (typeof id === "string" && /^[!-~]{1,2048}$/.test(id.trim())),
  ),
  ...Object.fromEntries(Object.keys(S3_OPTIONS).map((name) => [name, anything])),
  credentials: v.lazy((given) => (typeof given === "object" && given !== null ? CREDENTIAL_FIELDS : anything)),
};

const [STORE, S3] = [v.partial(v.object(STORE_OPTIONS)), v.partial(v.object(S3_OPTIONS))];

function invalid(reason: string, cure?: string): FsError {
  return new FsError("EINVAL", reason, { cure });
}

export function checkStoreConfig(config: StoreConfig): void {
  const given = PLACES.filter((place) => config[place] !== undefined);
  if (given.length !== 1) {
    const found = given.length === 0 ? "none is set" : `${given.join(" and ")} are set`;
    throw invalid(`set exactly one of bucket, directory and store to say where the workspace is kept; ${found}`);
  }
  check<unknown>(STORE, config, "the store's options");
  if (config.bucket !== undefined) bucketName(config.bucket);
  if (config.bucket !== undefined) checkS3Options(config);
  else if (config.kmsKeyId) {
    throw invalid("kmsKeyId needs a bucket: nothing else is encrypted with it", "leave it out, or set bucket");
  }
  if (URL_START.test(config.directory ?? "")) {
    throw invalid("directory must be the path of a local folder, not a URL", "for S3, set bucket and prefix instead");
  }
}

export function checkS3Options(config: StoreConfig): void {
  check<unknown>(S3, config, "the store's options");
  if (config.endpoint !== undefined) endpointUrl(config.endpoint, "endpoint");
  if (config.region !== undefined) regionName(config.region, "region");
}

/** The name without the white space and trailing slash that copying brings along. */
export function bucketName(bucket: string): string {
  const name = bucket.trim().replace(/\/$/, "");
  if (name.startsWith("arn:")) return name;
  if (URL_START.test(name) && !/^s3:/i.test(name)) {
    throw invalid("bucket must be a bare name, not a URL", "put the server's address in endpoint");
  }
  if (name.includes("/")) {
    const [bare, ...rest] = name.replace(/^(s3:)?\/+/i, "").split("/");
    const prefix = rest.length > 0 ? ` and prefix: "${rest.join("/")}"` : "";
    throw invalid(`bucket must be a bare name, not '${name}'`, `write bucket: "${bare}"${prefix}`);
  }
  if (!/^\w[\w.:-]{0,254}$/.test(name)) {
    throw invalid(`'${name}' is no bucket name`, "a bucket's name has only letters, digits, dots and hyphens");
  }
  if (/--xa?-s3$/.test(name)) {
    const cure = "use a general one";
    throw new FsError("ENOTSUP", `'${name}' is an S3 Express bucket, which cannot list in order`, { cure });
  }
  return name;
}

/** One spelling for each endpoint. The text is never quoted in an error, since it may hold a password. */
export function endpointUrl(endpoint: string, source: string): string {
  const url = URL_START.test(endpoint) ? URL.parse(endpoint.trim()) : null;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.search || url.hash) {
    throw invalid(`${source} must be a URL that starts with http:// or https://, such as "http://localhost:9000"`);
  }
  if (url.username || url.password) throw invalid(`${source} must hold no user or password`, "use credentials");
  return url.origin + url.pathname.replace(/\/+$/, "");
}

/** AWS's own names are in lower case. Other stores' may not be, and go into the signature as they are. */
export function regionName(region: string, source: string): string {
  const name = region.trim();
  if (!/^[a-z0-9]+(-+[a-z0-9]+)*$/i.test(name)) throw invalid(`${source} must be a name such as "eu-central-1"`);
  return /^[a-z]{2}(-[a-z]+)+-\d$/i.test(name) ? name.toLowerCase() : name;
}

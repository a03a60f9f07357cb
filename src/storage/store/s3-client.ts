import { createHash } from "node:crypto";
import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { S3Client, type S3ClientConfig } from "@aws-sdk/client-s3";
import { loadConfig } from "@smithy/core/config";
import { FsError } from "../../errors.ts";
import { bucketName, checkS3Options, endpointUrl, regionName } from "./check-config.ts";
import { objectId } from "./object-id.ts";
import { queueOf, type RequestQueue } from "./request-queue.ts";
import { S3Bucket } from "./s3-bucket.ts";
import type { StoreConfig } from "./store-config.ts";
import type { StoreTraits } from "./store-traits.ts";

const DEFAULT_REGION = "us-east-1";
/** Its newer buckets answer only under their own host names. */
const TIGRIS = /^https:\/\/(t3\.storage|fly\.storage\.tigris)\.dev$/;
const AGENT_OPTIONS = { keepAlive: true, maxSockets: 256 };
/** The SDK would tell users to change options of a client that is not theirs. */
const NO_QUEUE_WARNING = { socketAcquisitionWarningTimeout: 2 ** 31 - 1 };

type Shared<T> = Map<string, { value: T; users: number }>;

/** One pool of sockets for each endpoint, and one client for each set of options, however many mounts there are. */
const pools: Shared<{ httpAgent: HttpAgent; httpsAgent: HttpsAgent }> = new Map();
const clients: Shared<S3Client> = new Map();

interface OpenConnections {
  queue: RequestQueue;
  close(): void;
}

export async function openS3Bucket(
  config: StoreConfig,
  name: string,
  traits: StoreTraits = {},
): Promise<OpenConnections & { bucket: S3Bucket }> {
  const clean = bucketName(name);
  const { client, ...connections } = await openS3Client(config);
  return { bucket: new S3Bucket(client, clean, traits), ...connections };
}

/** The user's own `client`, or one of ours, which makes a single attempt at each request. */
export async function openS3Client(config: StoreConfig): Promise<OpenConnections & { client: S3Client }> {
  checkS3Options(config);
  if (config.client) return { client: config.client, queue: queueOf(config.client), close() {} };
  const endpoint = await endpointOf(config);
  const options: S3ClientConfig = {
    endpoint,
    region: config.region === undefined ? await configuredRegion() : regionName(config.region, "region"),
    forcePathStyle: config.forcePathStyle ?? (endpoint !== undefined && !TIGRIS.test(endpoint)),
    credentials: typeof config.credentials === "object" ? trimmed(config.credentials) : config.credentials,
    maxAttempts: 1,
    expectContinueHeader: false,
    // Our objects carry checksums of their own, and many stores reject the SDK's.
    requestChecksumCalculation: endpoint === undefined ? undefined : "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  };
  const poolKey = endpoint ?? "aws";
  const clientKey = fingerprint(options);
  const pool = acquire(pools, poolKey, () => ({
    httpAgent: new HttpAgent(AGENT_OPTIONS),
    httpsAgent: new HttpsAgent(AGENT_OPTIONS),
  }));
  const client = acquire(
    clients,
    clientKey,
    () => new S3Client({ ...options, requestHandler: { ...pool, ...NO_QUEUE_WARNING } }),
  );
  let closed = false;
  return {
    client,
    queue: queueOf(pool),
    close() {
      if (closed) return;
      closed = true;
      // A client holds nothing but the pool, which its `destroy` would take from the other clients.
      release(clients, clientKey);
      if (release(pools, poolKey)) for (const agent of Object.values(pool)) agent.destroy();
    },
  };
}

/** Where requests will go, from the options, the environment or the AWS config file. Undefined for AWS itself. */
export async function endpointOf({ client, endpoint }: StoreConfig): Promise<string | undefined> {
  if (!client && endpoint !== undefined) return endpointUrl(endpoint, "endpoint");
  const { config } = client ?? new S3Client({ region: DEFAULT_REGION });
  try {
    if (config.endpoint) {
      const { protocol, hostname, port, path } = await config.endpoint();
      return endpointUrl(`${protocol}//${hostname}${port ? `:${port}` : ""}${path}`, "the client's endpoint");
    }
    const configured = config.ignoreConfiguredEndpointUrls ? undefined : await config.serviceConfiguredEndpoint?.();
    if (configured) return endpointUrl(configured, "AWS_ENDPOINT_URL, or endpoint_url in the AWS config file,");
    const { url } = config.endpointProvider({ Region: await config.region() } as never);
    return url.hostname.endsWith(".amazonaws.com") ? undefined : endpointUrl(url.href, "the client's endpoint");
  } catch (cause) {
    if (cause instanceof FsError) throw cause;
    throw new FsError("EINVAL", `the S3 client is not set up right (${(cause as Error).message})`, { cause });
  }
}

/** The SDK's own look-up ends by asking the EC2 metadata service, which costs seconds anywhere else. */
async function configuredRegion(): Promise<string> {
  const region = await loadConfig(
    {
      environmentVariableSelector: (env) => env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined,
      configFileSelector: (profile) => profile.region,
      default: DEFAULT_REGION,
    },
    { preferredFile: "credentials" },
  )();
  return regionName(region, "AWS_REGION, or region in the AWS config file,");
}

/** A copy, too: the SDK writes into the object that it is given. */
function trimmed<T extends { accessKeyId: string; secretAccessKey: string; sessionToken?: string }>(keys: T): T {
  return {
    ...keys,
    accessKeyId: keys.accessKeyId.trim(),
    secretAccessKey: keys.secretAccessKey.trim(),
    sessionToken: keys.sessionToken?.trim() || undefined,
  };
}

/** Includes the environment, from which a client takes its credentials once and for all. */
function fingerprint(options: S3ClientConfig): string {
  const environment = Object.entries(process.env).filter(([name]) => name.startsWith("AWS_"));
  const text = JSON.stringify([options, environment], (_, value) =>
    typeof value === "function" ? objectId(value) : value,
  );
  return createHash("sha256").update(text).digest("hex");
}

function acquire<T>(shared: Shared<T>, key: string, create: () => T): T {
  const entry = shared.get(key) ?? { value: create(), users: 0 };
  shared.set(key, entry);
  entry.users++;
  return entry.value;
}

/** True for the last user. */
function release<T>(shared: Shared<T>, key: string): boolean {
  const entry = shared.get(key);
  return entry !== undefined && --entry.users === 0 && shared.delete(key);
}

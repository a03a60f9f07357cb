import type { Fault, ProxiedRequest } from "../support/proxy.ts";

// How providers differ from MinIO, by their docs and their users' reports. Each is a `fault` for the proxy.

type Quirk = (request: ProxiedRequest) => Fault | undefined;

/** Hetzner, DigitalOcean Spaces and some Ceph versions. */
export const bareEtagsOnly: Quirk = ({ headers }) =>
  headers["if-match"]?.includes('"') ? { type: "status", status: 412 } : undefined;

/** R2. A put that it turns away counts too, which is the harsher reading. */
export function oneWriteASecond(): Quirk {
  const written = new Map<string, number>();
  return ({ kind, key }) => {
    if (kind !== "put") return undefined;
    const tooSoon = Date.now() - (written.get(key) ?? 0) < 1000;
    written.set(key, Date.now());
    return tooSoon ? { type: "status", status: 429, code: "TooManyRequests" } : undefined;
  };
}

/** An AWS bucket with Object Lock. */
export const objectLock: Quirk = ({ kind, headers }) => {
  if (kind !== "put" || Object.keys(headers).some((name) => /^content-md5$|^x-amz-checksum-/.test(name))) return;
  return { type: "status", status: 400, code: "InvalidRequest" };
};

/** A new AWS bucket, asked for in another region. */
export function redirectTo(region: string): Fault {
  return { type: "status", status: 307, code: "TemporaryRedirect", headers: { "x-amz-bucket-region": region } };
}

/** `fault`, for the first `count` requests that `matches`. */
export function first(count: number, matches: (request: ProxiedRequest) => boolean, fault: Fault | Quirk): Quirk {
  let left = count;
  return (request) => {
    if (!matches(request) || left-- <= 0) return undefined;
    return typeof fault === "function" ? fault(request) : fault;
  };
}

export const isCompletion = ({ method, url }: ProxiedRequest): boolean => method === "POST" && url.includes("uploadId");

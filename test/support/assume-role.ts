import { Hash } from "@smithy/core/serde";
import { SignatureV4 } from "@smithy/signature-v4";
import { expect } from "vitest";

/** Real temporary credentials from MinIO's STS, which may do only what the policy allows. */
export async function assumeRole({ endpoint, credentials, region }, policy?: string) {
  const { host, hostname } = new URL(endpoint);
  const fields = { Action: "AssumeRole", Version: "2011-06-15", ...(policy && { Policy: policy }) };
  const body = new URLSearchParams(fields).toString();
  const signer = new SignatureV4({ credentials, region, service: "sts", sha256: Hash.bind(null, "sha256") });
  const headers = { host, "content-type": "application/x-www-form-urlencoded" };
  const signed = await signer.sign({ method: "POST", protocol: "http:", hostname, path: "/", headers, body });
  const reply = await fetch(endpoint, { method: "POST", headers: signed.headers, body });
  const xml = await reply.text();
  expect(reply.status, xml).toBe(200);
  const field = (name) => xml.match(`<${name}>(.*?)</${name}>`)[1];
  return {
    accessKeyId: field("AccessKeyId"),
    secretAccessKey: field("SecretAccessKey"),
    sessionToken: field("SessionToken"),
  };
}

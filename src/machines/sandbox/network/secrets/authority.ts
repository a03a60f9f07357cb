// @peculiar/x509 needs this polyfill before it loads.
import "reflect-metadata";
import { createECDH, createHmac, KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import { AsnConvert } from "@peculiar/asn1-schema";
import {
  GeneralName,
  GeneralSubtree,
  GeneralSubtrees,
  id_ce_nameConstraints,
  NameConstraints,
} from "@peculiar/asn1-x509";
import * as x509 from "@peculiar/x509";
import { LRUCache } from "lru-cache";
import type { HostPattern } from "../../../../host/proxy/targets.ts";

const DAY_MS = 24 * 60 * 60_000;
const AUTHORITY_DAYS = 30;
const LEAF_DAYS = 7;
const P256 = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

type KeyPair = webcrypto.CryptoKeyPair;

/** The certificate authority that one sandbox trusts. Its key follows from the seed, so every server has the same. */
export class Authority {
  readonly #keys: KeyPair;
  readonly #leafKeys: KeyPair;
  readonly #name: string;
  readonly #hosts: HostPattern[];
  readonly #leaves = new LRUCache<string, { issued: number; context: Promise<SecureContext> }>({ max: 100 });

  private constructor(keys: KeyPair, leafKeys: KeyPair, name: string, hosts: HostPattern[]) {
    this.#keys = keys;
    this.#leafKeys = leafKeys;
    this.#name = name;
    this.#hosts = hosts;
  }

  static async derive(seed: string, hosts: HostPattern[]): Promise<Authority> {
    const derived = (purpose: string): Buffer => createHmac("sha256", seed).update(purpose).digest();
    const name = `CN=s3cfs sandbox ${derived("authority's name").toString("hex", 0, 8)}`;
    const leafKeys = await webcrypto.subtle.generateKey(P256, true, ["sign", "verify"]);
    return new Authority(await keysOf(derived("authority's key")), leafKeys, name, hosts);
  }

  /** A new certificate for the authority itself, as PEM. A program that has an earlier one accepts the same leaves. */
  certificate(): Promise<string> {
    return this.#issue(this.#name, this.#keys, AUTHORITY_DAYS, [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      new x509.Extension(id_ce_nameConstraints, true, AsnConvert.serialize(constraintsOf(this.#hosts))),
    ]);
  }

  /** With which the proxy answers as that host. */
  contextFor(host: string): Promise<SecureContext> {
    const kept = this.#leaves.get(host);
    if (kept && Date.now() - kept.issued < DAY_MS) return kept.context;
    const key = KeyObject.from(this.#leafKeys.privateKey).export({ type: "pkcs8", format: "pem" });
    const context = this.#issue("O=s3cfs proxy", this.#leafKeys, LEAF_DAYS, [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? "ip" : "dns", value: host }]),
    ]).then((cert) => createSecureContext({ key, cert }));
    this.#leaves.set(host, { issued: Date.now(), context });
    return context;
  }

  async #issue(subject: string, { publicKey }: KeyPair, days: number, extensions: x509.Extension[]): Promise<string> {
    const certificate = await x509.X509CertificateGenerator.create({
      subject,
      issuer: this.#name,
      publicKey,
      signingKey: this.#keys.privateKey,
      signingAlgorithm: P256,
      // The machine's clock may be behind.
      notBefore: new Date(Date.now() - DAY_MS),
      notAfter: new Date(Date.now() + days * DAY_MS),
      extensions: [
        ...extensions,
        await x509.SubjectKeyIdentifierExtension.create(publicKey),
        await x509.AuthorityKeyIdentifierExtension.create(this.#keys.publicKey),
      ],
    });
    return `${certificate.toString("pem")}\n`;
  }
}

async function keysOf(scalar: Buffer): Promise<KeyPair> {
  // So that it is below the curve's order, and takes all 32 bytes.
  scalar.writeUInt8((scalar.readUInt8(0) & 0x3f) | 0x40, 0);
  const curve = createECDH("prime256v1");
  curve.setPrivateKey(scalar);
  const point = curve.getPublicKey();
  const jwk = { kty: "EC", crv: "P-256", x: point.toString("base64url", 1, 33), y: point.toString("base64url", 33) };
  return {
    publicKey: await webcrypto.subtle.importKey("jwk", jwk, P256, true, ["verify"]),
    privateKey: await webcrypto.subtle.importKey("jwk", { ...jwk, d: scalar.toString("base64url") }, P256, false, [
      "sign",
    ]),
  };
}

/** A kind of name that has no entry would be unconstrained, so each gets one that no host has. */
function constraintsOf(patterns: HostPattern[]): NameConstraints {
  const hosts = new Set([...patterns.map(({ host }) => host), "invalid", "0.0.0.0"]);
  const subtrees = [...hosts].map((host) => {
    const name = isIP(host) ? { iPAddress: `${host}/${isIP(host) === 4 ? 32 : 128}` } : { dNSName: host };
    return new GeneralSubtree({ base: new GeneralName(name) });
  });
  return new NameConstraints({ permittedSubtrees: new GeneralSubtrees(subtrees) });
}

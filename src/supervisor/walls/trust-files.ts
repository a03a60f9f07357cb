import { readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { quietly } from "../../debug.ts";
import { ACCESS, Folder } from "../../host/folder.ts";
import type { Variables } from "../../host/proxy/proxy-variables.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { Pacer } from "../../pacer.ts";
import { BUNDLE_VARIABLES, type SecretsOrder, type TrustFiles } from "../protocol/walls.ts";

/** Debian's, Fedora's, SUSE's, and that of Alpine and macOS. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const DRAFT = "trust.draft";

/** Writes the files with which guests trust the server's proxy, besides all that this machine trusts. */
export async function writeTrustFiles(state: string, order: SecretsOrder, variables: Variables): Promise<TrustFiles> {
  const system = certificatesIn(SYSTEM_BUNDLES.find(isFile));
  const named = BUNDLE_VARIABLES.flatMap((name) => certificatesIn(variables[name]));
  const pem = (own: readonly string[]): string => [...new Set(own), order.certificate].join("\n");
  const folder = new Folder(`${state}/.`, ACCESS.write);
  try {
    const write = (name: string, text: string): Promise<string> =>
      replace(folder, name, text).then(() => join(state, name));
    const bundle = await write("trust-bundle.pem", pem([...(system.length > 0 ? system : rootCertificates), ...named]));
    // Node adds these to its own, and would take long to read a whole bundle at each start.
    const extra = await write("trust-extra.pem", pem(certificatesIn(variables.NODE_EXTRA_CA_CERTS)));
    const preload = await write("fetch-preload.cjs", order.preload);
    const nodeOptions = `${variables.NODE_OPTIONS ?? ""} --require "${preload.replace(/["\\]/g, "\\$&")}"`.trim();
    return { bundle, extra, nodeOptions };
  } finally {
    folder.close();
  }
}

/** A guest may be reading the file, or may have left anything under either name. */
async function replace(folder: Folder, name: string, text: string): Promise<void> {
  await removeTree(folder, DRAFT, new Pacer());
  writeFileSync(folder.at(DRAFT), text, { flag: "wx", mode: 0o644 });
  if (folder.lstat(name)?.isDirectory()) await removeTree(folder, name, new Pacer());
  renameSync(folder.at(DRAFT), folder.at(name));
}

function isFile(path: string): boolean {
  return quietly(() => statSync(path, { throwIfNoEntry: false })?.isFile()) ?? false;
}

function certificatesIn(path: string | undefined): string[] {
  return (path && isFile(path) && quietly(() => readFileSync(path, "latin1").match(CERTIFICATE))) || [];
}

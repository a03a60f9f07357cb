// All that a guest sees of the host's /etc: what programs need to load, and no file that is known to hold credentials.

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../debug.ts";
import { GIT_IDENTITY } from "../../host/git-identity.ts";

/** A `*` stands for any part of one name. */
const SHOWN = [
  ...["alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "os-release", "debian_version"],
  ...["ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies"],
  ...["pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust/extracted", "pki/java/cacerts"],
  ...["protocols", "services", "mime.types", "fonts", "terminfo"],
  // Not its policies, which hold enrolment tokens.
  ...["chromium.d", "chromium/chromium.conf", "chromium/master_preferences", "chromium/initial_preferences"],
  // Not settings.xml.
  ...["maven/m2.conf", "maven/logging", "maven/toolchains.xml", "m2.conf"],
  // Not Renviron.site or Rprofile.site.
  ...["R/Renviron", "R/Makeconf", "R/ldpaths", "R/javaconf", "R/repositories"],
  // Its extensions. Not php.ini, or the pools of FPM.
  ...["php/*/mods-available", "php/*/cli/conf.d", "php/conf.d", "php.d"],
];
/** As Debian, Arch, and Fedora name them. Each JDK links to its own from /usr. */
const JDKS = ["java-*", "java*-openjdk", "java"];
/** It has the passwords of JMX, at most this far down in a JDK's folder. */
const JMX = { name: "management", depth: 4 };

/** The files of ours that it has besides, by name. */
export function guestEtc(uid: number): Record<string, string> {
  return {
    passwd: `user:x:${uid}:${uid}:user:/home/user:/bin/bash\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n`,
    group: `user:x:${uid}:\nnogroup:x:65534:\n`,
    hostname: "sandbox\n",
    hosts: "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    gitconfig: GIT_IDENTITY,
  };
}

/** As paths below `etc`, all of which exist. */
export function hostEtc(etc = "/etc"): string[] {
  const namesIn = (path: string): string[] => quietly(() => readdirSync(join(etc, path))) ?? [];

  const expand = (pattern: string): string[] => {
    const [, before = "", start = "", end = "", after] = /^(.*\/)?([^/]*)\*([^/]*)(.*)$/.exec(pattern) ?? [];
    if (after === undefined) return existsSync(join(etc, pattern)) ? [pattern] : [];
    const names = namesIn(before).filter((name) => name.startsWith(start) && name.endsWith(end));
    return names.map((name) => before + name + after).filter((path) => existsSync(join(etc, path)));
  };

  /** The folder whole, or else its entries one by one. */
  const withoutJmx = (path: string, depth: number): string[] => {
    const entries = depth > 0 ? namesIn(path).map((name) => join(path, name)) : [];
    const kept = entries.flatMap((entry) => (entry.endsWith(`/${JMX.name}`) ? [] : withoutJmx(entry, depth - 1)));
    return kept.join("\0") === entries.join("\0") ? [path] : kept;
  };

  const jdks = [...new Set(JDKS.flatMap(expand))].flatMap((path) => withoutJmx(path, JMX.depth));
  return [...SHOWN.flatMap(expand), ...jdks];
}

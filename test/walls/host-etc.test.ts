import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { hostEtc } from "../../src/machines/sandbox/host-etc.ts";
import { isWithin } from "../../src/paths.ts";
import { tempDir } from "../support/temp.ts";

const FEDORAS = "java/java-21-openjdk/java-21-openjdk-21.0.5/conf";
const NEEDED = [
  ...[
    "chromium.d/default-flags",
    "chromium/master_preferences",
    "maven/m2.conf",
    "maven/logging/simplelogger.properties",
  ],
  ...[
    "R/Renviron",
    "R/ldpaths",
    "php/8.2/cli/conf.d/20-json.ini",
    "php/8.2/mods-available/json.ini",
    "php.d/20-json.ini",
  ],
  ...["java-17-openjdk/security/java.security", "java11-openjdk/net.properties", `${FEDORAS}/security/java.security`],
];
const PRIVATE = [
  ...[
    "shadow",
    "ssl/private/key.pem",
    "chromium/policies/managed/token.json",
    "maven/settings.xml",
    "maven/settings.xml.bak",
  ],
  ...["R/Renviron.site", "R/Rprofile.site", "php/8.2/cli/php.ini", "php/8.2/fpm/pool.d/www.conf", "php.ini"],
  ...["java-17-openjdk/management/jmxremote.password", `${FEDORAS}/management/jmxremote.password`],
];

it("a guest is shown what toolchains need of /etc, and none of their credentials", () => {
  const etc = tempDir();
  for (const path of [...NEEDED, ...PRIVATE]) {
    mkdirSync(dirname(join(etc, path)), { recursive: true });
    writeFileSync(join(etc, path), "");
  }
  const shown = hostEtc(etc);
  const isShown = (path: string): boolean => shown.some((top) => isWithin(`/${path}`, `/${top}`));
  expect([...NEEDED, ...PRIVATE].filter(isShown)).toEqual(NEEDED);
  // Each is a mount, so a folder with nothing to hide is shown whole.
  expect(shown).toEqual(expect.arrayContaining(["java11-openjdk", "java-17-openjdk/security"]));
});

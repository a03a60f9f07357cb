import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { checkout, findOrBuild, type Packed } from "./packed.ts";

/** Programs written against this commit keep working, and it reads whatever later ones write. */
export const RELEASED = "0de9608";

/** The released package, built once from git. It needs the repository's history, so only `*.full.test.ts` files call it. */
export function released(): Promise<Packed> {
  return findOrBuild(`released-${RELEASED}`, (folder) => {
    try {
      execFileSync("git", ["archive", "--output", join(folder, "sources.tar"), RELEASED], { cwd: checkout });
    } catch (cause) {
      throw new Error(`commit ${RELEASED} is not in this clone; run 'git fetch --unshallow'`, { cause });
    }
    execFileSync("tar", ["-xf", "sources.tar"], { cwd: folder });
  });
}

/** The URL of an entry point, such as `.` or `./flue`, by the package's own `exports`. */
export function entryUrl({ unpacked }: Packed, entry = "."): string {
  const { exports } = JSON.parse(readFileSync(join(unpacked, "package.json"), "utf8"));
  return pathToFileURL(join(unpacked, exports[entry].default)).href;
}

/** `const { S3CachedFsManager } = await importEntry(await released())` */
export function importEntry(build: Packed, entry = ".") {
  return import(/* @vite-ignore */ entryUrl(build, entry));
}

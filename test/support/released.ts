import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";

const PROJECT = join(import.meta.dirname, "../..");
/** Made by `git archive ca17879 src`. */
const ARCHIVE = join(PROJECT, "test/fixtures/source-ca17879.tar.gz");

/** The `src` folder of the last release, which writes format 1. It lies in the project, so that it finds its packages. */
export function releasedSource(): string {
  const folder = join(PROJECT, ".tools/ca17879");
  if (!existsSync(folder)) {
    mkdirSync(join(PROJECT, ".tools"), { recursive: true });
    const draft = mkdtempSync(`${folder}-`);
    execFileSync("tar", ["-xzf", ARCHIVE, "-C", draft]);
    try {
      renameSync(draft, folder);
    } catch (error) {
      // Another worker was quicker.
      if (!existsSync(folder)) throw error;
      rmSync(draft, { recursive: true });
    }
  }
  return join(folder, "src");
}

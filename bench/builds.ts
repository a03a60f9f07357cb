import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";

export const BUILDS = ["ours", "format 1"] as const;
export type Build = (typeof BUILDS)[number];

const PROJECT = join(import.meta.dirname, "..");
/** The last commit that wrote format 1. */
const FORMAT_1 = "2f09706";

/** Loads nothing of the other build, so that a process's memory is that of one. */
export function loadBuild(build: Build): Promise<typeof import("../src/index.ts")> {
  if (build === "ours") return import("../src/index.ts");
  // Within the project, so that it finds its packages.
  const folder = join(PROJECT, ".tools", FORMAT_1);
  if (!existsSync(join(folder, "src"))) {
    const input = execFileSync("git", ["archive", FORMAT_1, "src", "package.json"], {
      cwd: PROJECT,
      maxBuffer: 2 ** 28,
    });
    mkdirSync(folder, { recursive: true });
    execFileSync("tar", ["-x", "-C", folder], { input });
  }
  return import(join(folder, "src/index.ts"));
}

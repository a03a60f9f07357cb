import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { logCaught } from "./debug.ts";

/**
 * The file of a program that this package runs apart from itself: `built` beside the built files, `source` under src/,
 * or `built` in the package that a bundle was made from. Undefined in a bundle that was deployed without the package.
 */
export function ownProgram(built: string, source: string): string | undefined {
  const paths: string[] = [];
  try {
    paths.push(join(import.meta.dirname, import.meta.filename.endsWith("own-program.ts") ? source : built));
    // Joined, so that no bundler follows it.
    const manifest = createRequire(import.meta.url).resolve(["s3-bun-cached-fs", "package.json"].join("/"));
    paths.push(join(dirname(manifest), "dist", built));
  } catch (error) {
    // A bundle may know neither its own place nor the package.
    logCaught(error);
  }
  return paths.find((path) => existsSync(path));
}

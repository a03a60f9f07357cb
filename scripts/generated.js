import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** A path in the repository. */
export const at = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** In one step, and only if it has changed, since test runs may overlap. */
export function writeModule(target, text) {
  if (existsSync(target) && readFileSync(target, "utf8") === text) return;
  const draft = `${target}.${crypto.randomUUID()}`;
  writeFileSync(draft, text);
  renameSync(draft, target);
}

import { createHash } from "node:crypto";
import { join } from "node:path";

/** The workspaces of the family fixture. */
export const FAMILY = ["parent", "merged-fork", "copy", "copy-of-fork"];

async function tree(fs, path = "/", firstNames = new Map()) {
  const { type, mode, mtime, ino } = await fs.lstat(path);
  if (!firstNames.has(ino)) firstNames.set(ino, path);
  const facts = [type, mode.toString(8), mtime.getTime(), firstNames.get(ino)];
  if (type === "symlink") facts.push(await fs.readlink(path));
  if (type === "file") facts.push(sha256(await fs.readFile(path)));
  const all = { [path]: facts.join(" ") };
  for (const name of type === "directory" ? await fs.readdir(path) : []) {
    Object.assign(all, await tree(fs, join(path, name), firstNames));
  }
  return all;
}

function sha256(bytes) {
  return createHash("sha256").update(bytes).digest("hex");
}

/** All that a build reads in one workspace, as JSON: its history, its snapshots, and the tree at each of them. */
export async function readWhole(manager, config) {
  const fs = await manager.mount({ ...config, mode: "readonly" });
  const [history, snapshots] = [await fs.history(), await fs.snapshots()];
  const past = {};
  for (const at of [...history.map(({ revision }) => revision), ...snapshots.map(({ name }) => name)]) {
    past[at] = await tree(await manager.mount({ ...config, at }));
  }
  return JSON.parse(JSON.stringify({ history, snapshots, present: await tree(fs), past, ...(await fs.check()) }));
}

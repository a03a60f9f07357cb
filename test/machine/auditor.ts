import { spawn } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";
import { tempDir } from "../support/temp.ts";

export const WORKLOADS = join(import.meta.dirname, "workloads");

/** By path: a file's bytes, or undefined for a folder. A folder comes before what it holds. */
type Tree = Map<string, Buffer | undefined>;

/**
 * A reader that sees the store as it is now, and then one revision after another. A mount `at` each would replay the log
 * from its last checkpoint.
 */
async function follower(site) {
  let last = Infinity;
  let head: unknown;
  const isShown = (key: string) => !(Number(/\/log\/(\d+)$/.exec(key)?.[1]) > last);
  const store = {
    ...site.store,
    async get(key, options) {
      if (!key.endsWith("/head")) return isShown(key) ? site.store.get(key, options) : undefined;
      head ??= await site.store.get(key);
      return head;
    },
    async list(prefix, options) {
      const page = await site.store.list(prefix, options);
      const objects = page.objects.filter(({ key }) => isShown(key));
      return { ...page, objects, more: page.more && objects.length === page.objects.length };
    },
  };
  const fs = await site.stored({ store });
  last = fs.revision;
  return async (revision: number) => {
    last = revision;
    await fs.refresh();
    expect(fs.revision).toBe(revision);
    return fs;
  };
}

async function readTree(fs, folder: string, tree: Tree = new Map()): Promise<Tree> {
  tree.set(folder, undefined);
  for (const { name, type } of await fs.readdir(folder, { withFileTypes: true })) {
    const path = `${folder}/${name}`;
    if (type === "directory") await readTree(fs, path, tree);
    else tree.set(path, Buffer.from(await fs.readFile(path)));
  }
  return tree;
}

/** Makes `after` of `before` in the host's folder `copy`. Returns whether they differ. */
function update(copy: string, before: Tree, after: Tree): boolean {
  const gone = [...before.keys()].filter((path) => !after.has(path));
  const changed = [...after].filter(([path, bytes]) => !before.has(path) || before.get(path)?.equals(bytes) === false);
  for (const path of gone) rmSync(copy + path, { recursive: true, force: true });
  for (const [path, bytes] of changed) {
    if (bytes) writeFileSync(copy + path, bytes);
    else mkdirSync(copy + path, { recursive: true });
  }
  return gone.length + changed.length > 0;
}

/** Call it before the revisions are made. What it returns reads them from the store, and examines each workload that changed. */
export async function auditor(site, names: string[]) {
  const moveTo = await follower(site);
  return async (revisions: number[]) => {
    const copy = tempDir();
    const examiner = spawn("/usr/bin/python3", [join(WORKLOADS, "examine.py")], { stdio: ["pipe", "pipe", "inherit"] });
    onTestFinished(() => void examiner.kill());
    const verdicts = createInterface({ input: examiner.stdout })[Symbol.asyncIterator]();
    const trees = new Map<string, Tree>(names.map((name) => [name, new Map()]));
    const steps = {};
    /** `examined` counts the revisions that changed a workload's files. `steps` are by revision, and then by workload. */
    const audit = { faults: [], examined: 0, steps: new Map() };
    for (const revision of revisions) {
      const fs = await moveTo(revision);
      let hasChanged = false;
      for (const [name, before] of trees) {
        trees.set(name, await readTree(fs, `/workspace/${name}`));
        if (!update(copy, before, trees.get(name))) continue;
        hasChanged = true;
        examiner.stdin.write(`${copy}/workspace/${name}\n`);
        const { step, fault } = JSON.parse((await verdicts.next()).value);
        if (fault || step < steps[name])
          audit.faults.push(`${name} at ${revision}: ${fault ?? `back to step ${step}`}`);
        else steps[name] = step;
      }
      if (hasChanged) audit.examined++;
      audit.steps.set(revision, { ...steps });
    }
    return audit;
  };
}

import assert from "node:assert/strict";
import { FsError, type S3CachedFs } from "../../src/index.ts";
import { backendKey, call } from "../../src/workspace/mount/backend.ts";
import { asReference, listBucket } from "../../src/workspace/transfer/bucket-listing.ts";
import { importReferences } from "../../src/workspace/transfer/import-references.ts";
import { transferAccess } from "../../src/workspace/transfer/open-access.ts";
import { attempt, readText } from "./calls.ts";
import { PLAIN, plainKeyOf } from "./plain-objects.ts";
import { type Actions, type User, write } from "./user.ts";

/** `importFrom` with `reference: true`, from the point at which it knows that the bucket is the workspace's own. */
export function importByReference(fs: S3CachedFs) {
  const backend = fs[backendKey]();
  return call(backend, async (context) => {
    const workspace = transferAccess(backend, context);
    const place = { bucket: "simulated", prefix: PLAIN, store: (await workspace.ownStore()).objects };
    const listing = listBucket(place, { excluded: () => false }, asReference);
    return importReferences(workspace, listing, { to: "/refs", label: "import", delete: true });
  });
}

function someReference({ machine, timeline }: User) {
  const { files } = timeline;
  return machine.world.random.pick(Object.keys(files).filter((path) => plainKeyOf(files[path] as string)));
}

export const REFERENCE_ACTIONS = {
  /** Unless an object changes meanwhile, every one of them can be read afterwards. */
  async refer({ fs, machine: { world }, timeline, alone, excuses }) {
    const { plain } = world.ledger;
    const [{ changes }, before, count] = [plain, timeline.files, timeline.commits.length];
    const result = await attempt(importByReference(fs), ...excuses);
    if (result instanceof FsError || !alone || plain.changes > changes) return result;
    const commit = timeline.commits.slice(count).find(({ revision }) => revision === fs.revision);
    for (const key of commit ? world.bucket.keys(PLAIN) : []) {
      const path = key.replace(PLAIN, "/refs/");
      assert.equal(commit?.after[path], plain.current(key), `the import leaves ${path} as it was`);
      if (plain.isStale(before[path] ?? "")) world.ledger.count("an import mends a reference");
    }
  },

  async changePlainObject({ machine: { world } }) {
    world.ledger.plain.change(world.random);
  },

  /** It gives a version that the file has had. `readTree` checks that it is the right one. */
  async readReference(user) {
    const { fs, machine, timeline, excuses } = user;
    const path = someReference(user);
    if (!path) return;
    const text = await attempt(readText(fs, path, machine.world.ledger), "ENOENT", ...excuses);
    if (text instanceof FsError || !user.alone || !plainKeyOf(text)) return;
    assert(
      timeline.states.some((files) => files[path] === text),
      `${path} has never held ${text}`,
    );
  },

  async appendToReference(user) {
    const { fs, timeline, machine, alone } = user;
    const path = someReference(user);
    if (!path) return;
    const append = (entry: string, effects: string[]) => {
      effects.push(entry);
      return fs.appendFile(path, entry);
    };
    const { effects } = await write(user, ({ effects }, id) => append(`<${id}>`, effects), "ENOENT");
    const commit = timeline.commits.find((commit) => commit.effects.has(effects[0] as string));
    if (!commit || !alone) return;
    assert.equal(commit.after[path], (commit.before[path] ?? "") + effects[0], `an append has changed ${path}`);
    if (commit.effects.has(`write ${path}`)) machine.world.ledger.count("an append stores a reference whole");
  },
} satisfies Actions;

import { expect, test } from "vitest";
import { chunksOf } from "../../src/chunker.ts";
import { noise } from "../support/noise.ts";
import { tempDir } from "../support/temp.ts";
import { filesWith } from "../support/traces.ts";
import { folder, machine } from "../workspace/helpers.ts";

const SECRETS = [Buffer.from("pin=1234"), noise("secret", 600 * 1024)];
const HASHES = SECRETS.flatMap((bytes) => Array.from(chunksOf(bytes, 256 * 1024), ({ hash }) => hash));

/** Records have hashes as text, and images as bytes. */
const holders = (top: string) => filesWith(top, [...HASHES, ...HASHES.map((hash) => Buffer.from(hash, "base64url"))]);

const removals = {
  removed: (fs) => fs.rm("/secrets", { recursive: true }),
  overwritten: (fs) => Promise.all(SECRETS.map((_, n) => fs.writeFile(`/secrets/${n}`, "redacted"))),
  async "removed, written again and removed"(fs) {
    await fs.rm("/secrets", { recursive: true });
    await fs.writeFile("/again", SECRETS[1]);
    await fs.rm("/again");
  },
  async "in a snapshot that has been deleted"(fs) {
    await fs.snapshot("v1");
    await fs.rm("/secrets", { recursive: true });
    await fs.gc({ keepMs: 0 });
    await fs.deleteSnapshot("v1");
  },
  async "in the history of a snapshot that has been deleted"(fs) {
    await fs.rm("/secrets", { recursive: true });
    await fs.snapshot("v1");
    expect((await fs.gc({ keepMs: 0 })).heldBy.snapshots).toEqual(["v1"]);
    await fs.deleteSnapshot("v1");
  },
};

test.for(Object.keys(removals))("gc({ keepMs: 0 }) leaves no hash of a file that was %s", async (how) => {
  const [config, cacheRoot] = [folder(), tempDir()];
  const first = machine({ cacheRoot });
  // They share a pack, and a block, with a file that stays.
  await (await first.mount(config)).batch(async (fs) => {
    await fs.mkdir("/secrets");
    await fs.writeFile("/kept", "kept");
    for (const [n, bytes] of SECRETS.entries()) await fs.writeFile(`/secrets/${n}`, bytes);
  });
  await first.close();
  const second = machine({ cacheRoot });
  const fs = await second.mount(config);
  await fs.gc();
  expect(holders(config.directory).join()).toMatch(/checkpoints\/.*log\//);

  await removals[how](fs);
  expect(await fs.gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
  const left = holders(config.directory);
  await second.close();
  expect({ left, closed: holders(config.directory), cached: holders(cacheRoot) }).toEqual({
    left: [],
    closed: [],
    cached: [],
  });
});

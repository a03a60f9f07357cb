import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decodeRecord } from "../../src/storage/log/format/record.ts";
import { age, DAY } from "../fleet/helpers.ts";
import { failure, machine, mount, reader } from "../workspace/helpers.ts";
import { bucketFolder } from "./bucket-folder.ts";
import { readWhole } from "./family.ts";
import { copyOf, FIXTURES, storedPolicy } from "./helpers.ts";

/** What the build that wrote it read in it. */
const expected = JSON.parse(readFileSync(join(FIXTURES, "format-2/expected.json"), "utf8"));

function fixture() {
  const { directory } = copyOf(join(FIXTURES, "format-2/store"));
  age(directory, DAY);
  const puts = [];
  const store = bucketFolder(directory, (key, body, options) => puts.push({ key, body, kmsKeyId: options?.kmsKeyId }));
  return { directory, puts, at: (prefix) => ({ store, prefix }) };
}

test.each(Object.keys(expected))("%s reads as it was written, at every revision and snapshot", async (prefix) => {
  expect(await readWhole(machine(), fixture().at(prefix))).toEqual(expected[prefix]);
});

test("its policy binds a writer", async () => {
  const { at, puts } = fixture();
  const policy = { bytes: 10_000_000, keepMs: Number.MAX_SAFE_INTEGER, commands: false, kmsKeyId: "tenant-key" };
  expect(await storedPolicy(at("parent"))).toEqual({ ...policy, files: 60, protect: true });
  for (const prefix of ["fork", "copy-of-fork"])
    expect(await storedPolicy(at(prefix))).toEqual({ ...policy, files: 50 });
  const fs = await mount(at("parent"));
  await expect(fs.writeFile("/big", new Uint8Array(10_000_000))).rejects.toMatchObject(failure("EDQUOT"));
  expect(new Set(puts.map(({ kmsKeyId }) => kmsKeyId))).toEqual(new Set(["tenant-key"]));
});

test.each([
  ["parent", "/workspace/large"],
  ["parent", "/workspace/retired"],
  ["fork", "/workspace/large"],
])("in %s, the bytes of %s are still cut and named as they were, and do not go up again", async (prefix, path) => {
  const { at, puts } = fixture();
  const bytes = await (await reader({ ...at("parent"), at: expected.parent.history.at(-1).revision })).readFile(path);
  const fs = await mount(at(prefix));
  puts.length = 0;
  await fs.writeFile("/again", bytes);
  const records = puts.map(({ key, body }) => decodeRecord(key, fs.revision, body).record);
  expect(records).toMatchObject([{ kind: "commit", inline: [] }]);
  const { extents } = records[0].operations.find(({ extents }) => extents);
  expect(extents.length > 1).toBe(path.endsWith("large"));
  expect(Buffer.from(bytes).equals(await (await reader(at(prefix))).readFile("/again"))).toBe(true);
});

test("the next merge starts from the stored base, also once both sides have been collected", async () => {
  const { at } = fixture();
  const manager = machine();
  const [parent, fork] = [await manager.mount(at("parent")), await manager.mount(at("fork"))];
  for (const name of ["base", "merged"]) await parent.deleteSnapshot(name);
  for (const fs of [parent, fork]) await fs.gc({ keepMs: 0 });
  expect(await parent.merge(fork)).toMatchObject({
    changes: [{ path: "/workspace/list", kind: "modified" }],
    conflicts: [],
  });
  expect(await parent.readFile("/workspace/list", "utf8")).toBe("A\nb\nc\nD\ne\nf\nG\n");
  for (const fs of [parent, fork]) expect(await fs.check()).toEqual({ problems: [] });
});

test("a referenced file is read from its object, and is stale once that has changed", async () => {
  const { at, directory } = fixture();
  writeFileSync(join(directory, "plain/a.csv"), "id,name\n9,ünï\n");
  const fs = await reader(at("fork"));
  await expect(fs.readFile("/referenced/a.csv")).rejects.toMatchObject(failure("ESTALE", "plain/a.csv"));
  expect(await fs.readFile("/referenced/deep/b.csv", "utf8")).toBe("id\n2\n");
  expect(await fs.readFile("/imported/a.csv", "utf8")).toBe("id,name\n1,ünï\n");
});

test("its copy can be brought up to date", async () => {
  const { at } = fixture();
  await machine().copy(at("fork"), at("copy-of-fork"));
  expect(await readWhole(machine(), at("copy-of-fork"))).toEqual(expected.fork);
});

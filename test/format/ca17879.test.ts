import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, machine, mount } from "../workspace/helpers.ts";
import { FAMILY, readWhole } from "./family.ts";

const FIXTURE = join(import.meta.dirname, "../fixtures/ca17879");
/** What the release itself read in it. */
const expected = JSON.parse(readFileSync(join(FIXTURE, "expected.json"), "utf8"));

function fixture() {
  const store = folder();
  cpSync(join(FIXTURE, "store"), store.directory, { recursive: true });
  return (prefix) => ({ ...store, prefix });
}

test.each(FAMILY)("%s reads as the release read it, at every revision and snapshot", async (prefix) => {
  expect(await readWhole(machine(), fixture()(prefix))).toEqual(expected[prefix]);
});

test("the next merge starts from the stored one", async () => {
  const at = fixture();
  const manager = machine();
  const parent = await manager.mount(at("parent"));
  expect(await parent.merge(await manager.mount(at("merged-fork")))).toMatchObject({
    applied: true,
    changes: [{ path: "/workspace/unmerged", type: "file", kind: "added" }],
    conflicts: [],
  });
  expect(await parent.readFile("/workspace/setting", "utf8")).toBe("parent\n");
});

test.each(["parent", "copy"])("a turn of %s is taken back by its tags", async (prefix) => {
  const fs = await mount(fixture()(prefix));
  expect(await fs.revert({ tags: { turn: "2" } })).toMatchObject({ applied: true, conflicts: [] });
  expect(await fs.readFile("/workspace/list", "utf8")).toBe("a\nb\nc\nd\ne\nf\nG\n");
});

test("the copies outlive their sources, and the fork its parent's collection", async () => {
  const at = fixture();
  const manager = machine();
  const parent = await manager.mount(at("parent"));
  await parent.rm("/workspace", { recursive: true });
  for (const name of ["base", "merged"]) await parent.deleteSnapshot(name);
  await parent.gc({ keepMs: 0 });
  expect(await readWhole(machine(), at("merged-fork"))).toEqual(expected["merged-fork"]);

  for (const prefix of ["merged-fork", "parent"]) await manager.destroy(at(prefix));
  for (const prefix of ["copy", "copy-of-fork"])
    expect(await readWhole(machine(), at(prefix))).toEqual(expected[prefix]);
});

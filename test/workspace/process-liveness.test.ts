import { existsSync, readdirSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ProcessLiveness } from "../../src/workspace/mount/process-liveness.ts";
import { startChild } from "../support/child.ts";
import { filesUnder } from "../support/files.ts";
import { tempDir } from "../support/temp.ts";

async function holder(root: string) {
  const child = startChild(join(import.meta.dirname, "liveness-process.ts"), root);
  onTestFinished(child.kill);
  await child.printed(1);
  return { child, instance: child.lines[0] };
}

test("a process is dead once killed, not while stopped, and only on its own cache folder", async () => {
  const root = tempDir();
  const liveness = new ProcessLiveness(root);
  const { child, instance } = await holder(root);
  expect(liveness.isDead(instance)).toBe(false);
  child.process.kill("SIGSTOP");
  expect(liveness.isDead(instance)).toBe(false);
  await child.kill();
  expect([liveness.isDead(instance), liveness.isDead(instance)]).toEqual([true, true]);
  const elsewhere = tempDir();
  expect([new ProcessLiveness(elsewhere).isDead(instance), readdirSync(elsewhere)]).toEqual([false, []]);
});

test("holders share one private file, which goes with the last of them", () => {
  const root = join(tempDir(), "cache");
  const liveness = new ProcessLiveness(root);
  expect(existsSync(root)).toBe(false);
  const [first, second] = [liveness.hold(), liveness.hold()];
  expect(second.instance).toBe(first.instance);
  first.release();
  first.release();
  expect([root, ...filesUnder(root)].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
  expect([liveness.isDead(first.instance), new ProcessLiveness(root).isDead(first.instance)]).toEqual([false, false]);
  second.release();
  expect([readdirSync(root), liveness.isDead(first.instance)]).toEqual([[], false]);
});

test("long-dead files are cleaned; live, recent and foreign ones stay", async () => {
  const root = tempDir();
  const { instance } = await holder(root);
  const [live, old, recent, foreign] = [instance, "0".repeat(32), "1".repeat(32), "mine"].map((name) =>
    join(root, `${name}.s3cfs-lock`),
  );
  for (const path of [old, recent, foreign]) writeFileSync(path, "");
  for (const path of [live, old, foreign]) utimesSync(path, 1, 1);
  new ProcessLiveness(root).hold().release();
  expect(filesUnder(root)).toEqual([live, recent, foreign].sort());
});

test("a malformed instance, a damaged file and an unusable folder prove nothing", () => {
  const root = tempDir();
  const damaged = "2".repeat(32);
  writeFileSync(join(root, "up.s3cfs-lock"), "");
  writeFileSync(join(root, `${damaged}.s3cfs-lock`), "not a database, but long enough to be looked at".repeat(30));
  expect(new ProcessLiveness(join(root, "cache")).isDead("../up")).toBe(false);
  expect(new ProcessLiveness(root).isDead(damaged)).toBe(false);
  const unusable = new ProcessLiveness(join(root, "up.s3cfs-lock"));
  const held = unusable.hold();
  expect(unusable.isDead(damaged)).toBe(false);
  held.release();
});

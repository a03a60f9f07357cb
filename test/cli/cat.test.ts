import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { folder, mount } from "../workspace/helpers.ts";
import { ok, onTerminal, s3cfs, start } from "./s3cfs.ts";

/** Its writer stays open, and so holds the lease. */
async function workspace() {
  const place = folder();
  const fs = await mount(place);
  await fs.mkdir("/workspace");
  return { fs, cat: (...args: string[]) => ["cat", "-w", place.directory, ...args] };
}

test("prints a file byte for byte beside a writer, and leaves quietly when its reader does", async () => {
  const { fs, cat } = await workspace();
  const bytes = randomBytes(9 << 20);
  await fs.writeFile("/big", bytes);
  await fs.symlink("../big", "/workspace/link");
  expect((await ok(cat("link"))).bytes.equals(bytes)).toBe(true);

  const child = start(cat("/big"));
  child.stdout.once("data", () => child.stdout.destroy());
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "close")]);
  expect([code, stderr]).toEqual([0, ""]);
});

test("takes revisions as the other commands do, and says what is wrong", async () => {
  const { fs, cat } = await workspace();
  await fs.writeFile("/workspace/f", "first");
  await fs.snapshot("v1");
  await fs.writeFile("/workspace/f", "second");
  await fs.rm("/workspace/f");
  expect((await ok(cat("f", "--at", "HEAD~1"))).stdout).toBe("second");
  expect((await ok(cat("--at", "v1", "f"))).stdout).toBe("first");
  for (const [args, code, said] of [
    [["f"], 1, /ENOENT.*\/workspace\/f/],
    [["."], 1, /EISDIR/],
    [["f", "--at", "v2"], 1, /v2/],
    [["f", "--json"], 2, /not as JSON/],
  ] as const) {
    expect(await s3cfs(cat(...args))).toMatchObject({ code, stdout: "", stderr: expect.stringMatching(said) });
  }
});

test("a terminal gets control characters as escapes", async () => {
  const { fs, cat } = await workspace();
  await fs.writeFile("/workspace/f", "é\t\u001b[2J\n");
  expect(await onTerminal(cat("f")).ended).toEqual({ code: 0, raw: "é\t\\u001b[2J\r\n" });
});

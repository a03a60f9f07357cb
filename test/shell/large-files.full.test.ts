import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { AcceleratedFlueSandboxApi } from "../../flue/index.ts";
import { KiB, MiB } from "../../src/limits.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { meteredStore } from "../support/metered.ts";
import { machine } from "../workspace/helpers.ts";

const SIZE = 600 * MiB;
const ok = (stdout) => ({ stdout, stderr: "", exitCode: 0 });

/** A cold workspace with a small file and a large one, which starts with "first" and ends with "needle". */
async function withLargeFile(filling) {
  const { store, meter } = meteredStore();
  const writer = await machine({ cacheBytes: 0 }).mount({ store });
  await writer.mkdir("/d");
  await writer.writeStream(
    "/d/large",
    Readable.from(["first\n", ...new Array(SIZE / MiB).fill(Buffer.alloc(MiB, filling)), "\nneedle\n"]),
  );
  await writer.writeFile("/d/small", "needle\n");
  await writer.close();
  const filesystem = await machine({ cacheBytes: 0 }).mount({ store, mode: "readonly" });
  const shell = new AcceleratedJustBashShell({ filesystem, cwd: "/d" });
  meter.reset();
  return { filesystem, meter, run: (command) => shell.exec(command) };
}

test("a file of 600 MiB is answered for, or refused unread", { timeout: 600_000 }, async () => {
  const { filesystem, meter, run } = await withLargeFile(`${"hay ".repeat(255)}hay\n`);
  for (const command of [
    "cat large",
    "sort large",
    "gzip -k large",
    "tar cf /tmp/a large",
    "head -c 500M large",
    "tail -c +2 large",
  ]) {
    expect(await run(command), command).toMatchObject({ stdout: "", stderr: expect.stringMatching(/too large|limit/) });
    expect(meter.bytes, command).toBe(0);
  }
  await expect(new AcceleratedFlueSandboxApi({ filesystem }).readFile("/d/large")).rejects.toMatchObject({
    code: "EFBIG",
  });
  expect(meter.bytes).toBe(0);

  expect(await run("head -1 large; tail -1 large; wc -c large")).toEqual(ok(`first\nneedle\n${SIZE + 14} large\n`));
  // The last line may begin in the block before the last.
  expect(meter.gets).toBeLessThanOrEqual(3);
  expect(await run("sed 1q large; sed -n '$p' large; cut -c1 large | uniq")).toEqual(ok("first\nneedle\nf\nh\n\nn\n"));
  expect(await run("cat large | wc -c; wc -c < large")).toEqual(ok(`${SIZE + 14}\n`.repeat(2)));
  const lines = SIZE / KiB + 3;
  expect(await run("grep -rn needle .; wc -l large")).toEqual(
    ok(`./large:${lines}:needle\n./small:1:needle\n${lines} large\n`),
  );
});

test("a line of 600 MiB is passed over or counted, and printing it fails", { timeout: 600_000 }, async () => {
  const { run } = await withLargeFile("x");
  expect(await run("grep -rn needle .; grep -c 'xx$' large")).toEqual(ok("./large:3:needle\n./small:1:needle\n1\n"));
  expect(await run("grep xx large")).toMatchObject({
    stderr: expect.stringContaining("a line is longer"),
    exitCode: 2,
  });
});

import { expect, test, vi } from "vitest";
import { tempDir } from "../support/temp.ts";
import { failure, mount } from "./mount.ts";

// A disk that ignores letter case, for names that start with "fold".
vi.mock("node:fs", async (original) => {
  const real = await original();
  const fold = (path) => String(path).replace(/\/fold[^/]*$/i, (name) => name.toLowerCase());
  return {
    ...real,
    openSync: (path, ...rest) => real.openSync(fold(path), ...rest),
    renameSync: (from, to) => real.renameSync(from, fold(to)),
    lstatSync: (path, options) => real.lstatSync(fold(path), options),
  };
});

test("names that the target's disk takes for one fail the export", async () => {
  const fs = await mount();
  for (const name of ["folded", "FOLDED"]) await fs.writeFile(`/${name}`, name);
  const exporting = fs.exportTo({ directory: tempDir() }, { from: "/" });
  await expect(exporting).rejects.toMatchObject(failure("EINVAL", "'FOLDED' and 'folded'"));
});

test.skipIf(process.platform !== "linux")("names that it tells apart do not", async () => {
  const fs = await mount();
  for (const name of ["apart", "APART"]) await fs.writeFile(`/${name}`, name);
  expect(await fs.exportTo({ directory: tempDir() }, { from: "/" })).toEqual({ files: 2, bytes: 10 });
});

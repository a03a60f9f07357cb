import { expect, test } from "vitest";
import { FsError } from "../../src/index.ts";
import { backendKey } from "../../src/workspace/mount/backend.ts";
import { asReference, listBucket } from "../../src/workspace/transfer/bucket-listing.ts";
import { importReferences } from "../../src/workspace/transfer/import-references.ts";
import { transferAccess } from "../../src/workspace/transfer/open-access.ts";
import { failure, folder, mount, reader } from "../workspace/helpers.ts";

const PAGES = [["a", "d/1"], ["d/2", "e/"], ["f/g/h"]];

/** Imports references from a store that lists `pages`, and awaits `before` ahead of each but the first. */
function importPages(fs, pages, before = async (_page) => {}, options = {}) {
  let at = 0;
  async function list() {
    if (at > 0) await before(at);
    const modified = new Date(5000);
    const objects = pages[at++].map((key) => ({ key, size: key.endsWith("/") ? 0 : 3, etag: key, modified }));
    return { objects, more: at < pages.length, now: new Date() };
  }
  const listing = listBucket({ store: { list }, bucket: "b", prefix: "" }, { excluded: () => false }, asReference);
  return importReferences(transferAccess(fs[backendKey]()), listing, { to: "/to", label: "import", ...options });
}

const added = async (fs, from) => (await fs.diff(from)).map(({ path }) => path);
const ALL = ["/to", "/to/a", "/to/d", "/to/d/1", "/to/d/2", "/to/e", "/to/f", "/to/f/g", "/to/f/g/h"];

test("a listing of several pages is one commit, of which nothing shows before", async () => {
  const config = folder();
  const fs = await mount(config);
  const progress = [];
  const result = await importPages(fs, PAGES, async () => expect(await fs.readdir("/")).toEqual([]), {
    onProgress: (now) => progress.push(now),
  });
  expect([result, progress.at(-1)]).toEqual([
    { files: 4, bytes: 12 },
    { files: 4, bytes: 12, totalFiles: 4, totalBytes: 12 },
  ]);
  const cold = await reader(config);
  expect([await added(cold, 0), (await cold.history()).length]).toEqual([ALL, 1]);
  const { revision } = fs;
  await importPages(fs, PAGES);
  expect(fs.revision).toBe(revision);
});

test("writes that are made between its pages stay", async () => {
  const config = folder();
  const fs = await mount(config);
  await importPages(fs, PAGES, (page) => fs.writeFile(`/${page}`, `page ${page}`));
  const cold = await reader(config);
  expect([await added(cold, 0), await cold.readFile("/2", "utf8")]).toEqual([["/1", "/2", ...ALL], "page 2"]);
});

test.each([
  [
    "a late page fails",
    PAGES,
    { before: (page) => page === 2 && Promise.reject(new FsError("EACCES", "denied")) },
    failure("EACCES"),
  ],
  [
    "a later key makes a folder of a file",
    [["a"], ["a/b"], ["z"]],
    {},
    failure("EINVAL", "is a file, and also the folder"),
  ],
  ["an early key is no path", [["a//b", "c"], ["d"]], {}, failure("EINVAL", "empty segment")],
  [
    "onProgress throws",
    PAGES,
    { onProgress: () => Promise.reject(new FsError("EIO", "stop")) },
    failure("EIO", "stop"),
  ],
])("nothing is imported if %s", async (_, pages, { before, ...options }, error) => {
  const fs = await mount(folder());
  await expect(importPages(fs, pages, before, options)).rejects.toMatchObject(error);
  expect([await fs.readdir("/"), fs.revision]).toEqual([[], 0]);
});

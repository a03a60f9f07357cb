import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { failure, mount, reader } from "../workspace/helpers.ts";
import { names, workspace, write } from "./helpers.ts";

async function take(feed, count) {
  const commits = [];
  for await (const commit of feed) if (commits.push(commit) === count) break;
  return commits;
}
const changed = (commits) => commits.map(({ changes }) => names(changes).join());

test("the writer and a reader get each commit after the call, once and in order, whoever wrote it", async () => {
  const { parent: fs, config } = await workspace({ old: "" });
  const other = await reader(config);
  await write(fs, { unseen: "" });
  await sleep(5);
  const [own, others] = [take(fs.watch(), 2), other.watch()];
  await write(fs, { a: "" }, "1");
  await write(fs, { a: "2", b: "" });
  const [second, first] = await fs.history();
  expect(await own).toEqual([
    { ...first, changes: [{ path: "/workspace/a", type: "file", kind: "added" }] },
    { ...second, changes: await fs.diff(first.revision) },
  ]);
  const all = take(others, 3);
  await fs.close();
  await write(await mount(config), { c: "" });
  expect(changed(await all)).toEqual(["a", "a,b", "c"]);
});

test("it resumes after a revision, also one before a large commit, and within a scope", async () => {
  const { parent: fs, config } = await workspace({ "src/old": "" });
  const after = fs.revision;
  for (let n = 0; n < 70; n++) await write(fs, { [`${n % 2 ? "src" : "out"}/${n}`]: "", "src/x.log": `${n}` });
  await write(fs, Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`out/many-${n}`, ""])));
  await fs.close();
  const feed = (await reader(config)).watch({ after, path: "/workspace/src", exclude: ["*.log"] });
  expect(changed(await take(feed, 35))).toEqual(Array.from({ length: 35 }, (_, n) => `src/${2 * n + 1}`));
});

test("it never skips what has been collected", async () => {
  const { parent: fs } = await workspace({ a: "" });
  const feed = fs.watch();
  await write(fs, { b: "" });
  await fs.gc({ keepMs: 0 });
  await expect(take(feed, 1)).rejects.toMatchObject(failure("ESTALE", "collected"));
  expect(() => fs.watch({ since: 1 })).toThrow(expect.objectContaining(failure("EINVAL", "no option")));
  const resumed = take(fs.watch({ after: fs.revision }), 1);
  await write(fs, { c: "" });
  expect(changed(await resumed)).toEqual(["c"]);
  await expect(take(fs.watch({ after: fs.revision + 50 }), 1)).rejects.toMatchObject(failure("EINVAL", "unknown"));
});

test("a wait ends with an abort, a return or a close, and costs the lease's holder no request", async () => {
  const { config, parent } = await workspace({ a: "" });
  await parent.close();
  const fs = await mount({ ...config, leaseMs: 600_000 });
  const { requests } = fs.stats();
  const aborted = take(fs.watch({ signal: AbortSignal.timeout(1200) }), 1);
  await expect(aborted).rejects.toMatchObject({ name: "TimeoutError" });
  expect(fs.stats().requests).toEqual(requests);
  const feed = fs.watch();
  const waiting = feed.next();
  await feed.return();
  expect(await waiting).toMatchObject({ done: true });
  const closed = expect(take(fs.watch(), 1)).rejects.toMatchObject(failure("EBADF"));
  await fs.close();
  await closed;
});

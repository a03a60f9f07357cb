import { expect, test } from "vitest";
import { Random } from "../simulation/random.ts";
import { contents, failure, folder, mount, reader } from "../workspace/helpers.ts";
import { names, workspace, write } from "./helpers.ts";

const requestsOf = (fs) => Object.values(fs.stats().requests).reduce((sum, count) => sum + count, 0);

function expectedDiff(before, after) {
  const facts = (line) =>
    line
      ?.split(" ")
      .filter((_, index) => index !== 3 && (index !== 2 || !line.startsWith("dir")))
      .join();
  return Object.keys({ ...before, ...after })
    .filter((path) => facts(before[path]) !== facts(after[path]))
    .sort();
}

test.each(Array.from({ length: Number(process.env.PAST_SEEDS ?? 6) }, (_, seed) => seed + 1))(
  "every two revisions differ as they did, and each comes back whole, in history %i",
  async (seed) => {
    const [random, config] = [new Random(seed), folder()];
    const path = () => Array.from({ length: random.between(1, 3) }, () => `/${random.pick(["a", "b", "c"])}`).join("");
    const calls = [
      (fs) => fs.mkdir(path(), { recursive: true }),
      ...[1, 2].map(() => (fs) => fs.writeFile(path(), random.pick(["", "one", random.id()]))),
      ...[1, 2].map(() => (fs) => fs.appendFile(path(), random.id())),
      ...[1, 2].map(() => (fs) => fs.link(path(), path())),
      (fs) => fs.rename(path(), path()),
      (fs) => fs.cp(path(), path(), { recursive: true }),
      (fs) => fs.rm(path(), { recursive: true }),
      (fs) => fs.symlink("/nowhere", path()),
      (fs) => fs.chmod(path(), random.pick([0o700, 0o755])),
      (fs) => fs.utimes(path(), new Date(0), new Date(random.between(1, 9))),
    ];
    let fs = await mount(config);
    const states = new Map([[0, await contents(fs)]]);
    for (let step = 0; step < 50; step++) {
      if (random.chance(0.15)) {
        const revision = random.pick([...states.keys()]);
        await fs.restore(revision);
        expect(await contents(fs), `restore ${revision}`).toEqual(states.get(revision));
      } else {
        await fs.batch(async (fs) => {
          for (let left = random.between(1, 12); left > 0; left--)
            await random
              .pick(calls)(fs)
              .catch(({ code }) => expect(code).toBeDefined());
        });
      }
      states.set(fs.revision, await contents(fs));
      if (random.chance(0.1)) fs = await fs.close().then(() => mount(config));
      const [from, to] = [random.pick([...states.keys()]), random.pick([...states.keys()])];
      const changed = new Set((await fs.diff(from, to)).map((change) => change.path));
      expect([...changed], `diff ${from} ${to}`).toEqual(expectedDiff(states.get(from), states.get(to)));
    }
    expect(await fs.check()).toEqual({ problems: [] });
  },
);

test("revisions that a large commit has pushed out of the undo log are read from checkpoints", async () => {
  const many = Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`many/${n}`, `${n}`]));
  const { parent: fs } = await workspace({ small: "1" });
  await write(fs, { small: "2" }, "small");
  await write(fs, many);
  const full = fs.revision;
  await write(fs, { many: null }, "large");
  const before = requestsOf(fs);
  expect(await fs.diff(full)).toHaveLength(5001);
  expect(requestsOf(fs)).toBeGreaterThan(before);
  for (const turn of ["large", "small"]) await fs.revert({ tags: { turn } });
  expect(await Promise.all(["many/4999", "small"].map((name) => fs.readFile(`/workspace/${name}`, "utf8")))).toEqual([
    "4999",
    "1",
  ]);
});

test("a file that was removed while its commit was in flight comes back", async () => {
  const { parent: fs } = await workspace({ other: "" });
  const written = fs.writeFile("/workspace/f", "brief");
  for (let turns = 0; turns < 50; turns++) await undefined;
  await Promise.all([written, fs.rm("/workspace/f")]);
  const [removal, writing] = await fs.history();
  expect(names(await fs.diff(writing.revision, removal.revision))).toEqual(["f"]);
  await fs.restore(writing.revision);
  expect(await fs.readFile("/workspace/f", "utf8")).toBe("brief");
});

test("undoing the last turn of 10,000 commits makes no request but its commit", async () => {
  const config = { ...folder(), leaseMs: 600_000 };
  const first = await mount(config);
  for (let n = 0; n < 10_000; n++) await write(first, { [`f${n % 50}`]: `${n}` }, `${Math.floor(n / 20)}`);
  await first.close();
  const fs = await mount(config);
  const before = requestsOf(fs);
  expect((await fs.revert({ tags: { turn: "499" } })).changes).toHaveLength(20);
  expect(requestsOf(fs) - before).toBe(1);
  expect(await (await reader(config)).readFile("/workspace/f49", "utf8")).toBe("9949");
});

test("a restore leaves what is excluded, with the folders that it needs", async () => {
  const { parent: fs } = await workspace({ file: "", ".env": "old" });
  const before = fs.revision;
  await write(fs, { ".env": "new", "app/node_modules/x": "", "app/main": "", "link/x": "" });
  await fs.restore(before, { path: "/workspace/app/", exclude: ["node_modules/"] });
  await fs.restore(before, { exclude: [".env", "node_modules/"] });
  expect(names(await fs.diff(before))).toEqual([".env", "app", "app/node_modules", "app/node_modules/x"]);
  await write(fs, { file: null, "file/.env": "" });
  await expect(fs.restore(before, { exclude: [".env"] })).rejects.toMatchObject(failure("ENOTEMPTY", "excluded files"));
});

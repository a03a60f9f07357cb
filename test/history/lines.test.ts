import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { finishNow } from "../../src/pacer.ts";
import { mergeLines } from "../../src/workspace/history/lines/merge.ts";
import { Random } from "../simulation/random.ts";
import { folderOf } from "../support/tree.ts";
import { CLEAN, family, text, write } from "./helpers.ts";

function mergeFile(base, ours, theirs, flags = []) {
  const cwd = folderOf({ base, ours, theirs });
  const { stdout, status } = spawnSync("git", ["merge-file", "-p", ...flags, "ours", "base", "theirs"], {
    cwd,
    encoding: "utf8",
    maxBuffer: 2 ** 28,
  });
  return { text: stdout, conflicted: status !== 0 };
}

test.each([
  ["distinct lines", 1001, (n) => `line ${n}`, (n) => `changed ${n}`],
  ["distinct lines", 20_000, (n) => `line ${n}`, (n) => `changed ${n}`],
  ["a table of few values", 3000, (n) => `${(n * n + (n >> 3)) % 97}`, (n) => `${n % 89}`],
])("in %s, %i scattered changes and one other merge as in git merge-file", async (_, count, line, changed) => {
  const file = (make) => Array.from({ length: count * 10 }, (_, n) => `${make(n)}\n`).join("");
  const [base, ours] = [file(line), file((n) => (n % 10 === 0 ? changed(n) : line(n)))];
  const theirs = file((n) => (n === 5005 ? "theirs" : line(n)));
  const { parent, fork } = await family({ f: base });
  await Promise.all([write(parent, { f: ours }), write(fork, { f: theirs })]);
  expect(await parent.merge(fork)).toMatchObject(CLEAN);
  expect({ text: await text(parent, "f"), conflicted: false }).toEqual(mergeFile(base, ours, theirs));
});

test("random edits of repetitive code give git's result, markers included", () => {
  for (let seed = 1; seed <= Number(process.env.LINE_SEEDS ?? 100); seed++) {
    const random = new Random(seed);
    const some = (count) =>
      Array.from(
        { length: count },
        () =>
          `${random.pick(["", "}", "return;", `call(${random.between(0, 30)});`, `call(${random.between(0, 30)});`])}\n`,
      );
    const base = some(random.between(0, 40));
    const edited = () => {
      const copy = [...base];
      for (let left = random.between(1, 4); left > 0; left--)
        copy.splice(random.between(0, copy.length), random.between(0, 2), ...some(random.between(0, 3)));
      return random.chance(0.1) ? copy.join("").slice(0, -1) : copy.join("");
    };
    const texts = [base.join(""), edited(), edited()];
    const ours = (choice) =>
      finishNow(
        mergeLines(
          texts.map((one) => Buffer.from(one)),
          choice,
        ),
      );
    expect({ text: String(ours("markers").bytes), conflicted: ours("markers").conflicted }, `seed ${seed}`).toEqual(
      mergeFile(...texts),
    );
    expect(String(ours("theirs").bytes), `seed ${seed}`).toBe(mergeFile(...texts, ["--theirs"]).text);
  }
});

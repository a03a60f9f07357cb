import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { checkout } from "../support/packed.ts";
import { BUN_ONLY, filesOf, isAmong, LONGEST, NODE_ONLY, QUICK_ON_BUN, SLOW, VM } from "../support/runs.ts";

/** Whatever is named like a test, also where no run would look for it. */
const files = globSync("{bench,flue,scripts,src,test}/**/*.{test,spec}.*", { cwd: checkout }).sort();

/** The runs that .ci/run starts, itself or through `npm test`. */
function runsOfCi(): { runtime: string; mode: string }[] {
  const script = readFileSync(join(checkout, ".ci/run"), "utf8").replace(/^npm test$/m, manifest.scripts.test);
  return [...script.matchAll(/npm run test:(node|bun) -- --mode (\w+)/g)].map(([, runtime, mode]) => ({
    runtime,
    mode,
  }));
}

test.for(["node", "bun"])("CI runs each test file exactly once on %s", (runtime) => {
  const run = runsOfCi()
    .filter((each) => each.runtime === runtime)
    .flatMap(({ mode }) => {
      const { include, exclude } = filesOf(runtime, mode);
      return files.filter((file) => isAmong(file, include) && !isAmong(file, exclude));
    });
  expect(files).toContain("test/package/runs.test.ts");
  expect(run.sort()).toEqual(
    files.filter((file) => !isAmong(file, [...VM, ...(runtime === "node" ? BUN_ONLY : NODE_ONLY)])),
  );
});

test("only `npm run test:vm` takes the files of test/vm, whatever their names", () => {
  const takes = (runtime, mode) => {
    const { include, exclude } = filesOf(runtime, mode);
    return ["test/vm/a.test.ts", "test/vm/a.full.test.ts"].some(
      (file) => isAmong(file, include) && !isAmong(file, exclude),
    );
  };
  const modes = ["quick", "rest", "test", "vm"];
  expect(modes.filter((mode) => takes("node", mode) || takes("bun", mode))).toEqual(["vm"]);
  expect(manifest.scripts["test:vm"]).toMatch(/^scripts\/confine.sh .* --mode vm$/);
});

test("no file is left to the other runtime by both", () => {
  expect(files.filter((file) => isAmong(file, NODE_ONLY) && isAmong(file, BUN_ONLY))).toEqual([]);
});

test("the lists name no file that is gone", () => {
  const names = [...SLOW, ...QUICK_ON_BUN, ...NODE_ONLY, ...BUN_ONLY, ...LONGEST].flatMap((pattern) => {
    const [braces, choices] = /\{(.*)\}/.exec(pattern) ?? [];
    return braces ? choices.split(",").map((choice) => pattern.replace(braces, choice)) : pattern;
  });
  expect(names.filter((name) => !files.some((file) => isAmong(file, [name])))).toEqual([]);
});

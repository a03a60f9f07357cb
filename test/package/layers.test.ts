import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { checkout, userEnv } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";

/** From the top. */
const LAYERS = [
  "flue",
  ..."exec search workspace transfer log namespace blocks store".split(" ").map((l) => `src/${l}`),
  "src",
];

/** The files in which the project's Biome configuration finds `rule` broken, given what each imports. */
function offenders(rule: string, imports: Record<string, string>): string[] {
  const root = tempDir();
  for (const name of ["biome.json", ".gitignore"]) cpSync(join(checkout, name), join(root, name));
  for (const [file, target] of Object.entries(imports)) {
    const specifier = relative(dirname(file), target).replace(/^(?!\.)/, "./");
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), `import type { A } from "${specifier}";\nexport type B = A;\n`);
  }
  const biome = join(checkout, "node_modules/.bin/biome");
  const { stdout } = spawnSync(biome, ["lint", "--reporter=github", "--max-diagnostics=none"], {
    cwd: root,
    env: userEnv(),
    encoding: "utf8",
  });
  const found = stdout.matchAll(new RegExp(`^::error title=lint/\\w+/${rule},file=([^,]+)`, "gm"));
  return [...new Set(Array.from(found, ([, file]) => file.replace(`${root}/`, "")))].sort();
}

test("the linter refuses every import that points up, of a type too, and none that points down", () => {
  const pairs = LAYERS.flatMap((from, a) =>
    LAYERS.map((to, b) => ({ file: `${from}/to-${b}.ts`, target: `${to}/x.ts`, up: b < a })),
  );
  const imports = Object.fromEntries(pairs.map(({ file, target }) => [file, target]));
  const upward = pairs.filter(({ up }) => up).map(({ file }) => file);
  expect(offenders("noRestrictedImports", imports)).toEqual(upward.sort());
});

test("and a circle of types within a layer", () => {
  const imports = { "src/log/a.ts": "src/log/b.ts", "src/log/b.ts": "src/log/a.ts", "src/log/c.ts": "src/log/a.ts" };
  expect(offenders("noImportCycles", imports)).toEqual(["src/log/a.ts", "src/log/b.ts"]);
});

import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { checkout, userEnv } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";

const ADAPTERS = ["flue", "src/adapters", "src/http", "src/cli"];
const PROVIDERS = ["src/simulated", "src/machines"];
const STORAGE = ["log", "namespace", "blocks", "store"].map((name) => `src/storage/${name}`);
/** From the top. */
const ROWS = [
  ADAPTERS,
  ["src/shell"],
  PROVIDERS,
  ["src/supervisor"],
  ...["src/provider", "src/search", "src/vfs", "src/workspace", ...STORAGE, "src/host", "src"].map((layer) => [layer]),
];
const LAYERS = ROWS.flat();
const rowOf = (layer: string) => ROWS.findIndex((row) => row.includes(layer));

function mayImport(from: string, to: string): boolean {
  if (from === to) return true;
  if (from === "src/supervisor") return to === "src/host" || to === "src";
  if (rowOf(from) === rowOf(to)) return to === "src/adapters" || (from === "src/cli" && to === "src/http");
  if (ADAPTERS.includes(from) && PROVIDERS.includes(to)) return false;
  if (rowOf(from) < rowOf("src/workspace") && STORAGE.includes(to)) return false;
  return rowOf(from) < rowOf(to);
}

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

test("the linter refuses every import that the layout forbids, of a type too, and no other", () => {
  const pairs = LAYERS.flatMap((from) =>
    LAYERS.map((to, n) => ({ file: `${from}/to-${n}.ts`, target: `${to}/index.ts`, allowed: mayImport(from, to) })),
  );
  const imports = Object.fromEntries(pairs.map(({ file, target }) => [file, target]));
  const forbidden = pairs.filter(({ allowed }) => !allowed).map(({ file }) => file);
  expect(offenders("noRestrictedImports", imports)).toEqual(forbidden.sort());
});

test("and any module of the workspace but its index, from above", () => {
  const above = LAYERS.slice(0, LAYERS.indexOf("src/workspace"));
  const imports = Object.fromEntries(
    above.flatMap((from) => [
      [`${from}/a.ts`, "src/workspace/internal.ts"],
      [`${from}/deep/b.ts`, "src/workspace/mount/backend.ts"],
    ]),
  );
  expect(offenders("noRestrictedImports", imports)).toEqual(Object.keys(imports).sort());
});

test("and one sandbox provider from another", () => {
  const imports = {
    "src/machines/providers/local.ts": "src/machines/providers/bubblewrap.ts",
    "src/machines/providers/bubblewrap.ts": "src/machines/providers/container/engine.ts",
    "src/machines/providers/container/plan.ts": "src/machines/providers/local.ts",
    "src/machines/providers/container.ts": "src/machines/providers/container/plan.ts",
  };
  expect(offenders("noRestrictedImports", imports)).toEqual(Object.keys(imports).slice(0, 3).sort());
});

test("and a circle of types within a layer", () => {
  const imports = { "src/vfs/a.ts": "src/vfs/b.ts", "src/vfs/b.ts": "src/vfs/a.ts", "src/vfs/c.ts": "src/vfs/a.ts" };
  expect(offenders("noImportCycles", imports)).toEqual(["src/vfs/a.ts", "src/vfs/b.ts"]);
});

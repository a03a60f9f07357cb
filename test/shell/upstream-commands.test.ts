import { readdirSync } from "node:fs";
import { Bash } from "just-bash";
import { expect, test } from "vitest";
import { ADDED, MENDED } from "../../src/simulated/commands/index.ts";
import { FILES, topics, verdict } from "./gnu/cases.ts";

// Each case is one that just-bash alone gets wrong, and that gnu.test.ts shows our shell to get right. When one fails,
// upstream has changed: take its workaround out, and see what the other cases say.

const cases = Object.fromEntries(topics()).workarounds;
const files = Object.fromEntries(Object.entries(FILES).map(([name, content]) => [`/workspace/${name}`, content]));
const run = (script, options = {}) => new Bash({ files, cwd: "/workspace", ...options }).exec(script);

test.each(cases.map((one) => [one.workaround, one.run, one]))("%s is still needed: %s", async (_name, script, one) => {
  expect(verdict(one, await run(script))).not.toBe("matches");
});

test("each mended command and each step that we replace has such a case", () => {
  const parts =
    /^(?:index|options|for-each|listing|errors|guard|foreign|parser|script-run|shell|pieces|segments|run-tool|special-variables)\.ts$/;
  const steps = ["steps", "words", "builtins", "streams"].flatMap((folder) =>
    readdirSync(new URL(`../../src/simulated/${folder}`, import.meta.url))
      .filter((file) => !parts.test(file))
      .map((file) => `${folder}/${file.replace(".ts", "")}`),
  );
  const pinned = cases.map(({ workaround }) => workaround);
  expect([...MENDED.map(({ name }) => name), ...steps].filter((name) => !pinned.includes(name))).toEqual([]);
});

test.each(ADDED.map(({ name }) => name))("it still lacks %s", async (name) => {
  expect((await run(name)).stderr).toContain("command not found");
});

test("its Python empties a file over 8 MiB that is opened to append to", async () => {
  const options = { python: true, files: { "/workspace/big": "x".repeat(9 << 20) } };
  expect((await run(`python3 -c "open('big', 'a').write('y')"; wc -c < big`, options)).stdout).toMatch(/^[01]\n$/);
});

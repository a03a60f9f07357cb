import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PROVIDERS } from "../adapters/providers.ts";
import { checkout } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";
import { reader } from "../workspace/helpers.ts";
import { runProgram } from "./examples.ts";

test.each(PROVIDERS)("on %s, the example merges the fork whose tests pass, and undoes a turn", async (provider) => {
  const directory = tempDir();
  const example = readFileSync(join(checkout, "examples/three-forks/main.ts"), "utf8");
  const program = `process.argv[2] = ${JSON.stringify(directory)};\n${example}`;
  expect((await runProgram(program, { env: { S3CFS_PROVIDER: provider } })).split("\n")).toEqual([
    "ada: tests fail",
    "bo: tests pass",
    "cy: tests fail",
    "merged bo: /workspace/TODO, /workspace/add.sh",
    "after the undo: README, add.sh, test.sh",
    "tests pass",
    "",
  ]);
  const merged = await (await reader({ directory, prefix: "project" })).readFile("/workspace/add.sh", "utf8");
  expect(merged).toBe("# Adds two whole numbers.\nset -e\n\necho $(($1 + $2))\n");
});

import { expect, test } from "vitest";
import { PROVIDERS } from "../adapters/providers.ts";
import { tempDir } from "../support/temp.ts";
import { reader } from "../workspace/helpers.ts";
import { examples } from "./examples.ts";
import { runProgram } from "./program.ts";

/** The released example needs no git. */
const CASES = examples("threeForks").flatMap((example) => {
  const hasGit = example.blocks[0].includes("git commit");
  return PROVIDERS.filter((provider) => !hasGit || provider !== "just-bash").map((provider) => ({
    ...example,
    provider,
    hasGit,
  }));
});

test.for(CASES)(
  "on $provider, it merges the best fork and undoes a turn ($manual)",
  async ({ blocks, provider, hasGit }) => {
    const directory = tempDir();
    const program = `process.argv[2] = ${JSON.stringify(directory)};\n${blocks[0]}`;
    expect((await runProgram(program, { env: { S3CFS_PROVIDER: provider } })).split("\n")).toEqual([
      "ada: tests fail",
      "bo: tests pass",
      "cy: tests fail",
      "merged bo: /workspace/TODO, /workspace/add.sh",
      ...(hasGit
        ? ["commits: Add, Begin, Explain, Merge, Take the fix", "after the undo: ?? test.sh"]
        : ["after the undo: README, add.sh, test.sh"]),
      "tests pass",
      "",
    ]);
    const merged = await (await reader({ directory, prefix: "project" })).readFile("/workspace/add.sh", "utf8");
    expect(merged).toBe("# Adds two whole numbers.\nset -e\n\necho $(($1 + $2))\n");
  },
);

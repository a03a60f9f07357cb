import { expect, test } from "vitest";
import { ok, workbench } from "./workbench.ts";

test.each([
  ["seq 500000 | tail -1", "500000\n"],
  ["yes '' | head -1000000 | awk 'END { print NR }'", "1000000\n"],
  ["yes '' | head -2000000 > big; echo needle >> big; rg -nF needle big", "2000001:needle\n"],
  ["n=120000; yes | head -1; yes | head -n $n | wc -l", "y\n120000\n"],
  ["yes é | head -2", "é\né\n"],
])("ordinary work passes: %s", { timeout: 180_000 }, async (command, stdout) => {
  const { shell } = await workbench().shell();
  expect(await shell.exec(command)).toEqual(ok(stdout));
});

test.each([
  ["seq 2000", { maxLoopIterations: 1000 }],
  ["seq 2000 | awk 'END { print NR }'", { maxAwkIterations: 1000 }],
  ["awk 'BEGIN { for (i = 0; i < 900; i++) for (j = 0; j < 900; j++) n++; print n }'", { maxAwkIterations: 1000 }],
  ["cat big", { maxStringLength: 1000 }],
  ["rg . big", { maxOutputSize: 1000 }],
  ["rg . big", { maxStringLength: 1000 }],
  ["while true; do :; done", { maxCommandCount: 1000 }],
])("past the user's own limit there is an error, not a shorter answer: %s", async (command, executionLimits) => {
  const { fs, shell } = await workbench().shell({ bashOptions: { executionLimits } });
  await shell.exec("true");
  await fs.writeFile("/workspace/big", "line\n".repeat(2000));
  const { stdout, stderr, exitCode } = await shell.exec(command);
  expect(stdout).toBe("");
  expect(stderr).toMatch(/limit|maximum|too many|larger than/);
  expect(exitCode).toBeGreaterThan(1);
});

test("awk loops that stay within the limit pass", async () => {
  const { shell } = await workbench().shell({ bashOptions: { executionLimits: { maxAwkIterations: 1000 } } });
  expect(await shell.exec("seq 900 | awk '{ for (i = 0; i < 2; i++) n++ } END { print n }'")).toEqual(ok("1800\n"));
});

test("a runaway loop with no timeout ends", { timeout: 300_000 }, async () => {
  const { shell } = await workbench().shell();
  const result = await shell.exec("while :; do :; done");
  expect(result).toMatchObject({ exitCode: 126, stderr: expect.stringContaining("too many commands") });
});

test("the hardened profile is not raised", async () => {
  const { shell } = await workbench().shell({ bashOptions: { executionLimitProfile: "hardened" } });
  expect((await shell.exec("seq 20000", { timeoutMs: 600_000 })).exitCode).toBe(126);
});

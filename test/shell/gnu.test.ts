import { expect, onTestFinished, test, vi } from "vitest";
import { Pacer } from "../../src/pacer.ts";
import { everyday, FILES, runCase, topics, verdict } from "./gnu/cases.ts";
import { workbench } from "./workbench.ts";

// The answers are those of GNU's tools: gnu/record.ts takes them down, and gnu/report.ts shows what differs.

/** The cases that do not match, each with how it differs. */
async function differences(cases, files, options = {}) {
  const { fs, shell } = await workbench().shell(options);
  const found = {};
  for (const one of cases) {
    const outcome = verdict(one, await runCase(fs, shell, files, one.run));
    if (outcome !== "matches") found[one.name ?? one.run] = outcome;
  }
  return found;
}

test("no everyday command is wrong in silence", async () => {
  const cases = everyday.cases.filter(({ native }) => !native);
  expect(cases).toHaveLength(168);
  expect(await differences(cases, everyday.files)).toEqual({});
}, 600_000);

test.each(topics())(
  "%s: only the cases marked as known differ from GNU's tools",
  async (_topic, cases) => {
    const known = cases.filter((one) => one.known).map((one) => [one.run, one.known]);
    expect(await differences(cases, FILES)).toEqual(Object.fromEntries(known));
  },
  600_000,
);

test.for([true, false])("no tool reads its own output, whether a pause is due: %s", async (isDue) => {
  const clock = vi.spyOn(Pacer.prototype, "isDue", "get").mockReturnValue(isDue);
  onTestFinished(() => clock.mockRestore());
  const { "own-output": cases } = Object.fromEntries(topics());
  expect(await differences(cases, FILES, { isolation: false })).toEqual({});
});

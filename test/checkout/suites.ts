import { describe } from "vitest";
import { absence } from "./rules/absence.ts";
import { bothWays } from "./rules/both-ways.ts";
import { aCopy } from "./rules/copy.ts";
import { corners } from "./rules/corners.ts";
import { neverFollows } from "./rules/links.ts";
import { noChangeMissed } from "./rules/no-change-missed.ts";
import { oneCommit } from "./rules/one-commit.ts";
import { readOnlyMounts } from "./rules/read-only.ts";
import { wholeOrRefused } from "./rules/refusals.ts";
import { teardown } from "./rules/teardown.ts";
import { threeWays } from "./rules/three-ways.ts";

const SUITES = {
  "both ways": bothWays,
  "the checkout is a copy": aCopy,
  "a command is one commit": oneCommit,
  "no change is missed": noChangeMissed,
  "absence deletes only where it was seen": absence,
  "the workspace wins": threeWays,
  "a scan is applied whole or refused": wholeOrRefused,
  "the host follows no link": neverFollows,
  teardown,
  "where rules meet": corners,
  "read-only mounts": readOnlyMounts,
};

/** Those of the quick run. */
export const BASICS = ["the checkout is a copy", "a command is one commit"];

export function checkoutSuites(type: string, wanted = (_name: string) => true): void {
  for (const [name, suite] of Object.entries(SUITES)) if (wanted(name)) describe(name, () => suite(type));
}

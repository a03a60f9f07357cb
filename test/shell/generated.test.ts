import { expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { describeFinding, sweep } from "./generated/compare.ts";

// generated/main.ts runs other seeds, and more of them.
test.skipIf(!hasBubblewrap)(
  "no generated script differs from real bash in silence",
  async () => {
    const { totals, findings } = await sweep({ from: 0, seeds: 300, maxShrunk: 5 });
    expect(findings.filter(({ verdict }) => verdict === "silent").map(describeFinding)).toEqual([]);
    expect(totals.silent).toBe(0);
    expect(totals.match).toBeGreaterThanOrEqual(291);
  },
  600_000,
);

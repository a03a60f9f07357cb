import { expect, test } from "vitest";
import { simulate } from "./simulate.ts";

const SEEDS_PER_TEST = 20;

export function testSeeds(from: number, count: number): void {
  test.for(Array.from({ length: count / SEEDS_PER_TEST }, (_, index) => from + index * SEEDS_PER_TEST))(
    `${SEEDS_PER_TEST} seeds from %i lose nothing`,
    async (first) => {
      let acknowledged = 0;
      for (let seed = first; seed < first + SEEDS_PER_TEST; seed++) {
        const { failure, writes } = await simulate(seed);
        expect(failure).toBeUndefined();
        acknowledged += writes.filter(({ outcome }) => outcome === "acknowledged").length;
      }
      expect(acknowledged).toBeGreaterThan(SEEDS_PER_TEST);
    },
  );
}

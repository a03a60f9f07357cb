import { expect, test } from "vitest";
import { addTo, type Tally } from "./events.ts";
import { simulate } from "./simulate.ts";

const SEEDS_PER_TEST = 20;

/** Gives the tally to which its tests add. */
export function testSeeds(from: number, count: number): Tally {
  const tally: Tally = {};
  test.for(Array.from({ length: count / SEEDS_PER_TEST }, (_, index) => from + index * SEEDS_PER_TEST))(
    `${SEEDS_PER_TEST} seeds from %i lose nothing`,
    async (first) => {
      let acknowledged = 0;
      for (let seed = first; seed < first + SEEDS_PER_TEST; seed++) {
        const { failure, writes, world } = await simulate(seed);
        expect(failure).toBeUndefined();
        addTo(tally, world.ledger.tally);
        acknowledged += writes.filter(({ outcome }) => outcome === "acknowledged").length;
      }
      expect(acknowledged).toBeGreaterThan(SEEDS_PER_TEST);
    },
  );
  return tally;
}

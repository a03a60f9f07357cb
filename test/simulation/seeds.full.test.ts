import { expect, test } from "vitest";
import { addTo, EVENTS } from "./events.ts";
import { testSeeds } from "./seeds.ts";
import { simulate } from "./simulate.ts";

const tally = testSeeds(41, 160);

test("the runs bring about every event that they are meant to", async () => {
  const missing = () => EVENTS.filter((event) => !tally[event]);
  // Any change to the requests reshuffles the runs, and may leave a rare event to later seeds.
  for (let seed = 201; seed <= 500 && missing().length > 0; seed++) {
    const { failure, world } = await simulate(seed);
    expect(failure).toBeUndefined();
    addTo(tally, world.ledger.tally);
  }
  expect(missing()).toEqual([]);
});

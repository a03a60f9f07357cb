import { parseArgs } from "node:util";
import { addTo, type Tally } from "./events.ts";
import { simulate } from "./simulate.ts";

const { values } = parseArgs({
  options: {
    seed: { type: "string" },
    from: { type: "string", default: "1" },
    seeds: { type: "string", default: "1000" },
  },
});
const first = Number(values.seed ?? values.from);
const count = values.seed === undefined ? Number(values.seeds) : 1;
if (!Number.isSafeInteger(first) || !Number.isSafeInteger(count) || count < 1) {
  console.error("usage: npm run simulate -- [--seeds COUNT] [--from FIRST] | --seed SEED");
  process.exit(2);
}

const totals = { failed: 0, acknowledged: 0, requests: 0, crashes: 0, pauses: 0 };
const tally: Tally = {};
for (let seed = first; seed < first + count; seed++) {
  const { world, writes, failure } = await simulate(seed);
  const lines = (pattern: RegExp) => world.trace.filter((line) => pattern.test(line)).length;
  if (values.seed !== undefined) console.log(world.trace.join("\n"));
  if (failure) console.log(failure);
  addTo(tally, world.ledger.tally);
  totals.failed += failure ? 1 : 0;
  totals.acknowledged += writes.filter(({ outcome }) => outcome === "acknowledged").length;
  totals.requests += lines(/ lands( \d+)?$/);
  totals.crashes += lines(/ crashes$/);
  totals.pauses += lines(/ pauses$/);
}
console.log(`seeds ${first} to ${first + count - 1}:`, { ...totals, ...tally });
process.exitCode = totals.failed > 0 ? 1 : 0;

// node test/shell/generated/main.ts [--from N] [--seeds M] [--only RULE] [--shrink COUNT] [--print]
// Runs generated scripts in real bash and in the simulated shell, and shows each difference as a small script.
// It exits with 1 if one is silent. `--only` takes a rule of grammar/, and `--print` only shows the scripts.
import { parseArgs } from "node:util";
import { describeFinding, type Finding, sweep } from "./compare.ts";
import { generate, textOf } from "./scripts.ts";

const { values } = parseArgs({
  options: {
    from: { type: "string", default: "0" },
    seeds: { type: "string", default: "300" },
    only: { type: "string" },
    shrink: { type: "string", default: "60" },
    print: { type: "boolean" },
  },
});
const [from, seeds, maxShrunk] = [values.from, values.seeds, values.shrink].map(Number);
if (![from, seeds, maxShrunk].every(Number.isSafeInteger))
  throw new Error("--from, --seeds and --shrink take integers");

if (values.print) {
  for (let seed = from; seed < from + seeds; seed++) console.log(`# ${seed}\n${textOf(generate(seed, values.only))}`);
} else {
  const onFinding = (finding: Finding): void => console.log(describeFinding(finding));
  const { totals, findings } = await sweep({ from, seeds, only: values.only, maxShrunk, onFinding });
  for (const { script, seeds } of findings.sort((a, b) => b.seeds.length - a.seeds.length))
    console.log(`${seeds.length} like seed ${seeds[0]}: ${JSON.stringify(script).slice(0, 100)}`);
  console.log(JSON.stringify(totals));
  process.exitCode = totals.silent > 0 ? 1 : 0;
}

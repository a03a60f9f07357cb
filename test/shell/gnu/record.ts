// node test/shell/gnu/record.ts [TOPIC]...
// Fills in what real bash and GNU's tools answer to each case that has no answer yet.
import { writeFileSync } from "node:fs";
import { FILES, FOLDER, topics } from "./cases.ts";
import { runInRealBash } from "./real-bash.ts";

const wanted = process.argv.slice(2);
for (const [topic, cases] of topics().filter(([name]) => wanted.length === 0 || wanted.includes(name))) {
  const open = cases.filter((one) => !("stdout" in one));
  const scripts = open.map(({ run }) => run);
  for (const [index, { stdout, stderr, exitCode }] of (await runInRealBash(scripts, FILES)).entries())
    Object.assign(open[index], { stdout: stdout.toString(), exitCode }, stderr ? { stderr: true } : {});
  writeFileSync(new URL(`${topic}.json`, FOLDER), `[\n${cases.map((one) => JSON.stringify(one)).join(",\n")}\n]\n`);
}

// node test/shell/gnu/report.ts [TOPIC]...
// Runs the cases in the simulated shell, shows those that differ from GNU's answers, and counts them.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { S3CachedFsManager } from "../../../src/index.ts";
import { AcceleratedJustBashShell } from "../../../src/shell/just-bash.ts";
import { everyday, FILES, runCase, topics, verdict } from "./cases.ts";

const root = mkdtempSync(join(tmpdir(), "s3cfs-report-"));
const manager = new S3CachedFsManager({ cacheRoot: join(root, "cache") });
const fs = await manager.mount({ directory: join(root, "store") });
const shell = new AcceleratedJustBashShell({ filesystem: fs });
const wanted = process.argv.slice(2);
const brief = (text) => JSON.stringify(text.slice(0, 400));

for (const [topic, cases] of [["everyday", everyday.cases.filter(({ native }) => !native)], ...topics()]) {
  if (wanted.length > 0 && !wanted.includes(topic)) continue;
  const counts = { matches: 0, loud: 0, silent: 0 };
  for (const one of cases) {
    const result = await runCase(fs, shell, topic === "everyday" ? everyday.files : FILES, one.run);
    const outcome = verdict(one, result);
    counts[outcome]++;
    if (outcome === (one.known ?? "matches")) continue;
    console.log(`${outcome}: ${one.run}\n  GNU  ${one.exitCode ?? ""} ${brief(one.stdout)}`);
    console.log(`  here ${result.exitCode} ${brief(result.stdout)} ${result.stderr.slice(0, 200).trim()}`);
  }
  console.log(topic, counts);
}
await manager.close();
rmSync(root, { recursive: true, force: true });

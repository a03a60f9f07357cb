import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem, type } from "node:os";
import { Argument, Command, Option } from "commander";
import { freshBucket } from "../test/support/minio.ts";
import { findMinio, MINIO_NOTICE, startMinio } from "../test/support/minio-server.ts";
import { drawChart } from "./chart.ts";
import { runScript } from "./process.ts";
import { startCountingProxy } from "./proxy.ts";
import { formatSummary } from "./report.ts";
import { joined, type Results, type Row } from "./results.ts";
import { SCENARIOS } from "./scenarios/index.ts";
import { SETTINGS_VARIABLE, type Settings } from "./settings.ts";
import { TREE_NAMES, type TreeName } from "./trees.ts";

const LATENCY_MS = 20;
const RUNTIMES = { node: "Node", bun: "Bun" };
type Runtime = keyof typeof RUNTIMES;

const USUAL_TREES = TREE_NAMES.slice(0, -1);

const program = new Command("npm run bench --")
  .description(
    `Times the workspace and its rivals on MinIO, behind a proxy that adds ${LATENCY_MS} ms to each request.`,
  )
  .addArgument(new Argument("[scenario...]", "default: all").choices(Object.keys(SCENARIOS)))
  .addOption(new Option("--runtime <name...>").choices(Object.keys(RUNTIMES)).default(Object.keys(RUNTIMES)))
  .addOption(new Option("--trees <name...>", "rxjs, or a number of files").choices(USUAL_TREES).default(USUAL_TREES))
  .option("--million", "add a tree of 1,000,000 files to scale, latency and formats")
  .option("--only <regexp>", "of the commands in read, write, search and text, time only those whose row matches", "")
  .option("--json <file>", "write the results", "bench/results.json")
  .option("--chart <file>", "draw the results as SVG")
  .option("--from <file...>", "instead of running, join these results; a later row replaces one of the same name")
  .parse();
const options = program.opts<{
  runtime: Runtime[];
  trees: TreeName[];
  million?: true;
  only: string;
  json: string;
  chart?: string;
  from?: string[];
}>();

/** Each runtime gets a new server, so that neither works on a disk that the other has filled. */
async function runOn(runtime: Runtime): Promise<Results["runtimes"][number]> {
  const name = `${RUNTIMES[runtime]} ${execFileSync(runtime, ["--version"], { encoding: "utf8" }).replace("v", "").trim()}`;
  const minio = await startMinio(findMinio() ?? program.error(MINIO_NOTICE));
  const proxy = await startCountingProxy(minio.endpoint, LATENCY_MS);
  const direct = await freshBucket(minio.endpoint);
  const settings: Settings = {
    bucket: { ...direct, endpoint: proxy.endpoint },
    direct,
    trafficUrl: proxy.trafficUrl,
    trees: options.million ? [...options.trees, "1000000"] : options.trees,
    only: options.only,
  };
  const env = { ...process.env, AWS_EC2_METADATA_DISABLED: "true", [SETTINGS_VARIABLE]: JSON.stringify(settings) };
  const rows: Row[] = [];
  for (const scenario of program.args.length > 0 ? program.args : Object.keys(SCENARIOS)) {
    console.error(`\n== ${scenario} on ${name}`);
    try {
      rows.push(...(await runScript<Row[]>(runtime, "run-scenario.ts", [scenario], env)));
    } catch (error) {
      console.error(String(error));
      process.exitCode = 1;
    }
  }
  await proxy.close();
  await minio.stop();
  return { name, rows };
}

async function run(): Promise<Results> {
  const machine = `${type()}, ${availableParallelism()} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  const results: Results = { machine, latencyMs: LATENCY_MS, runtimes: [] };
  for (const runtime of options.runtime) results.runtimes.push(await runOn(runtime));
  return results;
}

const results = options.from ? joined(options.from.map((file) => JSON.parse(readFileSync(file, "utf8")))) : await run();
const rounded = (_: string, value: unknown) => (typeof value === "number" ? Math.round(value * 1000) / 1000 : value);
writeFileSync(options.json, `${JSON.stringify(results, rounded, 2)}\n`);
console.log(`\n${results.machine}\n\n${formatSummary(results)}`);
if (options.chart) writeFileSync(options.chart, drawChart(results));

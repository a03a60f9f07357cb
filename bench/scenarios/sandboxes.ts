import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { acceleratedFsSandbox } from "../../flue/index.ts";
import type { Provider } from "../../src/shell/index.ts";
import { provideBubblewrap } from "../../test/support/bubblewrap.ts";
import { canRunPodman, installPodman } from "../../test/support/podman.ts";
import { tempDir } from "../../test/support/temp.ts";
import { percentile, race, summarize, takeTraffic, wanted } from "../measure.ts";
import { residentMegabytes } from "../process.ts";
import { family } from "../process-family.ts";
import { type Figure, medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";

const REST_MS = 5000;

interface Fleet {
  work: string;
  tenants: number;
  provider: Provider;
  /** Answers each request to port 3000 with the file `index.html`. Without it, a sandbox is left empty. */
  server?: string;
  /** An engine's helpers leave their parent, and are known by naming this folder. */
  engineFolder?: string;
}

const PERL_SERVER = `perl -MIO::Socket::INET -e '
  $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 9); exit if fork;
  while ($c = $s->accept) { 1 while <$c> =~ /\\S/; print $c "HTTP/1.0 200 OK\\r\\n\\r\\n", qx(cat index.html); close $c }'`;

/** Tenants come one after another, each to a new workspace, and every sandbox stays up. */
async function fleet({ work, tenants, provider, server, engineFolder }: Fleet): Promise<Row> {
  const run = randomUUID();
  const managerConfig = { cacheRoot: tempDir(), checkoutRoot: tempDir() };
  const factory = (provider: Provider) =>
    acceleratedFsSandbox({
      mount: ({ key }) => ({ ...settings().bucket, prefix: `${run}/${key}` }),
      managerConfig,
      provider,
    });
  const [sandboxes, simulated] = [factory(provider), factory("just-bash")];
  const exec = async (id: string, script: string, on = sandboxes): Promise<string> => {
    const { stdout, stderr, exitCode } = await (await on.createSandbox({ id })).exec(script);
    if (exitCode !== 0) throw new Error(`${id} got ${exitCode}: ${stderr}`);
    return stdout;
  };
  const arrive = (id: string, on = sandboxes) => exec(id, `echo ${id} >index.html`, on);
  const serve = async (id: string): Promise<void> => {
    if (!server) return;
    await exec(id, `${server} >/dev/null 2>&1`);
    const answer = await (await fetch(await (await sandboxes.shell(id)).portUrl(3000))).text();
    if (answer !== `${id}\n`) throw new Error(`the port of ${id} answered ${answer}`);
  };
  const usage = () => ({
    server: residentMegabytes(),
    ...family([managerConfig.checkoutRoot, ...(engineFolder ? [engineFolder] : [])]),
  });

  try {
    // Loads what every tenant shares.
    await arrive("first");
    await serve("first");
    const before = usage();
    const ids = Array.from({ length: tenants }, (_, index) => `tenant-${index}`);
    const samples = [];
    for (const id of ids) {
      await takeTraffic();
      const start = performance.now();
      await arrive(id);
      samples.push({ ms: performance.now() - start, ...(await takeTraffic()) });
      await serve(id);
    }
    await sleep(REST_MS);
    const settled = usage();
    await sleep(REST_MS);
    const after = usage();
    await pLimit(10).map(ids, async (id) => {
      if ((await exec(id, "cat index.html")) !== `${id}\n`) throw new Error(`${id} read another's file`);
    });

    const timings = {
      "first command": summarize(samples),
      ...(await race(work, {
        "on just-bash": { run: (round) => arrive(`simulated-${round}`, simulated) },
        "next command": { run: (round) => exec(ids[round % tenants] as string, `echo ${round} >next`) },
      })),
    };
    const times = samples.map(({ ms }) => ms);
    const tenth = Math.ceil(tenants / 10);
    const each = (name: string, key: keyof typeof after, unit: string): Figure => ({
      name,
      value: (after[key] - before[key]) / tenants,
      unit,
    });
    const figures: Figure[] = [
      each("in the server, for each", "server", "MB"),
      { ...each("outside it, for each", "megabytes", "MB"), ...(!engineFolder && { atMost: 25 }) },
      each("for each", "processes", "processes"),
      { name: "to the first command's commit", value: percentile(times, 0.5), unit: "ms" },
      { name: "its p95", value: percentile(times, 0.95), unit: "ms" },
      { name: "that of just-bash", value: percentile(times, 0.5) / medianOf(timings, "on just-bash"), unit: "×" },
      {
        name: "for the last tenth, against the first",
        value: percentile(times.slice(-tenth), 0.5) / percentile(times.slice(0, tenth), 0.5),
        unit: "×",
      },
      { name: "of a core for all, at rest", value: ((after.cpuMs - settled.cpuMs) / REST_MS) * 100, unit: "%" },
    ];
    return { work, timings, figures };
  } finally {
    await Promise.all([sandboxes.close(), simulated.close()]);
  }
}

export async function* sandboxes(): AsyncIterable<Row> {
  if (!provideBubblewrap()) throw new Error("this scenario needs bubblewrap");
  const fleets: Fleet[] = [
    { work: "100 live bubblewrap sandboxes", tenants: 100, provider: "bubblewrap" },
    {
      work: "100 bubblewrap sandboxes with a server, a port, an allowlist and a limit on disk",
      tenants: 100,
      provider: { type: "bubblewrap", network: { allow: ["registry.test"] }, limits: { diskBytes: 2 ** 30 } },
      server: PERL_SERVER,
    },
  ];
  for (const each of fleets) if (wanted(each.work)) yield await fleet(each);
}

export async function* containers(): AsyncIterable<Row> {
  if (!canRunPodman) return console.error("This scenario is skipped: Podman with gVisor needs root.");
  const { provider, folder, makeImages } = installPodman();
  makeImages();
  yield await fleet({ work: "100 live containers under gVisor", tenants: 100, provider, engineFolder: folder });
}

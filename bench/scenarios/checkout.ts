import { execFile, execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { type S3CachedFs, S3CachedFsManager } from "../../src/index.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { provideBubblewrap } from "../../test/support/bubblewrap.ts";
import { tempDir } from "../../test/support/temp.ts";
import { type Effort, type Entrant, percentile, race, wanted } from "../measure.ts";
import { copyPackages, packProject } from "../package-tree.ts";
import { peakMegabytes, watchStalls } from "../process.ts";
import { type Figure, medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { trip } from "../workspaces.ts";

const GIT = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 -c safe.directory='*'";
const DEV_SERVER = "python3 -m http.server --bind 127.0.0.1 3000";
const QUICK: Effort = { rounds: 15, budgetMs: 6000 };
const SLOW: Effort = { rounds: 3, budgetMs: 20_000 };

/** On plain disk. */
async function bash(script: string, cwd: string): Promise<void> {
  await promisify(execFile)("bash", ["-c", script], { cwd });
}

/** A server on one machine. Each `mount` is as after a restart, with the cache and the checkout kept. */
class Server {
  fs!: S3CachedFs;
  readonly #folder = tempDir();
  readonly #prefix: string;
  readonly #expose: string[];
  #manager!: S3CachedFsManager;
  #shell!: WorkspaceShell;

  constructor(prefix: string, expose: string[] = []) {
    this.#prefix = prefix;
    this.#expose = expose;
  }

  async mount(): Promise<this> {
    const [cacheRoot, checkoutRoot] = [join(this.#folder, "cache"), join(this.#folder, "checkouts")];
    this.#manager = new S3CachedFsManager({ cacheRoot, checkoutRoot, checkoutBytes: Infinity });
    this.fs = await this.#manager.mount({ ...settings().bucket, prefix: this.#prefix, leaseMs: 600_000 });
    this.#shell = new WorkspaceShell({ filesystem: this.fs, provider: { type: "bubblewrap", expose: this.#expose } });
    return this;
  }

  async run(script: string): Promise<string> {
    const { exitCode, stdout, stderr } = await this.#shell.exec(script);
    if (exitCode !== 0) throw new Error(`${script} gave ${exitCode}: ${stderr}`);
    return stdout;
  }

  close(): Promise<void> {
    return this.#manager.close();
  }
}

/** Runs `script` in a new folder. Nothing is removed before the end, since ext4 is slow to reuse inodes that are just free. */
function onDisk(script: string, setUp = "true"): Entrant {
  let folder = "";
  return {
    async before() {
      folder = tempDir();
      await bash(`${setUp}; sync`, folder);
    },
    run: () => bash(script, folder),
  };
}

/** Notes the longest stall of the event loop during each run, of which the median counts. */
function watched(entrant: Entrant): Entrant & { stall(): Figure } {
  const stalls: number[] = [];
  return {
    ...entrant,
    async run(round) {
      const stop = watchStalls();
      await entrant.run(round);
      stalls.push(stop());
    },
    stall: () => ({ name: "longest stall", value: percentile(stalls, 0.5), unit: "ms", atMost: 50 }),
  };
}

type Target = (ms: (contender: string) => number) => [name: string, limitMs: number];

async function row(
  work: string,
  ours: Entrant,
  others: Record<string, Entrant>,
  target: Target,
  effort: Effort,
): Promise<Row> {
  const entrant = watched(ours);
  const timings = await race(work, { ours: entrant, ...others }, effort);
  const [name, limitMs] = target((contender) => medianOf(timings, contender));
  const value = medianOf(timings, "ours") / limitMs;
  return { work, timings, figures: [{ name: `of ${name}`, value, unit: "×", atMost: 1 }, entrant.stall()] };
}

function withRequests(result: Row, atMost: number): Row {
  const value = result.timings.ours?.requests ?? Number.NaN;
  return { ...result, figures: [...result.figures, { name: "requests", value, unit: "", atMost }] };
}

/** Real programs on real packages, against the same programs on plain disk. */
async function* onPackages(copies: number): AsyncIterable<Row> {
  if (!provideBubblewrap()) throw new Error("this scenario needs bubblewrap");
  const inputs = tempDir();
  const [tree, archive, project] = [join(inputs, "tree"), join(inputs, "tree.tar.zst"), join(inputs, "project")];
  const { files, bytes } = copyPackages(tree, copies);
  console.error(`${files} files, ${Math.round(bytes / 1e6)} MB`);
  const title = (work: string): string => `${work}, ${(copies * 20_000).toLocaleString("en")} files`;
  const isWanted = (...works: string[]): boolean => works.some((work) => wanted(title(work)));
  const [pack, unpack] = [`tar --zstd -C '${tree}' -cf`, `tar --zstd --no-same-owner -xf '${archive}'`];
  await bash(`${pack} '${archive}' .`, inputs);
  const tar = { "tar out": onDisk(unpack), "tar in": onDisk(`${pack} out.tar.zst .`) };

  function inNewWorkspace(work: (server: Server) => Promise<unknown>, expose: string[] = [], setUp = "true"): Entrant {
    let server: Server;
    return {
      async before() {
        server = await new Server(randomUUID(), [inputs, ...expose]).mount();
        await server.run(setUp);
        await bash("sync", "/");
      },
      run: () => work(server),
      after: () => server.close(),
    };
  }

  if (isWanted("unpacking the tree")) {
    const target: Target = (ms) => [
      "1.5 × (tar out and in + 3 trips)",
      1.5 * (ms("tar out") + ms("tar in") + 3 * ms("trip")),
    ];
    const ours = inNewWorkspace((server) => server.run(unpack));
    yield await row(title("unpacking the tree"), ours, { ...tar, trip: trip() }, target, SLOW);
  }
  if (isWanted("importFrom")) {
    const target: Target = (ms) => [
      "2 × (tar out and in + 3 trips)",
      2 * (ms("tar out") + ms("tar in") + 3 * ms("trip")),
    ];
    const ours = inNewWorkspace((server) => server.fs.importFrom({ directory: tree }));
    yield await row(title("importFrom"), ours, { ...tar, trip: trip() }, target, SLOW);
  }

  const prefix = randomUUID();
  const [idle, write, restart] = [
    "a command that changes nothing",
    "a command that writes a small file",
    "after a restart",
  ];
  const cold = "the first command on a new machine";
  const pause = "the pause beside a busy database of 12 MB";
  const kept = new Server(prefix, [inputs]);
  if (isWanted(idle, write, restart, cold, "exportTo")) {
    await (await kept.mount()).run(unpack);
    await kept.close();
  }
  const onNewMachine =
    (times: number): Target =>
    (ms) => [`${times} × (tar out + 8 trips)`, times * (ms("tar out") + 8 * ms("trip"))];
  let server: Server;
  if (isWanted(cold)) {
    const ours: Entrant = {
      async before() {
        server = new Server(prefix);
        await bash("sync", "/");
      },
      run: async () => (await server.mount()).run("true"),
      after: () => server.close(),
    };
    yield await row(title(cold), ours, { "tar out": tar["tar out"], trip: trip() }, onNewMachine(1.5), SLOW);
  }
  if (isWanted("exportTo")) {
    const ours: Entrant = {
      async before() {
        server = new Server(prefix);
        await bash("sync", "/");
      },
      run: async () => (await server.mount()).fs.exportTo({ directory: tempDir() }),
      after: () => server.close(),
    };
    yield await row(title("exportTo"), ours, { "tar out": tar["tar out"], trip: trip() }, onNewMachine(2), SLOW);
  }

  const plusTrips =
    (times: number): Target =>
    (ms) => [`${times} × plain disk + 3 trips`, times * ms("disk") + 3 * ms("trip")];
  if (isWanted("npm ci")) {
    packProject(tree, project);
    const [node, npm] = ["node", "npm"].map((name) =>
      realpathSync(execFileSync("which", [name], { encoding: "utf8" }).trim()),
    );
    const expose = [dirname(node as string), dirname(dirname(npm as string))].filter(
      (path) => !path.startsWith("/usr/"),
    );
    const setUp = `cp '${project}'/package*.json . && sed -i -E 's|"file:([^/"]+\\.tgz)"|"file:${project}/\\1"|' package-lock.json`;
    const install = `'${node}' '${npm}' ci --offline --no-audit --no-fund --ignore-scripts --cache`;
    const warm = (cache: string): string => `${setUp} && cp -r '${project}/cache' ${cache}`;
    const ours = inNewWorkspace((each) => each.run(`${install} ~/.npm`), expose, warm("~/.npm"));
    yield await row(
      title("npm ci"),
      ours,
      { disk: onDisk(`${install} .cache`, warm(".cache")), trip: trip() },
      plusTrips(1.2),
      SLOW,
    );
  }

  if (isWanted(pause)) {
    const server = await new Server(randomUUID(), [inputs]).mount();
    await server.run(unpack);
    yield await pauseBesideDatabase(title(pause), server);
    await server.close();
  }

  if (!isWanted(idle, write, restart, "git clone")) return;
  // Its packages' own ignore files would hide part of the tree from git.
  await bash(
    `${GIT} init -q && ${GIT} -c core.compression=1 -c core.bigFileThreshold=1 add -f . && ${GIT} commit -qm all`,
    tree,
  );
  const status: Entrant = { run: () => bash(`${GIT} status --porcelain`, tree) };
  if (isWanted("git clone")) {
    const clone = `${GIT} clone -q --no-hardlinks '${tree}' clone`;
    const ours = inNewWorkspace((each) => each.run(clone));
    yield await row(title("git clone"), ours, { disk: onDisk(clone), trip: trip() }, plusTrips(1.75), SLOW);
  }
  if (isWanted(restart)) {
    const mount: Entrant = { run: async () => void (await kept.mount()), after: () => kept.close() };
    const ours: Entrant = { run: async () => (await kept.mount()).run("true"), after: () => kept.close() };
    const target: Target = (ms) => ["3 × git status + the mount", 3 * ms("git status") + ms("mount")];
    yield await row(title(restart), ours, { "git status": status, mount }, target, { rounds: 7, budgetMs: 20_000 });
  }
  if (!isWanted(idle, write)) return;
  await kept.mount();
  for (const times of [1, 2]) {
    // The server starts before the install, so that all of that was written while it ran.
    const server = times === 1 ? kept : await new Server(randomUUID(), [inputs]).mount();
    if (times === 2) await server.run(`${DEV_SERVER} > server.log 2>&1 & ${unpack}`);
    const named = (work: string): string => title(times === 1 ? work : `${work}, beside a dev server`);
    const of = (limit: string): string => (times === 1 ? limit : `2 × (${limit})`);
    if (isWanted(idle)) {
      const target: Target = (ms) => [of("git status + 25 ms"), times * (ms("git status") + 25)];
      yield withRequests(
        await row(named(idle), { run: () => server.run("true") }, { "git status": status }, target, QUICK),
        0,
      );
    }
    if (isWanted(write)) {
      const ours: Entrant = { run: (round) => server.run(`echo ${round} > small`) };
      const target: Target = (ms) => [
        of("git status + 25 ms + 1.3 trips"),
        times * (ms("git status") + 25 + 1.3 * ms("trip")),
      ];
      yield withRequests(await row(named(write), ours, { "git status": status, trip: trip() }, target, QUICK), 1);
    }
    if (times === 2) await server.close();
  }
  await kept.close();
}

/** The pauses as the paused program sees them: the gaps of a second process that only reads the clock. */
async function pauseBesideDatabase(work: string, server: Server): Promise<Row> {
  const script = (name: string): string => readFileSync(join(import.meta.dirname, "..", "guests", name), "utf8");
  for (const name of ["database.py", "gaps.py"]) await server.fs.writeFile(`/workspace/${name}`, script(name));
  await server.run("mkdir -p ~/.cache; python3 database.py & until [ -e ~/.cache/ready ]; do sleep 0.1; done");
  await server.run("python3 gaps.py > ~/.cache/gaps &");
  const timings = await race(work, { ours: { run: () => server.run("sleep 0.2") } }, { rounds: 15, budgetMs: 60_000 });
  const gaps = (await server.run("cat ~/.cache/gaps")).trim().split("\n").map(Number);
  const figures: Figure[] = [
    { name: "median pause", value: percentile(gaps, 0.5), unit: "ms", atMost: 150 },
    { name: "longest pause", value: Math.max(...gaps), unit: "ms" },
  ];
  return { work, timings, figures };
}

export const checkout = (): AsyncIterable<Row> => onPackages(1);
export const largeCheckout = (): AsyncIterable<Row> => onPackages(10);

export async function* bigCheckout(): AsyncIterable<Row> {
  if (!provideBubblewrap()) throw new Error("this scenario needs bubblewrap");
  const prefix = randomUUID();
  const stop = watchStalls();
  const first = await new Server(prefix).mount();
  await first.run("head -c 2G /dev/urandom | tee big | cksum > sum");
  await first.close();
  const second = await new Server(prefix).mount();
  await second.run('test "$(cksum < big)" = "$(cat sum)"');
  await second.close();
  const figures = [
    { name: "peak memory", value: peakMegabytes(), unit: "MB", atMost: 300 },
    { name: "longest stall", value: stop(), unit: "ms", atMost: 50 },
  ];
  yield { work: "a 2 GiB file, committed and checked out", timings: {}, figures };
}

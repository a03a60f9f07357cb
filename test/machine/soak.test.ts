import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { stopProcessesIn } from "../../src/host/stop-processes.ts";
import { PROVIDER, remove } from "../checkout/rig.ts";
import { seeded } from "../faults/rig.ts";
import { site as newSite } from "../processes/helpers.ts";
import { until } from "../sandbox/rig.ts";
import { auditor, WORKLOADS } from "./auditor.ts";
import { Ledger, parseNote } from "./ledger.ts";
import { startServer, supervisorPid } from "./server.ts";

const KILLS = Number(process.env.S3CFS_KILLS ?? 3);
/** Of those that hold a workload's writes. */
const REVISIONS = Number(process.env.S3CFS_REVISIONS ?? 15);
const SEED = process.env.S3CFS_SEED ?? "soak";

// In memory, files are compared by content, and a fault in what trusts their status would not show.
process.env.TMPDIR = process.env.S3CFS_TEST_DISK ?? tmpdir();

const canRun = process.platform === "linux" && spawnSync("/usr/bin/python3", ["-c", "import sqlite3"]).status === 0;

const PYTHON = `/usr/bin/python3 -B ${WORKLOADS}`;
const PROGRAMS = {
  journal: { command: `cd journal && ${PYTHON}/transfers.py delete` },
  wal: { command: `cd wal && ${PYTHON}/transfers.py wal`, service: "bank" },
  git: { command: `cd git && sh ${WORKLOADS}/commits.sh`, service: "commits" },
  renames: { command: `cd renames && ${PYTHON}/renames.py` },
};
const NAMES = Object.keys(PROGRAMS);
const LOSS = /what programs had done to .* is lost|background work is lost/;
/** With `machine`, both die and the disk goes too. */
const VICTIMS = ["server", "supervisor", "both", "machine"];
const MOMENTS = ["at rest", "among calls", "in a command"];
const FIRST_KILLS = [
  ["server", "among calls"],
  ["supervisor", "in a command"],
  ["both", "at rest"],
];

/** A lone file call may learn only from its commit that another writer has taken over. Nothing was saved then. */
function untilFresh(write: () => Promise<unknown>) {
  return write().catch((error) => (error.code === "ESTALE" ? untilFresh(write) : Promise.reject(error)));
}

/** The seed chooses the calls and the kills. Where those fall among the programs' writes is up to the machine. */
async function soak() {
  const site = newSite(PROVIDER);
  const random = seeded(SEED);
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const mount = { directory: site.directory, leaseMs: 300, leaseWaitMs: 100_000 };
  const cacheRoot = join(site.top, "servers-cache");
  const provider = { type: PROVIDER, expose: [WORKLOADS], autosaveMs: 100 };
  const config = { manager: { cacheRoot, checkoutRoot: site.checkoutRoot }, mount, provider };
  const otherMachine = site.manager({ checkoutRoot: join(site.top, "other-machine") });

  /** Since the last recovery. */
  let told = { onError: [], stderr: [] };
  const start = () => startServer(config, (message) => told.onError.push(message));
  let server = start();
  const setup = NAMES.map((name) => `mkdir ${name}; (${PROGRAMS[name].command} setup)`);
  const made = await server.ask("exec", `set -e; touch commands calls uploads; ${setup.join("; ")}`);
  expect(made).toEqual({ exitCode: 0, stderr: "" });
  const reader = await site.stored();
  const examine = await auditor(site, NAMES);

  const notes = () =>
    Object.fromEntries(
      NAMES.map((name) => [name, parseNote(readFileSync(site.onDisk(`/workspace/${name}/progress`), "utf8"))]),
    );
  const ledger = new Ledger(reader);
  let lastId = 0;

  async function command(seconds = 0) {
    const [id, noted] = [++lastId, notes()];
    const result = await server.ask("exec", `echo ${id} >> commands; sleep ${seconds}`);
    if (result?.stderr) told.stderr.push(result.stderr);
    if (result?.exitCode !== 0) return result;
    ledger.lists.commands.push(`${id}`);
    ledger.owe(noted);
    return result;
  }
  async function call() {
    const id = ++lastId;
    if (await untilFresh(() => server.ask("append", "/workspace/calls", `${id}\n`))) ledger.lists.calls.push(`${id}`);
  }
  /** It gets in only because saves do not keep the lease. */
  async function upload() {
    const id = ++lastId;
    const fs = await otherMachine.mount(mount);
    await untilFresh(() => fs.appendFile("/workspace/uploads", `${id}\n`));
    ledger.lists.uploads.push(`${id}`);
    await fs.close();
  }
  /** No call is made, so saves must come by themselves. */
  async function rest() {
    await ledger.look(notes());
    const wanted = ledger.saves + 2;
    await until(async () => {
      await ledger.look(notes());
      return ledger.saves >= wanted;
    });
  }
  const succeeds = async (seconds?) => expect(await command(seconds)).toEqual({ exitCode: 0, stderr: "" });
  const overlap = () => Promise.all([succeeds(0.05), call(), succeeds()]);
  const acts = [succeeds, succeeds, succeeds, succeeds, succeeds, overlap, overlap, call, upload, rest];

  /** Resolves, with their notes, once all programs run. Those that were killed must have begun again. */
  async function recover(dead?, isFirst = false) {
    // The server may not have noticed yet that its sandbox has gone.
    for (let tries = 1; ; tries++) {
      const { exitCode, stderr } = await server.ask("exec", "true");
      if (stderr) told.stderr.push(stderr);
      if (exitCode === 0) break;
      expect({ exitCode, tries }, stderr).toEqual({ exitCode: 74, tries: 1 });
    }
    // After their first start, services come back by themselves.
    for (const { command, service } of Object.values(PROGRAMS)) {
      if (!service || isFirst) await server.ask("keepRunning", command, service);
    }
    await until(() => Object.entries(notes()).every(([name, { run }]) => run !== dead?.[name].run));
    return notes();
  }

  /** Resolves, with the last notes before it, once the calls that it has met have ended. */
  async function kill(victim: string, moment: string) {
    const [home] = site.homes();
    const supervisor = supervisorPid(home);
    const seconds = moment === "in a command" ? 1000 : pick([0, 0.1]);
    const underWay = Promise.all(moment === "at rest" ? [] : [command(seconds), call()]);
    underWay.catch(() => {});
    if (moment === "in a command") {
      const line = `\n${lastId - 1}\n`;
      await until(() => readFileSync(site.onDisk("/workspace/commands"), "utf8").endsWith(line));
      const { step } = notes().renames;
      await until(() => notes().renames.step > step);
    }
    await sleep(random() * 400);
    await ledger.look(notes());
    // A server that lives on saves the programs' ends, which says nothing of what came before.
    if (victim === "supervisor") ledger.forgetSightings();
    const last = { noted: notes(), time: Date.now() };
    const killed = victim !== "supervisor" && server.kill();
    if (victim !== "server") process.kill(supervisor, "SIGKILL");
    await killed;
    const [result] = await underWay;
    expect([undefined, 0, 74]).toContain(result?.exitCode);
    if (victim === "machine") {
      await stopProcessesIn(home);
      for (const folder of [site.checkoutRoot, cacheRoot]) remove(folder);
    }
    return last;
  }

  const tally = { toldLosses: 0, unsavedMs: [] };
  async function play() {
    let running = await recover(notes(), true);
    for (let round = 1; round <= KILLS; round++) {
      const [victim, moment] = FIRST_KILLS[round - 1] ?? [pick(VICTIMS), pick(MOMENTS)];
      const when = `seed ${SEED}, kill ${round} (${victim}, ${moment})`;
      // Even the shortest run has each of these.
      for (const act of round === 1 ? [overlap, upload, rest] : []) await act();
      do {
        await ledger.look(notes());
        await pick(acts)();
        await ledger.expectStored(`before ${when}`);
      } while (ledger.scans < (REVISIONS * round) / KILLS);
      expect(told, `before ${when}`).toEqual({ onError: [], stderr: [] });
      for (const name of NAMES) expect(notes()[name].run, `${name} was stopped before ${when}`).toBe(running[name].run);

      const last = await kill(victim, moment);
      await ledger.look();
      ledger.forgetSightings();
      const stored = parseNote(await reader.readFile("/workspace/renames/progress", "utf8"));
      tally.unsavedMs.push(Math.max(0, last.time - stored.time));
      await ledger.expectStored(`after ${when}`);
      if (victim !== "supervisor") {
        if (random() < 0.3) await upload();
        server = start();
      }

      const before = running;
      running = await recover(victim === "server" ? undefined : before);
      const setBack = NAMES.filter(
        (name) => running[name].run !== before[name].run && running[name].first < last.noted[name].step,
      );
      if (victim === "server") {
        const stopped = NAMES.filter((name) => running[name].run !== before[name].run);
        expect(stopped, `stopped by ${when}, which told ${JSON.stringify(told)}`).toEqual([]);
      } else if (victim !== "machine" && setBack.length > 0) {
        // Of a machine that has gone, nobody is left to know what it had done.
        expect(told.onError.join("\n"), `${when} set back ${setBack}`).toMatch(LOSS);
        expect(told.stderr.join("\n"), `${when} set back ${setBack}`).toMatch(
          new RegExp(`${LOSS.source}|nothing since the last commit`),
        );
        tally.toldLosses++;
      }
      // Whatever is still to be told of this kill comes before a command's end.
      await succeeds();
      told = { onError: [], stderr: [] };
    }

    await server.ask("close");
    // Those that a server has taken over outlast its close.
    await stopProcessesIn(site.homes()[0]);
    await ledger.expectStored("after the close");
  }

  // A torn revision comes first, since it may be why a program did not start again.
  const failure = await play().catch((error) => error);
  await ledger.look();
  const audit = await examine(ledger.revisions);
  expect(audit.faults).toEqual([]);
  if (failure) throw failure;
  ledger.settle(audit.steps);
  expect(await reader.check()).toEqual({ problems: [] });
  if (KILLS > 1) expect(tally.toldLosses).toBeGreaterThan(0);
  for (const name of NAMES) expect(ledger.owed[name], name).toBeGreaterThan(0);
  const ages = tally.unsavedMs.sort((a, b) => a - b);
  console.log(
    `${ledger.revisions.length} revisions, ${audit.examined} with the programs' writes, ${ledger.saves} background saves: none torn. ` +
      `${KILLS} kills, ${tally.toldLosses} losses told. Kept ${Object.entries(ledger.lists)
        .map(([list, { length }]) => `${length} ${list}`)
        .join(", ")}. ` +
      `Unsaved at a kill: median ${ages[ages.length >> 1]} ms, most ${ages.at(-1)} ms. Steps: ${JSON.stringify(ledger.owed)}`,
  );
}

test.skipIf(!canRun)(
  "beside SQLite, git and renames no revision is torn, and a kill costs only the work since the last saves",
  { timeout: 180_000 + KILLS * 15_000 + REVISIONS * 1000 },
  soak,
);

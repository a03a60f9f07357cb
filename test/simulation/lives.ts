import assert from "node:assert/strict";
import { FsError, type MountConfig } from "../../src/index.ts";
import { ACTIONS, SNAPSHOTS } from "./actions.ts";
import { assertOneOf, attempt, type Excuse, readAll, type Write } from "./calls.ts";
import { BACKUP } from "./ledger.ts";
import type { Machine } from "./machine.ts";
import { choosePolicy, namedIn } from "./policy.ts";
import type { Random } from "./random.ts";
import { excusesOf, type User } from "./user.ts";

/** Each is a fork of the one before it. */
export const PREFIXES = ["a", "b", "c"];

type Weights = Partial<Record<keyof typeof ACTIONS, number>>;

const READING: Weights = { readTree: 4, readFile: 3, refresh: 3, history: 1, diff: 1, check: 1, idle: 3 };
/** What the last release cannot do. */
const NOT_RELEASED: Weights = { nest: 0, command: 0, configure: 0, refer: 0, merge: 0, save: 0, service: 0 };

/** What the users of one run mostly do. */
export function chooseHabits(random: Random) {
  const some = (weight: number) => random.pick([0, weight, weight * 3]);
  const prefixes = PREFIXES.slice(0, random.between(1, 3));
  const policyRate = random.pick([0, 0.3, 0.6]);
  const refers = random.pick([0, 0, 1]);
  const writing: Weights = {
    ...{ repeat: some(3), churn: some(4), merge: prefixes.length > 1 ? some(4) : 0 },
    ...{ configure: policyRate && some(1), command: policyRate && 4 },
    ...{ refer: refers * 12, changePlainObject: refers * 10, readReference: refers * 6, appendToReference: refers * 5 },
    ...{ create: 4, append: some(3), stream: some(2), move: some(1), remove: 4, batch: some(3), restore: some(1) },
    ...{ save: some(2), service: some(1) },
    ...{ snapshot: prefixes.length > 1 ? 4 : some(1), gc: 1 + some(2) },
    ...{
      restoreSlowly: some(1),
      rewrite: some(2),
      nest: some(2),
      readTree: 3,
      readFile: 2,
      refresh: 1,
      history: 1,
      diff: some(1) && 1,
      check: random.pick([0, 0, 1]),
      idle: 2 + some(1),
    },
  };
  const roles = {
    ...{ writer: 7, reader: 2, visitor: 2, destroyer: random.pick([0, 0, 1, 3]) },
    ...{ pruner: policyRate && some(1), copier: random.pick([0, 0, 0, 5]) },
  };
  /** How many of the first processes run the last release. Later ones may too. */
  const released = random.pick([0, 0, 0, 1, 2, 3]);
  return { prefixes, writing, roles, policyRate, released, keepMs: random.pick([undefined, 0, 2000, 20_000]) };
}

/** One process, from its start to its end. */
export async function live(machine: Machine, habits: ReturnType<typeof chooseHabits>, writes: Write[]) {
  const { world } = machine;
  const { random, ledger } = world;
  const forkable = (index: number) => index === 0 || ledger.of(PREFIXES[index - 1] as string).taken.length > 0;
  const open = habits.prefixes.filter((_, index) => forkable(index));
  const prefix = random.pick([
    ...open,
    ...open.filter((one) => !ledger.of(one).head).flatMap((one) => [one, one, one]),
  ]);
  const parent = PREFIXES[PREFIXES.indexOf(prefix) - 1];
  const timeline = ledger.of(prefix);
  const { released } = machine.sender;
  const roles = released ? { ...habits.roles, pruner: 0, copier: 0 } : habits.roles;
  const role = timeline.head ? random.weighted(roles) : "writer";
  const config: MountConfig = {
    prefix,
    storeTimeoutMs: random.pick([1000, 4000]),
    leaseMs: random.pick([300, 1500, 5000]),
    leaseWaitMs: random.pick([0, 6000, 6000]),
    lease: random.pick(["eager", "eager", "lazy"]),
    idleMs: random.pick([undefined, undefined, undefined, 2000]),
  };
  world.note(`${machine.name} starts as a ${role} of ${prefix}, ${config.lease}${released ? ", released" : ""}`);
  const isRefused = ({ code, message }: FsError) => {
    // A fork reads its parent's head, and a check those of the forks.
    const family = [...ledger.timelines.values()].filter(
      (one) => [prefix, parent].includes(one.prefix) || one.parent === prefix,
    );
    const named = family.find((one) => message.includes(`'${one.prefix}/.s3cfs/`));
    const refused = released && code === "ENOTSUP" && named?.head?.format === 2;
    if (refused) ledger.count("the last release is refused");
    return refused;
  };
  if (role === "destroyer") return attempt(machine.destroy(config), "ENOTEMPTY", isRefused);
  if (role === "visitor") return attempt(visitPast(machine, config), isRefused);
  if (role === "pruner") return prune(machine, config);
  if (role === "copier") {
    for (let runs = random.between(1, 3); runs > 0; runs--) await backUp(machine, config);
    return machine.manager.close();
  }

  if (role === "reader") config.mode = "readonly";
  else if (parent)
    config.from = { prefix: parent, snapshot: random.pick([...ledger.of(parent).snapshots.keys()]) ?? "red" };
  const policy = released ? {} : choosePolicy(random, habits.policyRate);
  if (policy.history === undefined) policy.history = { keepMs: habits.keepMs };
  // Its workspace may be destroyed, and its parent or snapshot gone when it is to begin again.
  const cannotBegin: Excuse[] = config.from ? ["ENODEV", "EINVAL"] : role === "reader" ? ["ENODEV"] : [];
  const { revision, deaths } = timeline;
  const policies = timeline.policy.past.length;
  const fs = await attempt(machine.mount({ ...config, ...policy }), isRefused, ...cannotBegin);
  if (fs instanceof FsError) return world.note(`${machine.name} cannot mount: ${fs.message}`);
  assert(fs.revision >= revision || timeline.deaths > deaths, `mounted revision ${fs.revision}, not ${revision}`);
  if (role === "writer" && config.lease === "eager" && !released)
    assert(timeline.policy.hasHad(namedIn(policy), policies), "a mount has not stored the policy that it named");

  // The last release begins a new workspace in place of one that is destroyed.
  const excuses = released ? [isRefused, ...cannotBegin] : excusesOf(machine, timeline, deaths);
  if (role === "writer" && config.lease === "lazy") ledger.count("a lazy writer");
  const lanes = random.pick([1, 1, 2, 3]);
  machine.sender.alone = lanes === 1;
  const user: User = {
    fs,
    config,
    fork: habits.prefixes[PREFIXES.indexOf(prefix) + 1],
    machine,
    timeline,
    alone: lanes === 1,
    excuses,
    writes,
  };
  let steps = random.between(2, role === "reader" ? 5 : 14);
  // Forks need something to stand on.
  const isTemplate = role === "writer" && prefix !== habits.prefixes.at(-1) && timeline.taken.length === 0;
  const opening: (keyof Weights)[] = isTemplate ? ["create", "create", "snapshot"] : [];
  if (role === "writer" && !released && habits.writing.refer) opening.unshift("refer");
  steps += opening.length;
  const weights = role === "reader" ? READING : { ...habits.writing, ...(released ? NOT_RELEASED : {}) };
  const lane = async () => {
    while (steps-- > 0) {
      const action = opening.shift() ?? random.weighted(weights as Required<Weights>);
      world.note(`${machine.name} calls ${action}`);
      const result = await ACTIONS[action](user);
      if (result instanceof FsError) world.note(`${machine.name} ${action}: ${result.message}`);
      if (random.chance(0.5)) await machine.sleep(random.span(3000));
    }
  };
  const closesUnderCalls = lanes > 1 && random.chance(0.3);
  if (closesUnderCalls) excuses.push("EBADF");
  const running = Array.from({ length: lanes }, lane);
  await (closesUnderCalls ? Promise.race(running) : Promise.all(running));
  world.note(`${machine.name} closes`);
  await Promise.all([attempt(machine.manager.close(), isRefused), ...running]);
}

/** The ledger sees to it that it takes nothing which it should keep. */
async function prune(machine: Machine, config: MountConfig) {
  const results = await attempt(machine.prune(config));
  for (const { outcome, error } of results instanceof FsError ? [] : results) {
    if (error) await attempt(Promise.reject(error));
    if (outcome === "protected") machine.world.ledger.count("a prune keeps a protected workspace");
  }
}

/** Whatever became of earlier tries, a copy that resolves shows the revision that it names, and no older one. */
async function backUp(machine: Machine, config: MountConfig) {
  const { ledger } = machine.world;
  const timeline = ledger.of(config.prefix as string);
  const [{ revision, deaths }, prefix] = [timeline, BACKUP + timeline.prefix];
  const isGone = ({ code }: FsError) => timeline.deaths > 0 && (code === "ENODEV" || code === "EEXIST");
  const copied = await attempt(machine.copy(config, prefix), isGone);
  if (copied instanceof FsError) return machine.world.note(`${machine.name} cannot copy: ${copied.message}`);
  ledger.count(copied.updated ? "a copy is brought up to date" : "a copy");
  assert(copied.revision >= revision || timeline.deaths > deaths, `copied ${copied.revision}, not ${revision}`);
  const read = async () => {
    const fs = await machine.mount({ ...config, prefix, mode: "readonly" });
    await fs
      .batch(async (batch) => {
        const shown = batch.revision;
        assertOneOf(await readAll(batch, ledger), timeline.filesAt(shown), `the copy at ${shown}`);
        assert(shown >= copied.revision, `the copy shows ${shown}, not ${copied.revision}`);
      })
      .finally(() => fs.close());
  };
  await attempt(read());
  await machine.sleep(machine.world.random.span(20_000));
}

/** An `at` mount shows its revision exactly, and may fail to only once that is no longer kept. */
async function visitPast(machine: Machine, config: MountConfig) {
  const { random, ledger } = machine.world;
  const timeline = ledger.of(config.prefix as string);
  const at = random.pick([...timeline.retained, ...SNAPSHOTS.filter((name) => timeline.snapshots.has(name))]);
  const { deaths, destroyed, taken } = timeline;
  const snapshot = taken.findLast(({ name }) => name === at);
  const isKept = () =>
    !destroyed &&
    timeline.deaths === deaths &&
    (typeof at === "number"
      ? timeline.retained.includes(at)
      : timeline.snapshots.has(at) && taken.findLast(({ name }) => name === at) === snapshot);

  const visit = async () => {
    const fs = await machine.mount({ ...config, at });
    await machine.sleep(random.between(0, 10_000));
    const candidates = typeof at === "number" ? timeline.filesAt(at) : timeline.filesAt(fs.revision);
    assertOneOf(await readAll(fs, ledger), candidates, `the mount at ${at}`);
  };
  const result = await attempt(visit(), "EINVAL", "ENODEV");
  if (result instanceof FsError && result.code !== "EIO") assert(!isKept(), `${at} is kept, yet: ${result.message}`);
  await machine.manager.close();
}

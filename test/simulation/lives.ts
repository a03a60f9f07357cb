import assert from "node:assert/strict";
import { FsError, type MountConfig } from "../../src/index.ts";
import { ACTIONS, SNAPSHOTS, type User } from "./actions.ts";
import { assertOneOf, attempt, readAll, type Write } from "./calls.ts";
import type { Machine } from "./machine.ts";
import type { Random } from "./random.ts";

/** Each is a fork of the one before it. */
export const PREFIXES = ["a", "b", "c"];

type Weights = Partial<Record<keyof typeof ACTIONS, number>>;

const READING: Weights = { readTree: 4, readFile: 3, refresh: 3, history: 1, diff: 1, check: 1, idle: 3 };

/** What the users of one run mostly do. */
export function chooseHabits(random: Random) {
  const some = (weight: number) => random.pick([0, weight, weight * 3]);
  const prefixes = PREFIXES.slice(0, random.between(1, 3));
  const writing: Weights = {
    ...{ create: 4, append: some(3), stream: some(2), move: some(1), remove: 4, batch: some(3), restore: some(1) },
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
  const roles = { writer: 7, reader: 2, visitor: 2, destroyer: random.pick([0, 0, 1, 3]) };
  return { prefixes, writing, roles, keepMs: random.pick([undefined, 0, 2000, 20_000]) };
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
  const role = timeline.head ? random.weighted(habits.roles) : "writer";
  const config: MountConfig = {
    prefix,
    storeTimeoutMs: random.pick([1000, 4000]),
    leaseMs: random.pick([300, 1500, 5000]),
    leaseWaitMs: random.pick([0, 6000, 6000]),
    history: { keepMs: habits.keepMs },
    lease: random.pick(["eager", "eager", "lazy"]),
    idleMs: random.pick([undefined, undefined, undefined, 2000]),
  };
  world.note(`${machine.name} starts as a ${role} of ${prefix}, ${config.lease}`);
  if (role === "destroyer") return attempt(machine.destroy(config), "ENOTEMPTY");
  if (role === "visitor") return visitPast(machine, config);

  if (role === "reader") config.mode = "readonly";
  else if (parent)
    config.from = { prefix: parent, snapshot: random.pick([...ledger.of(parent).snapshots.keys()]) ?? "red" };
  // Its workspace may be destroyed, and its parent or snapshot gone when it is to begin again.
  const excuses: User["excuses"] = config.from ? ["ENODEV", "EINVAL"] : role === "reader" ? ["ENODEV"] : [];
  const { revision, deaths } = timeline;
  const fs = await attempt(machine.mount(config), ...excuses);
  if (fs instanceof FsError) return world.note(`${machine.name} cannot mount: ${fs.message}`);
  assert(fs.revision >= revision || timeline.deaths > deaths, `mounted revision ${fs.revision}, not ${revision}`);

  const lanes = random.pick([1, 1, 2, 3]);
  const user: User = { fs, machine, timeline, alone: lanes === 1, excuses, writes };
  let steps = random.between(2, role === "reader" ? 5 : 14);
  // Forks need something to stand on.
  const isTemplate = role === "writer" && prefix !== habits.prefixes.at(-1) && timeline.taken.length === 0;
  const opening: (keyof Weights)[] = isTemplate ? ["create", "create", "snapshot"] : [];
  steps += opening.length;
  const lane = async () => {
    while (steps-- > 0) {
      const action =
        opening.shift() ?? random.weighted((role === "reader" ? READING : habits.writing) as Required<Weights>);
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
  await Promise.all([attempt(machine.manager.close()), ...running]);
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
    assertOneOf(await readAll(fs), candidates, `the mount at ${at}`);
  };
  const result = await attempt(visit(), "EINVAL", "ENODEV");
  if (result instanceof FsError && result.code !== "EIO") assert(!isKept(), `${at} is kept, yet: ${result.message}`);
  await machine.manager.close();
}

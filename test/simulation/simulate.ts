import { inspect } from "node:util";
import type { Write } from "./calls.ts";
import { chooseWeather, injectFaults } from "./faults.ts";
import { chooseHabits, live } from "./lives.ts";
import { Machine } from "./machine.ts";
import { PLAIN } from "./plain-objects.ts";
import { verifyRecovery } from "./recovery.ts";
import { loadRelease, type Release } from "./released.ts";
import { World } from "./world.ts";

/** Longer than any request is held up. */
const CALM_MS = 120_000;

/** One run. `tamper` lets a test break the world, to see that the run notices. */
export async function simulate(seed: number, tamper?: (world: World) => void) {
  const release = await loadRelease();
  const world = new World(seed);
  const writes: Write[] = [];
  tamper?.(world);
  try {
    await world.run(() => story(world, writes, release));
    return { world, writes };
  } catch (error) {
    const failure = `seed ${seed} failed; replay it with: npm run simulate -- --seed ${seed}\n${inspect(error)}`;
    return { world, writes, failure };
  }
}

async function story(world: World, writes: Write[], release: Release) {
  const { random } = world;
  const weather = chooseWeather(random);
  const habits = chooseHabits(random);
  const tuning = {
    undoRows: random.pick([0, 12, 4096]),
    blockBytes: 64,
    packBytes: random.pick([64, 128, 512]),
    checkpointRecords: random.pick([3, 6, 20]),
    checkpointBytes: 4096,
    retainedCheckpoints: random.pick([2, 3, 8]),
  };
  const machines = ["m1", "m2", "m3", "m4"]
    .slice(0, random.between(2, 4))
    .map((name) => new Machine(world, name, { tuning, memoryBytes: random.pick([1, 4096, 2 ** 20]) }));

  if (habits.writing.refer) for (const name of ["o1", "o2"]) world.ledger.plain.put(PLAIN + name);
  let lives = random.between(2, 5) + habits.prefixes.length;
  let started = 0;
  await Promise.all(
    machines.map(async (machine, index) => {
      injectFaults(machine, weather);
      await world.sleep(index * random.between(0, 8000));
      while (lives-- > 0) {
        await world.sleep(random.span(8000));
        if (random.chance(0.5)) machine.disk.clear();
        await new Promise<unknown>((ended) => {
          const isReleased = habits.released > 0 && (started++ < habits.released || random.chance(0.25));
          machine.start(() => ended(undefined), isReleased ? release : undefined);
          live(machine, habits, writes).then(ended, world.fail);
        });
      }
      machine.fate = () => undefined;
    }),
  );

  await world.sleep(CALM_MS);
  world.note("the faults are over");
  const used = random.pick(machines);
  used.start();
  await verifyRecovery(new Machine(world, "cold", { tuning }), used);
  for (const write of writes) write.verify();
}

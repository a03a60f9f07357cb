import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { testSeeds } from "./seeds.ts";
import { simulate } from "./simulate.ts";
import type { World } from "./world.ts";

testSeeds(1, 40);

test("a failure names its seed, and happens again in exactly the same way", async () => {
  const forgetPacks = ({ bucket }: World) => {
    const put = bucket.put.bind(bucket);
    bucket.put = (key, ...rest) => (key.includes("/data/") ? { stored: true, etag: "" } : put(key, ...rest));
  };
  let seed = 1;
  let first = await simulate(seed, forgetPacks);
  // Not every run writes a pack.
  while (!first.failure && seed < 10) first = await simulate(++seed, forgetPacks);
  const second = await simulate(seed, forgetPacks);
  expect(first.failure).toContain(`seed ${seed} failed; replay it with: npm run simulate -- --seed ${seed}\n`);
  expect(second.failure?.split("\n")[1]).toBe(first.failure?.split("\n")[1]);
  expect(second.world.trace).toEqual(first.world.trace);
});

test("the command replays a seed in another process, request for request", async () => {
  const { trace } = (await simulate(11)).world;
  const output = execFileSync(process.execPath, [join(import.meta.dirname, "main.ts"), "--seed", "11"], {
    encoding: "utf8",
    stdio: "pipe",
  });
  expect(output.split("\n").slice(0, trace.length)).toEqual(trace);
  expect((await simulate(12)).world.trace).not.toEqual(trace);
});

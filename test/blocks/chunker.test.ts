import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { Chunker, chunksOf } from "../../src/chunker.ts";
import { noise } from "../support/noise.ts";

const KiB = 1024;

/** Noise, a run of one byte, which has no place to cut, and text that repeats. */
const KINDS = [
  noise,
  (_seed, length) => Buffer.alloc(length),
  (seed, length) => Buffer.alloc(length, noise(seed, 300).toString("hex")),
];

test("the cuts are the same however the bytes arrive, also through a buffer that is used again", () => {
  for (let seed = 0; seed < 300; seed++) {
    const dice = noise(`dice ${seed}`, 64 * KiB);
    let thrown = 0;
    const below = (limit: number) => dice.readUInt16LE((2 * thrown++) % dice.length) % limit;
    const max = [64, 1000, 4 * KiB][below(3)];
    const length = [0, 1, max - 1, max, max + 1, 2 * max, 2 * max + 1][seed % 20] ?? below(12 * max);
    const bytes = KINDS[seed % 3](seed, length);
    const whole = [...chunksOf(bytes, max)];

    const chunker = new Chunker(max);
    const arrived = [];
    const buffer = Buffer.alloc(3 * max);
    const most = [4, max >> 1, max + 2, 3 * max][below(4)];
    for (let at = 0; at < length; ) {
      const count = bytes.copy(buffer, 0, at, Math.min(length, at + below(most)));
      arrived.push(...chunker.push(buffer.subarray(0, count)));
      buffer.fill(0xee);
      at += count;
    }
    arrived.push(...chunker.flush());

    const hashes = whole.map(({ bytes }) => createHash("sha256").update(bytes).digest("base64url").slice(0, 28));
    const sizes = whole.map(({ bytes }) => bytes.length);
    expect(
      {
        hashes: arrived.map(({ hash }) => hash),
        isWhole: Buffer.concat(arrived.map(({ bytes }) => bytes)).equals(bytes),
        misfits: sizes.filter((size, index) => size > max || size < (index < sizes.length - 1 ? max >> 3 : 1)),
        isCut: sizes.length > 1,
      },
      `seed ${seed}`,
    ).toEqual({ hashes, isWhole: true, misfits: [], isCut: length > max });
  }
});

test("a file is cut where stored workspaces have it cut, or none of their chunks would be found again", () => {
  expect(Array.from(chunksOf(noise("cuts", 600 * KiB), 256 * KiB), ({ bytes }) => bytes.length)).toMatchInlineSnapshot(`
    [
      33266,
      57714,
      42546,
      42147,
      209149,
      38426,
      48800,
      98269,
      44083,
    ]
  `);
});

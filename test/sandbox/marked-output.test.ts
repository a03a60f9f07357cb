import fc from "fast-check";
import { expect, it } from "vitest";
import { MarkedOutput } from "../../src/machines/sandbox/marked-output.ts";

const TAG = "1234567890123456789";
const bytes = (text: string) => Buffer.from(text, "latin1");

it("finds a command's output between its marks, wherever the stream is cut", () => {
  const piece = fc.constantFrom(
    "a",
    "\n",
    "\xff",
    "\xff123",
    `\xff${TAG} other\n`,
    `${TAG} end 1 0 \n`,
    "x".repeat(120),
  );
  const property = fc.property(fc.array(piece), fc.array(fc.integer({ min: 1, max: 40 })), (pieces, cuts) => {
    const output = pieces.join("-");
    let stream = bytes(`warning\xff${TAG} start\n${output}\xff${TAG} end 12 143 TERM\nlate`);
    const marked = new MarkedOutput(TAG);
    const parts = [];
    for (const length of [...cuts, stream.length]) {
      parts.push(...marked.take(stream.subarray(0, length)));
      stream = stream.subarray(length);
    }
    expect(Buffer.concat(parts).toString("latin1")).toBe(output);
    expect(marked).toMatchObject({ preamble: "warning", end: { pid: 12, exitCode: 143, signal: "SIGTERM" } });
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

it("gives up what it held back when the stream ends without a mark", () => {
  const marked = new MarkedOutput(TAG);
  expect(marked.take(bytes(`\xff${TAG} start\nab\xff12`))).toEqual([bytes("ab")]);
  expect(marked.take()).toEqual([bytes("\xff12")]);
  expect(marked.end).toBeUndefined();
});

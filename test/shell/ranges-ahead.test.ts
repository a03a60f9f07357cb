import { expect, test } from "vitest";
import { RangesAhead } from "../../src/simulated/isolation/ranges-ahead.ts";

function file(text: string) {
  const state = { text, starts: [] as number[] };
  const ranges = new RangesAhead({
    versionOf: async () => state.text,
    async readRange(_path, start, end) {
      state.starts.push(start);
      return Buffer.from(state.text.slice(start, end));
    },
  });
  return { state, read: async (start: number) => String(await ranges.read("/f", start, start + 2)) };
}

test("parts are fetched ahead only of a reader that goes on, and each of them once", async () => {
  const { state, read } = file("aabbccddeeffgg");
  expect([await read(0), state.starts]).toEqual(["aa", [0]]);
  expect([await read(2), await read(4), await read(6)]).toEqual(["bb", "cc", "dd"]);
  expect(state.starts).toEqual([0, 2, 4, 6, 8, 10, 12]);
});

test("what was fetched ahead is dropped when the file changes", async () => {
  const { state, read } = file("aabbccdd");
  await read(0);
  await read(2);
  state.text = "AABBCCDD";
  expect(await read(4)).toBe("CC");
});

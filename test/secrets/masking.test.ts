import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { base64Pieces, Mask } from "../../src/machines/sandbox/network/masking/mask.ts";
import { MaskedFrames } from "../../src/machines/sandbox/network/masking/websocket.ts";

const bytes = (text: string) => Buffer.from(text, "latin1");

test("however a text is cut, just the characters of what is hidden become stars", () => {
  const word = (minLength: number) => fc.string({ unit: fc.constantFrom("a", "b", "c"), minLength, maxLength: 5 });
  const property = fc.property(fc.array(word(2), { maxLength: 3 }), fc.array(word(0)), (hidden, pieces) => {
    const text = pieces.join("");
    const isHidden = (at: number) =>
      hidden.some((each) => [...each].some((_, n) => n <= at && text.startsWith(each, at - n)));
    const mask = new Mask(hidden);
    const passed = Buffer.concat([...pieces.map((piece) => mask.push(bytes(piece))), mask.flush()]);
    expect(`${passed}`).toBe([...text].map((character, at) => (isHidden(at) ? "*" : character)).join(""));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("only what may be the start of a hidden text is held back", () => {
  const mask = new Mask(["secret"]);
  expect(["a sec", "tion\n", "secret"].map((piece) => `${mask.push(bytes(piece))}`)).toEqual([
    "a ",
    "section\n",
    "******",
  ]);
});

test.for(["", "u", "us", "user:"])("the base64 of %j and a value has one of the value's pieces", (before) => {
  const value = "4f9c2d7e81b3a6";
  expect(base64Pieces(value).filter((piece) => btoa(`${before}${value}:`).includes(piece))).toHaveLength(1);
});

const masked = (...pieces: string[]) =>
  buffer(Readable.from(pieces.map(bytes)).pipe(new MaskedFrames(new Mask(["secret"]))));

test("a WebSocket's message is masked across fragments, and a ping between them", async () => {
  const frames = await masked("\x01\x05a sec\x89\x06secret\x80\x05ret s");
  expect(frames.toString("latin1")).toBe("\x01\x02a \x89\x06******\x80\x08****** s");
});

test("a WebSocket's frame may come byte by byte, and have any size", async () => {
  expect((await masked(..."\x82\x7e\x00\x07secret!\x81\x00")).toString("latin1")).toBe(
    "\x02\x06******\x80\x01!\x81\x00",
  );
  for (const head of ["\x82\x7e\x01\x00", "\x82\x7f\0\0\0\0\0\x01\0\0"]) {
    const frame = head + "x".repeat(head.length === 4 ? 2 ** 8 : 2 ** 16);
    expect((await masked(frame)).equals(bytes(frame))).toBe(true);
  }
});

test("a WebSocket's frame that is compressed ends the connection", async () => {
  await expect(masked("\xc1\x01x")).rejects.toThrow("not plain");
});

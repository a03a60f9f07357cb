import { randomBytes } from "node:crypto";
import { cpSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import { crc32 } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { decodeBlock } from "../../src/storage/blocks/block.ts";
import { decodeFrame, encodeFrame } from "../../src/storage/log/format/frame.ts";
import { decodeHead } from "../../src/storage/log/format/head.ts";
import { decodeRecord } from "../../src/storage/log/format/record.ts";
import { contents, failure, folder, machine, mount, objects, reader } from "./helpers.ts";

const DAMAGES = {
  "a flipped bit": (path) => {
    const bytes = readFileSync(path);
    bytes[bytes.length >> 1] ^= 4;
    writeFileSync(path, bytes);
  },
  "a truncation": (path) => writeFileSync(path, readFileSync(path).subarray(0, -1)),
  "an emptied object": (path) => writeFileSync(path, ""),
  "a missing object": (path) => rmSync(path),
};

/** Two packs, a checkpoint and an unclosed tail, copied so that no mount knows the copy. */
async function workspace() {
  const [live, config] = [folder(), folder()];
  const fs = await mount({ ...live, leaseMs: 1 });
  for (const name of ["first", "second"]) {
    await fs.writeFile(`/${name}`, randomBytes(1000));
    await fs.gc({ keepMs: 0 });
  }
  await fs.writeFile("/inline", randomBytes(1000));
  await fs.mkdir("/folder");
  await fs.writeFile("/last", "x");
  cpSync(live.directory, config.directory, { recursive: true });
  // The store dates objects in whole seconds, for which the next writer would have to wait.
  const earlier = new Date(Date.now() - 5000);
  for (const path of objects(config)) utimesSync(path, earlier, earlier);
  const log = objects(config, "log");
  const keys = {
    head: objects(config).find((path) => path.endsWith("/head")),
    checkpoint: objects(config, "checkpoints")[0],
    pack: objects(config, "data")[0],
    "record with data": log.at(-3),
    record: log.at(-2),
  };
  return { config, keys, seen: await contents(fs) };
}

describe("damaged objects", () => {
  const kinds = ["head", "checkpoint", "pack", "record with data", "record"];
  test.each(kinds.flatMap((kind) => Object.keys(DAMAGES).map((damage) => [damage, kind])))(
    "%s in a %s gives EBADMSG that names it, and check finds it",
    async (damage, kind) => {
      const { config, keys, seen } = await workspace();
      const warm = await reader(config);
      expect([await contents(warm), await warm.check()]).toEqual([seen, { problems: [] }]);
      DAMAGES[damage](keys[kind]);
      const key = relative(config.directory, keys[kind]);
      expect((await warm.check()).problems.join()).toContain(key);
      for (const open of [reader, mount]) {
        await expect(open({ ...config, leaseWaitMs: 5000 }).then(contents)).rejects.toMatchObject(
          failure("EBADMSG", key),
        );
      }
    },
  );

  test("one damaged pack leaves the other files readable and writable, and check names its files", async () => {
    const { config, keys } = await workspace();
    DAMAGES["a flipped bit"](keys.pack);
    const fs = await mount({ ...config, leaseWaitMs: 5000 });
    await expect(fs.readFile("/first")).rejects.toMatchObject({ code: "EBADMSG", path: "/first" });
    expect(await fs.readFile("/second")).toHaveLength(1000);
    await fs.cp("/first", "/folder/copy");
    await fs.gc({ keepMs: 0 });
    expect((await fs.check()).problems).toEqual([
      expect.stringMatching(/data\/.*affects '\/first', '\/folder\/copy'$/),
    ]);
  });

  test("a record from another workspace's log is refused, though its seq and tenure fit", async () => {
    const [ours, theirs] = [folder(), folder()];
    for (const config of [ours, theirs]) await (await mount(config)).writeFile("/f", config.directory);
    cpSync(objects(theirs, "log")[1], objects(ours, "log")[1]);
    await expect(reader(ours)).rejects.toMatchObject(failure("EBADMSG", "does not fit"));
  });

  test("destroy says what to do with a workspace that it cannot read", async () => {
    const { config, keys } = await workspace();
    rmSync(keys.checkpoint);
    await expect(machine().destroy(config)).rejects.toMatchObject(
      failure("EBADMSG", "delete the objects under '.s3cfs/'"),
    );
  });

  test("a newer format is refused with ENOTSUP and left untouched", async () => {
    const { config, keys } = await workspace();
    const json = JSON.stringify({ format: 3, laidOut: "differently" });
    writeFileSync(keys.head, `${json}\n${crc32(json).toString(16).padStart(8, "0")}\n`);
    const stored = () => objects(config).map((path) => [path, crc32(readFileSync(path))]);
    const before = stored();
    for (const refused of [() => mount(config), () => reader(config), () => machine().destroy(config)]) {
      await expect(refused()).rejects.toMatchObject(failure("ENOTSUP", "upgrade"));
    }
    expect(stored()).toEqual(before);
  });
});

describe("decoders", () => {
  const refuses = (decode) => expect(decode).toThrow(expect.objectContaining({ code: "EBADMSG" }));
  const withCrc = (frame: Buffer) => {
    frame.writeUInt32LE(crc32(frame.subarray(20), crc32(frame.subarray(0, 16))), 16);
    return frame;
  };

  test("any bytes are refused as damage", () => {
    const property = fc.property(fc.uint8Array({ maxLength: 200, size: "max" }), (bytes) => {
      refuses(() => decodeHead("key", bytes));
      refuses(() => decodeRecord("key", 1, bytes));
      refuses(() => decodeFrame("checkpoint", "key", bytes));
      refuses(() => decodeBlock({ key: "key", codec: "zstd", stored: bytes.length, raw: 1000 } as never, bytes));
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test("any JSON under a good checksum is refused as damage", async () => {
    const property = fc.asyncProperty(fc.json(), async (json) => {
      const frame = await encodeFrame("record", Buffer.from(json));
      refuses(() => decodeRecord("key", 1, frame));
      refuses(() => decodeHead("key", Buffer.from(`${json}\n${crc32(json).toString(16).padStart(8, "0")}\n`)));
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test("every flipped bit of a frame is found", async () => {
    const frame = await encodeFrame("record", Buffer.from("some bytes"));
    for (let bit = 0; bit < frame.length * 8; bit++) {
      const flipped = Buffer.from(frame);
      flipped[bit >> 3] ^= 1 << (bit & 7);
      refuses(() => decodeFrame("record", "key", flipped));
    }
  });

  test("a small object cannot ask for much memory", async () => {
    const zeros = new Uint8Array(64 * 2 ** 20);
    const padded = await encodeFrame("checkpoint", zeros);
    expect(decodeFrame("checkpoint", "key", padded)).toHaveLength(zeros.length);
    const packed = padded.subarray(20, 20 + padded.readUInt32LE(12));
    const unpadded = withCrc(Buffer.concat([padded.subarray(0, 20), packed]));
    refuses(() => decodeFrame("checkpoint", "key", unpadded));
    unpadded.writeUInt32LE(1000, 8);
    refuses(() => decodeFrame("checkpoint", "key", withCrc(unpadded)));
    refuses(() =>
      decodeBlock({ key: "key", codec: "zstd", stored: packed.length, raw: zeros.length } as never, packed),
    );
  });
});

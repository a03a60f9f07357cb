// Blocks, each behind four bytes: its length, with the top bit set if it is compressed. Node 20 has no zstd.

import { Duplex } from "node:stream";
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { logging } from "../debug.ts";
import { KiB } from "../limits.ts";
import { Pacer } from "../pacer.ts";

const BLOCK_BYTES = 256 * KiB;
const LEAST_BYTES = 512;
const IS_COMPRESSED = 2 ** 31;
const QUICKEST = {
  params: { [constants.BROTLI_PARAM_QUALITY]: 1, [constants.BROTLI_PARAM_LGWIN]: 18 },
  chunkSize: 64 * KiB,
};

/** `inner` is paused, and is this stream's from now on. */
export function compressed(inner: Duplex): Duplex {
  let wanted = Promise.withResolvers<void>();
  const stream = new Duplex({
    highWaterMark: BLOCK_BYTES,
    read: () => wanted.resolve(),
    write(bytes: Buffer, _, done) {
      const blocks: Buffer[] = [];
      for (let at = 0; at < bytes.length; at += BLOCK_BYTES)
        blocks.push(...encode(bytes.subarray(at, at + BLOCK_BYTES)));
      if (inner.write(Buffer.concat(blocks))) done();
      else inner.once("drain", done);
    },
    final: (done) => void inner.end(done),
    destroy(error, done) {
      wanted.resolve();
      inner.destroy();
      done(error);
    },
  });
  const pump = async (): Promise<void> => {
    const pacer = new Pacer();
    for await (const block of decode(inner)) {
      if (stream.destroyed) return;
      wanted = Promise.withResolvers();
      if (!stream.push(block)) await wanted.promise;
      if (pacer.isDue) await pacer.pause();
    }
    stream.push(null);
  };
  pump().catch(logging(() => stream.destroy()));
  return stream;
}

function encode(plain: Buffer): Buffer[] {
  const packed = plain.length < LEAST_BYTES ? plain : brotliCompressSync(plain, QUICKEST);
  const isSmaller = packed.length < plain.length;
  const header = Buffer.allocUnsafe(4);
  header.writeUInt32BE(isSmaller ? IS_COMPRESSED + packed.length : plain.length);
  return [header, isSmaller ? packed : plain];
}

async function* decode(inner: Duplex): AsyncGenerator<Buffer> {
  let pieces: Buffer[] = [];
  let held = 0;
  let needed = 4;
  for await (const chunk of inner.iterator({ destroyOnReturn: false })) {
    pieces.push(chunk);
    held += chunk.length;
    if (held < needed) continue;
    let rest = Buffer.concat(pieces);
    for (needed = 4; rest.length >= needed; needed = 4) {
      const header = rest.readUInt32BE();
      needed = 4 + (header % IS_COMPRESSED);
      if (needed > 4 + BLOCK_BYTES) throw new RangeError("a block is too long");
      if (rest.length < needed) break;
      const body = rest.subarray(4, needed);
      rest = rest.subarray(needed);
      yield header < IS_COMPRESSED
        ? body
        : brotliDecompressSync(body, { maxOutputLength: BLOCK_BYTES, chunkSize: 64 * KiB });
    }
    pieces = [rest];
    held = rest.length;
  }
}

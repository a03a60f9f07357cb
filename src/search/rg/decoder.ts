import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { MAX_LINE_BYTES } from "../lines.ts";
import { FileError } from "../search.ts";

const UTF8_MARK = Buffer.from("\ufeff");

function utf16At(bytes: Uint8Array, start: number): "utf-16le" | "utf-16be" | undefined {
  if (bytes[start] === 0xff) return bytes[start + 1] === 0xfe ? "utf-16le" : undefined;
  return bytes[start] === 0xfe && bytes[start + 1] === 0xff ? "utf-16be" : undefined;
}

export function startsEncoded(bytes: Uint8Array, start: number): boolean {
  return utf16At(bytes, start) !== undefined;
}

/** Reads a file by its byte order mark, as ripgrep does: UTF-16 becomes UTF-8, and the mark goes. */
export class Decoder {
  /** The first bytes, until there are enough to tell. */
  #start: Buffer | undefined = Buffer.of();
  #utf16: InstanceType<typeof TextDecoder> | undefined;

  decode(part: Buffer, isLast: boolean): Buffer {
    let bytes = part;
    if (this.#start) {
      if (this.#start.length > 0) bytes = Buffer.concat([this.#start, part]);
      this.#start = bytes.length < UTF8_MARK.length && !isLast ? bytes : undefined;
      if (this.#start) return Buffer.of();
      const encoding = utf16At(bytes, 0);
      if (encoding) this.#utf16 = new TextDecoder(encoding);
      else if (bytes[0] === UTF8_MARK[0] && UTF8_MARK.equals(bytes.subarray(0, 3))) return bytes.subarray(3);
    }
    return this.#utf16 ? Buffer.from(this.#utf16.decode(bytes, { stream: !isLast })) : bytes;
  }
}

/** For `--search-zip`: how to unpack a file, if its name says that it is compressed. */
export function unpacker(name: string): ((packed: Uint8Array) => Promise<Uint8Array>) | undefined {
  if (/\.t?gz$/.test(name))
    return (packed) =>
      promisify(gunzip)(packed, { maxOutputLength: MAX_LINE_BYTES }).catch((cause) => {
        throw new FileError(cause.message, { cause });
      });
  if (!/\.(t?bz2|t?xz|lz4|lzma|br|zstd?|Z)$/.test(name)) return undefined;
  return () => Promise.reject(new FileError("compression other than gzip is not supported"));
}

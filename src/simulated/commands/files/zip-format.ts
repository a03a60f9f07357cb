// Zip archives without the 64-bit extension. Members stay compressed, so that changing an archive costs only the change.
import { crc32, inflateRawSync } from "node:zlib";
import { Refusal } from "../../workarounds/notices.ts";
import { deflated } from "./deflate.ts";

export interface ZipMember {
  name: string;
  /** With the bits of its type. 0 if the archive was not made on Unix. */
  mode: number;
  time: Date;
  size: number;
  crc: number;
  method: number;
  isEncrypted: boolean;
  packed: Uint8Array;
}

export const STORED = 0;
const DEFLATED = 8;
const [LOCAL, CENTRAL, END] = [0x04034b50, 0x02014b50, 0x06054b50];
const UNIX = 3;
const UTF8_NAME = 0x800;
/** The extra field that has the time in seconds and in UTC. */
const UNIX_TIME = 0x5455;

export async function zipMember(
  name: string,
  mode: number,
  time: Date,
  data: Uint8Array,
  level: number,
): Promise<ZipMember> {
  const shorter = level > 0 ? await deflated(data, level) : data;
  const [method, packed] = shorter.length < data.length ? [DEFLATED, shorter] : [STORED, data];
  return { name, mode, time, size: data.length, crc: crc32(data), method, isEncrypted: false, packed };
}

export function contentOf({ name, method, packed, size, crc, isEncrypted }: ZipMember): Uint8Array {
  if (isEncrypted || (method !== STORED && method !== DEFLATED))
    throw new Refusal(isEncrypted ? "an encrypted archive" : `the compression method ${method}`);
  const data = method === STORED ? packed : inflateRawSync(packed, { maxOutputLength: size + 1 });
  if (crc32(data) !== crc) throw new Error(`${name}: bad CRC`);
  return data;
}

/** Little-endian numbers, each with its count of bytes. */
function fields(...values: [value: number, bytes: number][]): Buffer {
  const buffer = Buffer.alloc(values.reduce((sum, [, bytes]) => sum + bytes, 0));
  values.reduce((at, [value, bytes]) => buffer.writeUIntLE(value, at, bytes), 0);
  return buffer;
}

function dosTime(given: Date): number {
  const time = new Date(Math.max(given.getTime(), Date.UTC(1980, 0)));
  const day = ((time.getUTCFullYear() - 1980) << 9) | ((time.getUTCMonth() + 1) << 5) | time.getUTCDate();
  return ((day << 16) | (time.getUTCHours() << 11) | (time.getUTCMinutes() << 5) | (time.getUTCSeconds() >> 1)) >>> 0;
}

function timeOf(dos: number, extra: Buffer): Date {
  for (let at = 0; at + 9 <= extra.length; at += 4 + extra.readUInt16LE(at + 2))
    if (extra.readUInt16LE(at) === UNIX_TIME) return new Date(extra.readUInt32LE(at + 5) * 1000);
  const [year, month, day] = [1980 + (dos >>> 25), (dos >> 21) & 15, (dos >> 16) & 31];
  return new Date(Date.UTC(year, month - 1, day, (dos >> 11) & 31, (dos >> 5) & 63, (dos & 31) * 2));
}

export function packZip(members: ZipMember[]): Buffer {
  if (members.length >= 0xffff) throw new Refusal("an archive of more than 65,534 members", "use tar");
  const [body, directory]: [Uint8Array[], Uint8Array[]] = [[], []];
  let offset = 0;
  for (const { name: text, mode, time, size, crc, method, isEncrypted, packed } of members) {
    if (isEncrypted) throw new Refusal("an encrypted archive");
    const name = Buffer.from(text);
    const extra = fields([UNIX_TIME, 2], [5, 2], [1, 1], [Math.floor(time.getTime() / 1000) >>> 0, 4]);
    const common = Buffer.concat([
      fields([method === STORED ? 10 : 20, 2], [UTF8_NAME, 2], [method, 2], [dosTime(time), 4], [crc, 4]),
      fields([packed.length, 4], [size, 4], [name.length, 2], [extra.length, 2]),
    ]);
    const local = Buffer.concat([fields([LOCAL, 4]), common, name, extra]);
    body.push(local, packed);
    directory.push(fields([CENTRAL, 4], [30, 1], [mode ? UNIX : 0, 1]), common);
    directory.push(fields([0, 6], [0, 2], [mode, 2], [offset, 4]), name, extra);
    offset += local.length + packed.length;
  }
  const [listing, count] = [Buffer.concat(directory), members.length];
  const end = fields([END, 4], [0, 4], [count, 2], [count, 2], [listing.length, 4], [offset, 4], [0, 2]);
  return Buffer.concat([...body, listing, end]);
}

/** Undefined if `data` is no zip archive. */
export function unpackZip(data: Buffer): ZipMember[] | undefined {
  const end = data.lastIndexOf(fields([END, 4]));
  if (end < 0 || end + 22 > data.length) return undefined;
  const members: ZipMember[] = [];
  let at = data.readUInt32LE(end + 16);
  for (let left = data.readUInt16LE(end + 10); left > 0; left--) {
    if (at + 46 > end || data.readUInt32LE(at) !== CENTRAL) return undefined;
    const [short, long] = [(by: number) => data.readUInt16LE(at + by), (by: number) => data.readUInt32LE(at + by)];
    if ([20, 24, 42].some((by) => long(by) === 0xffff_ffff)) throw new Refusal("a Zip64 archive");
    const [local, nameEnd] = [long(42), at + 46 + short(28)];
    if (local + 30 > end) return undefined;
    const start = local + 30 + data.readUInt16LE(local + 26) + data.readUInt16LE(local + 28);
    members.push({
      name: data.toString("utf8", at + 46, nameEnd),
      mode: data[at + 5] === UNIX ? short(40) : 0,
      time: timeOf(long(12), data.subarray(nameEnd, nameEnd + short(30))),
      ...{ size: long(24), crc: long(16), method: short(10), isEncrypted: (short(8) & 1) === 1 },
      packed: data.subarray(start, start + long(20)),
    });
    at = nameEnd + short(30) + short(32);
  }
  return members;
}

/** How much smaller compression has made it, in whole percent. */
export function percentSaved(size: number, packed: number): number {
  return size === 0 ? 0 : Math.round((100 * (size - packed)) / size);
}

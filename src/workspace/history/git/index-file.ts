import { createHash } from "node:crypto";
import type { Work } from "../../../pacer.ts";
import { paced, pacedEach } from "../pacing.ts";

// Git's index, versions 2 to 4, as gitformat-index(5) describes it.

const HEADER_BYTES = 12;
/** Times, device, inode, mode, owner and size. */
const STAT_BYTES = 40;
const MODE_AT = 24;
const EXTENDED = 0x4000;
/** Assume-unchanged, and the stage. */
const MEANT_FLAGS = 0xb000;
const ENTRIES_A_STEP = 16;

/** A name as Latin-1, and what is staged for it. */
export type IndexEntry = [name: string, staged: string];

/** Gives `index`, or another file beside it. Empty if there is none, and undefined if it cannot be read. */
export type ReadBeside = (name: string) => Promise<Buffer | undefined>;

/** In order. No index is an empty one. Undefined if it is none that we can read. */
export async function readIndex(read: ReadBeside, idBytes: number): Promise<IndexEntry[] | undefined> {
  const bytes = await read("index");
  if (bytes?.length === 0) return [];
  const own = bytes && (await paced(parse(bytes, idBytes)));
  const sharedId = own?.link?.toString("hex", 0, idBytes) ?? "0";
  if (!own?.link || /^0+$/.test(sharedId)) return own?.entries;
  const sharedBytes = await read(`sharedindex.${sharedId}`);
  const shared = sharedBytes && (await paced(parse(sharedBytes, idBytes)));
  return shared && paced(joinSplit(shared.entries, own.entries, own.link.subarray(idBytes)));
}

/** The same text for two indexes that stage the same, whatever they have cached of the files. */
export async function stagedDigest(read: ReadBeside, idBytes: number): Promise<string | undefined> {
  const entries = await readIndex(read, idBytes);
  const hash = createHash("sha256");
  await pacedEach(entries ?? [], ([name, staged]) => hash.update(`${name}\0${staged}\0`));
  return entries && hash.digest("hex");
}

/** A split index has two bitmaps, of the shared entries that it removes and of those that its first ones replace. */
function* joinSplit(shared: IndexEntry[], own: IndexEntry[], bitmaps: Buffer): Work<IndexEntry[]> {
  const removed = readBitmap(bitmaps, shared.length);
  const replaced = readBitmap(bitmaps.subarray(removed.bytes), shared.length);
  const entries: IndexEntry[] = [];
  let used = 0;
  for (const [index, [name, staged]] of shared.entries()) {
    const entry: IndexEntry = [name, replaced.bits[index] ? (own[used++]?.[1] ?? "") : staged];
    if (!removed.bits[index]) entries.push(entry);
    if (index % ENTRIES_A_STEP === 0) yield;
  }
  return entries.concat(own.slice(used)).sort(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0));
}

/** EWAH: words of 64 bits. A marker tells of a run of equal words, and of how many literal ones follow it. */
function readBitmap(bytes: Buffer, length: number): { bits: Uint8Array; bytes: number } {
  const bits = new Uint8Array(length);
  const end = bytes.length < 8 ? 0 : Math.min(8 + 8 * bytes.readUInt32BE(4), bytes.length);
  for (let [at, bit, literals] = [8, 0, 0]; at + 8 <= end; at += 8) {
    const word = bytes.readBigUInt64BE(at);
    if (literals-- > 0) {
      for (let place = 0n; place < 64n; place++) bits[bit++] = Number((word >> place) & 1n);
    } else {
      const run = 64 * Number((word >> 1n) & 0xffff_ffffn);
      bits.fill(Number(word & 1n), bit, bit + run);
      bit += run;
      literals = Number(word >> 33n);
    }
  }
  return { bits, bytes: end + 4 };
}

/** `link` is the extension that a split index has. */
function* parse(bytes: Buffer, idBytes: number): Work<{ entries: IndexEntry[]; link?: Buffer } | undefined> {
  const entries: IndexEntry[] = [];
  if (bytes.length < HEADER_BYTES + idBytes || bytes.toString("latin1", 0, 4) !== "DIRC") return undefined;
  const version = bytes.readUInt32BE(4);
  if (version < 2 || version > 4) return undefined;
  const last = bytes.length - idBytes;
  let [at, name] = [HEADER_BYTES, ""];
  for (let left = bytes.readUInt32BE(8); left > 0; left--) {
    const flagsAt = at + STAT_BYTES + idBytes;
    if (flagsAt + 4 > last) return undefined;
    const flags = bytes.readUInt16BE(flagsAt);
    const more = flags & EXTENDED ? bytes.readUInt16BE(flagsAt + 2) : 0;
    const staged = `${bytes.readUInt32BE(at + MODE_AT)} ${bytes.toString("hex", at + STAT_BYTES, flagsAt)} ${flags & MEANT_FLAGS} ${more}`;
    let start = flagsAt + (flags & EXTENDED ? 4 : 2);
    let kept = "";
    if (version === 4) {
      // The name begins as the one before it, less so many bytes.
      let dropped = -1;
      do dropped = (dropped + 1) * 128 + ((bytes[start] ?? 0) & 127);
      while ((bytes[start++] ?? 0) & 128);
      kept = name.slice(0, Math.max(0, name.length - dropped));
    }
    const end = bytes.indexOf(0, start);
    if (end < 0) return undefined;
    name = kept + bytes.toString("latin1", start, end);
    entries.push([name, staged]);
    at = version === 4 ? end + 1 : at + ((end - at + 8) & ~7);
    if (left % ENTRIES_A_STEP === 0) yield;
  }
  for (; at + 8 <= last; at += 8 + bytes.readUInt32BE(at + 4)) {
    if (bytes.toString("latin1", at, at + 4) === "link")
      return { entries, link: bytes.subarray(at + 8, at + 8 + bytes.readUInt32BE(at + 4)) };
  }
  return { entries };
}

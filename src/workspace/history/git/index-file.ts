import { createHash } from "node:crypto";
import type { Work } from "../../../pacer.ts";

// Git's index, versions 2 to 4, as gitformat-index(5) describes it.

const HEADER_BYTES = 12;
/** Times, device, inode, mode, owner and size. */
const STAT_BYTES = 40;
const MODE_AT = 24;
const EXTENDED = 0x4000;
/** Assume-unchanged, and the stage. */
const MEANT_FLAGS = 0xb000;
const ENTRIES_A_STEP = 16;

/** How long the object ids of a repository are, from the text of its `config`. */
export function idBytesOf(config: string): number {
  return /^\s*objectformat\s*=\s*"?sha256/im.test(config) ? 32 : 20;
}

/**
 * Shows `visit` each entry: its name as Latin-1, and what is staged for it. Returns the id of the shared index, if it is
 * a split one, or else "". Undefined if it is no index that we can read.
 */
export function* readIndex(
  bytes: Buffer,
  idBytes: number,
  visit: (name: string, staged: string) => void,
): Work<string | undefined> {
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
    visit(name, staged);
    at = version === 4 ? end + 1 : at + ((end - at + 8) & ~7);
    if (left % ENTRIES_A_STEP === 0) yield;
  }
  for (; at + 8 <= last; at += 8 + bytes.readUInt32BE(at + 4)) {
    if (bytes.toString("latin1", at, at + 4) === "link")
      return bytes.toString("hex", at + 8, at + 8 + bytes.readUInt32BE(at + 4));
  }
  return "";
}

/** The same text for two indexes that stage the same, whatever they have cached of the files. No index is an empty one. */
export function* stagedDigest(bytes: Buffer, idBytes: number): Work<string> {
  const hash = createHash("sha256");
  const shared =
    bytes.length === 0 ? "" : yield* readIndex(bytes, idBytes, (name, staged) => hash.update(`${name}\0${staged}\0`));
  return hash.update(shared ?? bytes).digest("hex");
}

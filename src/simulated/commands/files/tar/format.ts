// Tar archives: GNU's format is written, byte for byte as GNU's tar does; ustar and pax are read too.

export type MemberType = "file" | "directory" | "symlink" | "hardlink" | "other";

export interface Member {
  /** A folder's ends in a slash. */
  name: string;
  type: MemberType;
  mode: number;
  /** In seconds. */
  mtime: number;
  target: string;
  owner: Account;
  group: Account;
  data: Uint8Array;
}

export interface Account {
  name: string;
  id: number;
}

const BLOCK = 512;
const RECORD = 20 * BLOCK;
const NAME_BYTES = 100;
const FLAGS: Record<MemberType, string> = { file: "0", hardlink: "1", symlink: "2", directory: "5", other: "6" };
const ROOT: Account = { name: "root", id: 0 };

function checksum(header: Buffer): number {
  return header.reduce((sum, byte, at) => sum + (at >= 148 && at < 156 ? 32 : byte), 0);
}

function blocksOf(member: Member, flag: string): Uint8Array[] {
  const { name, mode, mtime, target, owner, group, data } = member;
  const header = Buffer.alloc(BLOCK);
  const octal = (value: number, at: number, digits: number): number =>
    header.write(Math.max(0, value).toString(8).padStart(digits, "0"), at, digits);
  Buffer.from(name).copy(header, 0, 0, NAME_BYTES);
  for (const [index, value] of [mode, owner.id, group.id].entries()) octal(value, 100 + 8 * index, 7);
  octal(data.length, 124, 11);
  octal(mtime, 136, 11);
  header.write(flag, 156);
  Buffer.from(target).copy(header, 157, 0, NAME_BYTES);
  header.write("ustar  ", 257);
  header.write(owner.name, 265, 31);
  header.write(group.name, 297, 31);
  octal(checksum(header), 148, 6);
  header.write(" ", 155);
  return [header, data, Buffer.alloc(-data.length & (BLOCK - 1))];
}

/** A text that does not fit in a header goes before it, as a member of its own. */
function longText(text: string, flag: "K" | "L"): Uint8Array[] {
  if (Buffer.byteLength(text) <= NAME_BYTES) return [];
  const holder = { name: "././@LongLink", mode: 0o644, mtime: 0, target: "", owner: ROOT, group: ROOT };
  return blocksOf({ ...holder, type: "other", data: Buffer.from(`${text}\0`) }, flag);
}

export function pack(members: Member[]): Buffer {
  const parts = members.flatMap((member) => [
    ...longText(member.target, "K"),
    ...longText(member.name, "L"),
    ...blocksOf(member, FLAGS[member.type]),
  ]);
  const length = parts.reduce((sum, part) => sum + part.length, 2 * BLOCK);
  return Buffer.concat(parts, Math.ceil(length / RECORD) * RECORD);
}

function textIn(bytes: Buffer, at = 0, length = bytes.length): string {
  const field = bytes.subarray(at, at + length);
  return field.toString("utf8", 0, field.includes(0) ? field.indexOf(0) : length);
}

function numberIn(header: Buffer, at: number, length: number): number {
  if (header[at] === 0x80) return header.readUIntBE(at + length - 6, 6);
  return Number.parseInt(textIn(header, at, length).trim() || "0", 8);
}

/** Each record is `LENGTH key=value\n`. */
function paxRecords(data: Buffer): [string, string][] {
  const records: [string, string][] = [];
  for (let at = 0, length = 0; at < data.length; at += length) {
    length = Number.parseInt(data.toString("latin1", at, at + 20), 10);
    const [, key, value = ""] = /^\d+ ([^=]+)=(.*)\n$/s.exec(data.toString("utf8", at, at + length)) ?? [];
    if (key === undefined) throw new Error("Malformed extended header");
    records.push([key, value]);
  }
  return records;
}

/** Throws where the archive is damaged, once it has given the members before that. */
export function* unpack(archive: Buffer): Generator<Member> {
  const extended = new Map<string, string>();
  for (let at = 0; at < archive.length; ) {
    const header = archive.subarray(at, at + BLOCK);
    if (header.length === BLOCK && header.every((byte) => byte === 0)) return;
    if (header.length < BLOCK || numberIn(header, 148, 8) !== checksum(header))
      throw new Error(at === 0 ? "This does not look like a tar archive" : "Unexpected end of archive");
    const flag = textIn(header, 156, 1) || "0";
    const size = /[125]/.test(flag) ? 0 : numberIn(header, 124, 12);
    const data = archive.subarray(at + BLOCK, at + BLOCK + size);
    if (!(size >= 0 && data.length === size)) throw new Error("Unexpected EOF in archive");
    at += BLOCK + Math.ceil(size / BLOCK) * BLOCK;
    if (flag === "L" || flag === "K") extended.set(flag === "L" ? "path" : "linkpath", textIn(data));
    if (flag === "x") for (const [key, value] of paxRecords(data)) extended.set(key, value);
    if (/[LKxgV]/.test(flag)) continue;
    const prefix = textIn(header, 257, 6) === "ustar" ? textIn(header, 345, 155) : "";
    const name = extended.get("path") ?? (prefix && `${prefix}/`) + textIn(header, 0, NAME_BYTES);
    const types = Object.keys(FLAGS) as MemberType[];
    const type = types.find((each) => FLAGS[each] === flag.replace("7", "0")) ?? "other";
    const isSparse = [...extended.keys()].some((key) => key.startsWith("GNU.sparse"));
    yield {
      name,
      type: isSparse ? "other" : type === "file" && name.endsWith("/") ? "directory" : type,
      mode: numberIn(header, 100, 8) & 0o7777,
      mtime: Number(extended.get("mtime") ?? numberIn(header, 136, 12)),
      target: extended.get("linkpath") ?? textIn(header, 157, NAME_BYTES),
      owner: { id: numberIn(header, 108, 8), name: textIn(header, 265, 32) },
      group: { id: numberIn(header, 116, 8), name: textIn(header, 297, 32) },
      data,
    };
    extended.clear();
  }
}

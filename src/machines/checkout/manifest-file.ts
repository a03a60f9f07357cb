import { closeSync, constants, openSync, renameSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { uptime } from "node:os";
import { crc32 } from "node:zlib";
import { logCaught } from "../../debug.ts";
import { isGone, lstatIfAny } from "../../host/folder.ts";
import { Pacer } from "../../pacer.ts";
import { type Extent, HASH_CHARACTERS, type Version } from "../../workspace/index.ts";
import { type Entry, Manifest, type ManifestEdit, newEntry, walk } from "./manifest.ts";
import { typeOf } from "./stamp.ts";

// Lines of JSON, each behind its checksum, with edits in the order in which they came. Each row is true by itself, so
// a file that is cut short or out of date costs work and nothing else.

/** The manifest equals the workspace at `version`, but for the `stale` paths. */
export interface Base {
  version: Version;
  stale: string[];
}

type Row =
  | [path: string]
  | [
      path: string,
      flags: number,
      mode: number,
      mtime: number,
      ino: string,
      ctimeNs: string,
      mtimeNs: string,
      size: number,
      diskMode: number,
      content: string | readonly Extent[],
      hashes: readonly string[],
    ];

interface Line {
  header?: { format: number; bootedAt: number };
  rows?: Row[];
  base?: Base;
}

const FORMAT = 1;
const ROWS_PER_LINE = 500;
const ROLES = ["tracked", "local", "implied"] as const;
const LINKED = 4;
const UNSETTLED = 8;
const SAME_BOOT_MS = 5000;

/** Keeps a manifest between processes. */
export class ManifestFile {
  readonly #path: string;
  /** How many rows and lines it holds. Infinity if it is not fit to be added to. */
  #length = Number.POSITIVE_INFINITY;
  #lastBase = "";

  constructor(path: string) {
    this.#path = path;
  }

  get exists(): boolean {
    return lstatIfAny(this.#path) !== undefined;
  }

  async load(): Promise<{ manifest: Manifest; base?: Base }> {
    const bytes = await readFile(this.#path).catch((error) => {
      logCaught(error);
      if (isGone(error)) return Buffer.alloc(0);
      throw error;
    });
    const manifest = new Manifest();
    const pacer = new Pacer();
    let base: Base | undefined;
    let hasRebooted = true;
    let length = 0;
    let start = 0;
    for (let end = bytes.indexOf("\n"); end >= 0; start = end + 1, end = bytes.indexOf("\n", start)) {
      const line = decode(bytes.subarray(start, end));
      if (!line || (start === 0 && line.header?.format !== FORMAT)) break;
      // Nothing is flushed, so after a power cut a file may have its stamp and lack its bytes.
      if (line.header) hasRebooted = Math.abs(line.header.bootedAt - bootedAt()) > SAME_BOOT_MS;
      for (const row of line.rows ?? []) applyRow(manifest, row, hasRebooted);
      manifest.takeEdits();
      base = line.base;
      length += line.rows?.length ?? 1;
      if (pacer.isDue) await pacer.pause();
    }
    if (start < bytes.length) return { manifest, base: base && { ...base, stale: ["/"] } };
    if (!hasRebooted) this.#length = length;
    this.#lastBase = JSON.stringify(base) ?? "";
    return { manifest, base };
  }

  /** Leaves it empty, and there. */
  clear(): void {
    writeFileSync(this.#path, "", { mode: 0o600 });
    this.#length = Number.POSITIVE_INFINITY;
  }

  /** Nobody may change the manifest meanwhile. */
  async save(manifest: Manifest, base: Base): Promise<void> {
    const edits = manifest.takeEdits();
    const length = this.#length + edits.length + 1;
    const lastBase = this.#lastBase;
    this.#lastBase = JSON.stringify(base);
    if (length < Number.POSITIVE_INFINITY && edits.length === 0 && lastBase === this.#lastBase) return;
    this.#length = Number.POSITIVE_INFINITY;
    if (length <= 2 * manifest.size + 1000) {
      await write(this.#path, constants.O_WRONLY | constants.O_APPEND, {}, edits, base);
      this.#length = length;
      return;
    }
    const draft = `${this.#path}.new`;
    await write(draft, "w", { header: { format: FORMAT, bootedAt: bootedAt() } }, walk("/", manifest.get("/")), base);
    renameSync(draft, this.#path);
    this.#length = manifest.size;
  }
}

async function write(
  path: string,
  flags: string | number,
  first: Line,
  edits: Iterable<ManifestEdit>,
  base: Base,
): Promise<void> {
  const pacer = new Pacer();
  const file = openSync(path, flags, 0o600);
  try {
    // Until the last line is there, nothing is known to equal the workspace.
    const partial = { ...base, stale: ["/"] };
    let line: Line & { rows: Row[] } = { ...first, rows: [] };
    for (const edit of edits) {
      if (line.rows.push(toRow(edit)) < ROWS_PER_LINE) continue;
      writeFileSync(file, encode({ ...line, base: partial }));
      line = { rows: [] };
      if (pacer.isDue) await pacer.pause();
    }
    writeFileSync(file, encode({ ...line, base }));
  } finally {
    closeSync(file);
  }
}

function encode(line: Line): string {
  const json = JSON.stringify(line);
  return `${crc32(json).toString(16).padStart(8, "0")}${json}\n`;
}

function decode(bytes: Buffer): Line | undefined {
  const json = bytes.subarray(8);
  const isIntact = json.length > 0 && Number.parseInt(bytes.toString("latin1", 0, 8), 16) === crc32(json);
  return isIntact ? JSON.parse(json.toString()) : undefined;
}

function toRow([path, entry]: ManifestEdit): Row {
  if (!entry) return [path];
  const { mode, mtime, stamp, hashes } = entry;
  const flags = ROLES.indexOf(entry.role) | (entry.linked ? LINKED : 0) | (entry.unsettled ? UNSETTLED : 0);
  const content = entry.type === "file" ? entry.extents : entry.target;
  const { ino, ctimeNs, mtimeNs, size } = stamp;
  return [path, flags, mode, mtime, `${ino}`, `${ctimeNs}`, `${mtimeNs}`, size, stamp.mode, content, hashes];
}

function applyRow(manifest: Manifest, row: Row, unsettle: boolean): void {
  if (row.length === 1) {
    manifest.delete(row[0]);
    return;
  }
  const [path, flags, mode, mtime, ino, ctimeNs, mtimeNs, size, diskMode, content, hashes] = row;
  const stamp = { ino: BigInt(ino), ctimeNs: BigInt(ctimeNs), mtimeNs: BigInt(mtimeNs), size, mode: diskMode };
  const isFile = typeof content !== "string";
  const entry = newEntry(typeOf(diskMode) as Entry["type"], stamp, {
    mode,
    mtime,
    target: isFile ? "" : content,
    extents: isFile ? content : undefined,
    // A manifest that the last release left has all 256 bits.
    hashes: isFile ? hashes.map((hash) => hash.slice(0, HASH_CHARACTERS)) : undefined,
    linked: (flags & LINKED) !== 0,
    unsettled: unsettle || (flags & UNSETTLED) !== 0,
    role: ROLES[flags % LINKED],
  });
  manifest.set(path, entry);
}

function bootedAt(): number {
  return Math.round(Date.now() - uptime() * 1000);
}

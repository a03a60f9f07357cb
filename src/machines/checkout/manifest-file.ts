import { closeSync, constants, openSync, renameSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { uptime } from "node:os";
import { crc32 } from "node:zlib";
import { HASH_CHARACTERS } from "../../chunker.ts";
import { logCaught } from "../../debug.ts";
import { isGone, lstatIfAny } from "../../host/folder.ts";
import { Pacer } from "../../pacer.ts";
import { Manifest, type ManifestEdit, walk } from "../../supervisor/protocol/checkout/manifest.ts";
import { applyEdit, fromRow, type Row, toRow } from "../../supervisor/protocol/checkout/rows.ts";
import type { Version } from "../../workspace/index.ts";

// Lines of JSON, each behind its checksum, with edits in the order in which they came. Each row is true by itself, so
// a file that is cut short or out of date costs work and nothing else. A line without a base rests on unconfirmed
// writes: a later line with one confirms it, and else each of its rows must be compared with the workspace.

/** The manifest equals the workspace at `version`, but for the `stale` paths. */
export interface Base {
  version: Version;
  stale: string[];
}

export interface Loaded {
  manifest: Manifest;
  base?: Base;
  /** The edits after the last base, which the manifest has not taken. */
  tentative: ManifestEdit[];
}

interface Line {
  header?: { format: number; bootedAt: number; boot?: string };
  rows?: Row[];
  base?: Base;
}

const FORMAT = 1;
const ROWS_PER_LINE = 500;
const SAME_BOOT_MS = 5000;

/** Keeps a manifest between processes. */
export class ManifestFile {
  readonly #path: string;
  readonly #boot: string | undefined;
  /** How many rows and lines it holds. Infinity if it is not fit to be added to. */
  #length = Number.POSITIVE_INFINITY;
  #lastBase = "";

  /** `boot` names the present run of a remote machine. */
  constructor(path: string, boot?: string) {
    this.#path = path;
    this.#boot = boot;
  }

  get exists(): boolean {
    return lstatIfAny(this.#path) !== undefined;
  }

  async load(): Promise<Loaded> {
    const bytes = await readFile(this.#path).catch((error) => {
      logCaught(error);
      if (isGone(error)) return Buffer.alloc(0);
      throw error;
    });
    const manifest = new Manifest();
    const pacer = new Pacer();
    let base: Base | undefined;
    let tentative: ManifestEdit[] = [];
    let hasRebooted = true;
    let length = 0;
    let start = 0;
    for (let end = bytes.indexOf("\n"); end >= 0; start = end + 1, end = bytes.indexOf("\n", start)) {
      const line = decode(bytes.subarray(start, end));
      if (!line || (start === 0 && line.header?.format !== FORMAT)) break;
      // Nothing is flushed, so after a power cut a file may have its stamp and lack its bytes.
      if (line.header)
        hasRebooted = this.#boot
          ? line.header.boot !== this.#boot
          : Math.abs(line.header.bootedAt - bootedAt()) > SAME_BOOT_MS;
      for (const row of line.rows ?? []) tentative.push(editOf(row, hasRebooted));
      if (line.base) {
        for (const edit of tentative) applyEdit(manifest, edit);
        manifest.takeEdits();
        tentative = [];
        base = line.base;
      }
      length += line.rows?.length ?? 1;
      if (pacer.isDue) await pacer.pause();
    }
    if (start < bytes.length || tentative.length > 0)
      return { manifest, base: base && { ...base, stale: ["/"] }, tentative };
    if (!hasRebooted) this.#length = length;
    this.#lastBase = JSON.stringify(base) ?? "";
    return { manifest, base, tentative };
  }

  /** Leaves it empty, and there. */
  clear(): void {
    writeFileSync(this.#path, "", { mode: 0o600 });
    this.#length = Number.POSITIVE_INFINITY;
  }

  /** The next save adds nothing to it, and writes another. */
  startAfresh(): void {
    this.#length = Number.POSITIVE_INFINITY;
  }

  /** Without `base`, the edits are tentative. Nobody may change the manifest meanwhile. */
  async save(manifest: Manifest, base: Base | undefined): Promise<void> {
    if (!base && manifest.edits.length === 0) return;
    const edits = manifest.takeEdits();
    const length = this.#length + edits.length + 1;
    const lastBase = this.#lastBase;
    this.#lastBase = JSON.stringify(base) ?? "";
    if (length < Number.POSITIVE_INFINITY && edits.length === 0 && lastBase === this.#lastBase) return;
    this.#length = Number.POSITIVE_INFINITY;
    if (length <= 2 * manifest.size + 1000 || (!base && length < Number.POSITIVE_INFINITY)) {
      await write(this.#path, constants.O_WRONLY | constants.O_APPEND, {}, edits, base);
      this.#length = length;
      return;
    }
    const draft = `${this.#path}.new`;
    await write(
      draft,
      "w",
      { header: { format: FORMAT, bootedAt: bootedAt(), boot: this.#boot } },
      walk("/", manifest.get("/")),
      base,
    );
    renameSync(draft, this.#path);
    this.#length = manifest.size;
  }
}

async function write(
  path: string,
  flags: string | number,
  first: Line,
  edits: Iterable<ManifestEdit>,
  base: Base | undefined,
): Promise<void> {
  const pacer = new Pacer();
  const file = openSync(path, flags, 0o600);
  try {
    // Until the last line is there, nothing is known to equal the workspace.
    const partial = base && { ...base, stale: ["/"] };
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

function editOf(row: Row, unsettle: boolean): ManifestEdit {
  const edit = fromRow(row);
  const [, entry] = edit;
  if (entry && unsettle) entry.unsettled = true;
  // A manifest that the last release left has all 256 bits.
  if (entry?.hashes.length) entry.hashes = entry.hashes.map((hash) => hash.slice(0, HASH_CHARACTERS));
  return edit;
}

function bootedAt(): number {
  return Math.round(Date.now() - uptime() * 1000);
}

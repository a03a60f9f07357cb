import { Pacer } from "../../pacer.ts";
import { type Extent, NO_CHUNK, sameExtents, sizeOf } from "../../supervisor/protocol/checkout/manifest.ts";
import { malformed } from "../../supervisor/protocol/checkout/records.ts";
import { Meter, type TransferOptions, type Upload } from "../../workspace/index.ts";
import { type Disk, Exchange } from "./exchange.ts";
import type { Change, IncomingScan } from "./incoming-scan.ts";

interface IntakeOptions extends Pick<TransferOptions, "signal" | "onProgress"> {
  onBusy?(): void;
}

/** The places at which one chunk is still to be named. */
type Lacking = Map<string, { path: string; extent: Extent }[]>;

interface Request {
  lacking: Lacking;
  exchange: Pick<Exchange, "close"> & { reader: Pick<Exchange["reader"], "next"> };
}

const HASHES_PER_REQUEST = 4000;
const REQUESTS_AHEAD = 2;

/**
 * Gives each file of a scan extents that an edit may name, and uploads what the workspace lacks. Machine rule 1: a hash
 * does for the bytes only if a file of this workspace has them, and all other bytes are hashed here.
 */
export class Intake {
  /** The files of which the workspace lacks a chunk that the supervisor has not kept. They must be scanned again. */
  readonly incomplete = new Set<string>();
  readonly #disk: Disk;
  readonly #upload: Upload;
  readonly #scan: IncomingScan;
  readonly #options: IntakeOptions;
  readonly #meter: Meter;
  readonly #pacer: Pacer;
  #lacking: Lacking = new Map();
  /** The supervisor reads these while the chunks before them are taken in. */
  readonly #asked: Request[] = [];

  constructor(disk: Disk, scan: IncomingScan, upload: Upload, options: IntakeOptions) {
    this.#disk = disk;
    this.#upload = upload;
    this.#scan = scan;
    this.#options = options;
    this.#meter = new Meter(scan.start, { onProgress: options.onProgress });
    this.#pacer = new Pacer(options.signal, options.onBusy);
  }

  async run(): Promise<void> {
    const scan = this.#scan;
    try {
      for (let done = 0; ; await scan.receive()) {
        for (; done < scan.changes.length; done++) await this.#take(scan.changes[done] as Change);
        await this.#ask(scan.end ? 0 : REQUESTS_AHEAD);
        if (scan.end) return this.#meter.finish();
      }
    } finally {
      for (const { exchange } of this.#asked) exchange.close();
    }
  }

  async #take({ path, before, after }: Change): Promise<void> {
    if (!after || after.type === "directory") return;
    const upload = this.#upload;
    const { extents, hashes } = after;
    if (extents[0]?.[0] !== NO_CHUNK) {
      const isKept = (before && sameExtents(before.extents, extents)) || extents.every(upload.holds);
      if (!isKept || upload.isDamaged(extents)) this.incomplete.add(path);
      this.#meter.advance(1, sizeOf(extents));
      if (this.#pacer.isDue) await this.#pacer.pause();
      return;
    }
    upload.checkSize(sizeOf(extents));
    for (const [index, extent] of extents.entries()) {
      const hash = hashes[index] as string;
      const others = this.#lacking.get(hash) ?? this.#asked.find(({ lacking }) => lacking.has(hash))?.lacking.get(hash);
      const found = others ? undefined : upload.find(hash, extent[1]);
      if (found !== undefined) this.#name(extent, found);
      else if (others) others.push({ path, extent });
      else this.#lacking.set(hash, [{ path, extent }]);
      if (this.#lacking.size >= HASHES_PER_REQUEST) await this.#ask(REQUESTS_AHEAD);
      if (this.#pacer.isDue) await this.#pacer.pause();
    }
    this.#meter.advance(1, 0);
  }

  /** Asks for what is lacking, and takes in the answers to all but the last `ahead` requests. */
  async #ask(ahead: number): Promise<void> {
    const lacking = this.#lacking;
    this.#lacking = new Map();
    if (lacking.size > 0) this.#asked.push({ lacking, exchange: this.#request([...lacking.keys()]) });
    while (this.#asked.length > ahead) await this.#takeIn(this.#asked.shift() as Request);
  }

  #request(hashes: string[]): Request["exchange"] {
    const sent = this.#scan.end?.chunks;
    if (!sent || !hashes.every((hash) => Object.hasOwn(sent, hash)))
      return new Exchange(this.#disk, "read", hashes, this.#options.onBusy);
    const chunks = hashes.map((hash) => Buffer.from(sent[hash] as string, "base64"));
    return { reader: { next: async () => chunks.shift() }, close() {} };
  }

  async #takeIn({ lacking, exchange }: Request): Promise<void> {
    try {
      for (const [hash, places] of lacking) {
        const bytes = await exchange.reader.next();
        if (
          bytes !== null &&
          !(bytes instanceof Uint8Array && places.every(({ extent }) => extent[1] === bytes.length))
        ) {
          throw malformed("other bytes than it had named");
        }
        const chunk = bytes ? await this.#upload.add(bytes, hash) : undefined;
        for (const { path, extent } of places) {
          if (chunk === undefined) this.incomplete.add(path);
          else this.#name(extent, chunk);
        }
        if (this.#pacer.isDue) await this.#pacer.pause();
      }
    } finally {
      exchange.close();
    }
  }

  #name(extent: Extent, chunk: number): void {
    extent[0] = chunk;
    this.#meter.advance(0, extent[1]);
  }
}

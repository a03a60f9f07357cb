import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { Cursor } from "../../host/cursor.ts";
import { ACCESS, Folder, lstatIfAny } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { Pacer } from "../../pacer.ts";
import type { SupervisorConfig } from "../config.ts";
import { type Gate, gateOf, unlessClosed } from "../gates.ts";
import type { Guests } from "../guests.ts";
import { Manifest } from "../protocol/checkout/manifest.ts";
import type {
  ArrivedRequest,
  DirtRequest,
  DiscardRequest,
  Gated,
  ImplyRequest,
  Note,
  RecallRequest,
  RenameRequest,
  ScanRequest,
  StepRecord,
  UpdateRequest,
} from "../protocol/checkout/messages.ts";
import { type PathRules, pathRules, type RuleSource } from "../protocol/checkout/path-rules.ts";
import { RecordReader, RecordWriter } from "../protocol/checkout/records.ts";
import { applyEdit, digestOf, fromRow, type Row, toRow } from "../protocol/checkout/rows.ts";
import { typeOf } from "../protocol/checkout/stamp.ts";
import type { Channel, Handler, Handlers } from "../protocol/peer.ts";
import { unlockRoot } from "../root-mode.ts";
import { noteIfArrived } from "./arrivals.ts";
import { Capture } from "./capture.ts";
import { ChunkShelf } from "./chunk-shelf.ts";
import { clockAfter } from "./clock.ts";
import { discardDirt, isDirt } from "./dirt.ts";
import { adoptFolder, imply } from "./implied-folders.ts";
import { readCopy, writeCopy } from "./manifest-copy.ts";
import { rename } from "./rename.ts";
import { type Pass, scan } from "./scan.ts";
import { StepContents } from "./step-contents.ts";
import { DRAFT_PREFIX, type Step, Update } from "./update.ts";

interface Place extends Pick<SupervisorConfig, "root" | "drafts" | "apart" | "copy"> {
  /** Throws if the checkout has vanished, where no server can see that for itself. One that holds nothing that `isWanted` may be made anew. */
  check?(isWanted?: boolean): void;
}

/** One request's channel. */
interface Exchange {
  channel: Channel;
  reader: RecordReader;
  writer: RecordWriter;
  gate?: Gate;
}

const SIGN_OF_LIFE_MS = 100;

/** The requests of protocol/checkout/messages.ts. `threadFile` is this program, or null where it has no file of its own. */
export function checkoutHandlers(
  place: Place,
  guests: Guests,
  threadFile: string | null = process.argv[1] ?? null,
): Handlers {
  return new CheckoutService(place, guests, threadFile ?? undefined).handlers;
}

/** All that touches a checkout's files. */
export class CheckoutService {
  readonly #place: Place;
  readonly #guests: Guests;
  readonly #threadFile: string | undefined;
  #manifest = new Manifest();
  #rules: PathRules | undefined;
  #shelf: ChunkShelf | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(place: Place, guests: Guests, threadFile: string | undefined) {
    this.#place = place;
    this.#guests = guests;
    this.#threadFile = threadFile;
  }

  get handlers(): Handlers {
    return {
      "checkout.load": this.#inTurn(this.#load),
      "checkout.recall": this.#inTurn(this.#recall),
      "checkout.shut": ({ gate = "" }: Gated) => gateOf(gate).opened.resolve(false),
      "checkout.edit": this.#inTurn(this.#edit),
      "checkout.discard": this.#inTurn(this.#discard),
      "checkout.imply": this.#inTurn(this.#imply),
      "checkout.rename": this.#inTurn(this.#rename),
      "checkout.update": this.#inTurn(this.#update),
      "checkout.arrived": this.#inTurn(this.#arrived),
      "checkout.dirt": this.#inTurn(this.#dirt),
      "checkout.scan": this.#inTurn(this.#scan),
      "checkout.read": (hashes: string[], channel: Channel) => this.#read(hashes, new RecordWriter(channel)),
    };
  }

  /** For the next supervisor. */
  leaveCopy(): void {
    if (this.#place.copy && this.#rules) writeCopy(this.#place.copy, this.#manifest);
  }

  /** A request's first record is its argument. A displaced server's last request may still be running. */
  #inTurn<Request>(work: (request: Request, exchange: Exchange) => Promise<void>): Handler {
    return (_: unknown, channel: Channel) => {
      const exchange: Exchange = { channel, reader: new RecordReader(channel), writer: new RecordWriter(channel) };
      const done = this.#turn.then(async () => {
        const request = await exchange.reader.next();
        const { gate: id, force }: Gated = request ?? {};
        const gate = id === undefined ? undefined : gateOf(id);
        if (gate?.isSpoiled && !force) throw new FsError("ESTALE", "the checkout was not as it had been left");
        try {
          await work.call(this, request as Request, { ...exchange, gate });
        } catch (error) {
          if (gate) gate.isSpoiled = true;
          throw error;
        }
      });
      this.#turn = done.catch(logCaught);
      return done;
    };
  }

  async #load(source: RuleSource, exchange: Exchange): Promise<void> {
    await this.#clearDrafts();
    this.#rules = pathRules(source);
    this.#manifest = new Manifest();
    await this.#edit(null, exchange);
  }

  async #recall({ rules, digest }: RecallRequest, { writer }: Exchange): Promise<void> {
    const { copy } = this.#place;
    if (copy && !this.#rules) this.#manifest = readCopy(copy);
    const isSame = (await digestOf(this.#manifest)) === digest;
    if (isSame) await this.#clearDrafts();
    this.#rules = isSame ? pathRules(rules) : undefined;
    writer.value(isSame);
    await writer.flush();
  }

  async #clearDrafts(): Promise<void> {
    const { root, drafts, apart = [] } = this.#place;
    // Beside the root, its parent is the home, which must not come back after a destroy.
    if (!lstatIfAny(drafts)) mkdirSync(drafts, { recursive: drafts.startsWith(`${root}/`) });
    const parent = new Folder(dirname(drafts), ACCESS.write);
    try {
      await removeTree(parent, basename(drafts), new Pacer());
      mkdirSync(drafts);
    } finally {
      parent.close();
    }
    for (const folder of apart.map((path) => join(root, path))) {
      for (const name of readdirSync(folder)) if (name.startsWith(DRAFT_PREFIX)) rmSync(join(folder, name));
    }
  }

  /** A server need not wait for it, so after a failure nothing works until the next `load`. */
  async #edit(_: unknown, { reader }: Exchange): Promise<void> {
    const rules = this.#rules;
    this.#rules = undefined;
    for (let row = await reader.next(); row; row = await reader.next()) applyEdit(this.#manifest, fromRow(row as Row));
    this.#manifest.takeEdits();
    this.#rules = rules;
  }

  #discard({ depth, keep }: DiscardRequest, exchange: Exchange): Promise<void> {
    this.#place.check?.(false);
    return this.#change(exchange, true, async (pass) => {
      for (const path of keep) adoptFolder(pass, path);
      const found = await scan(pass, { depth });
      for (const { folder, name } of found.unsupported) {
        if (name !== ".") await removeTree(pass.cursor.folder(folder), name, pass.pacer);
      }
      await discardDirt(pass, found);
    });
  }

  async #imply({ folders, isQuiet }: ImplyRequest, exchange: Exchange): Promise<void> {
    await this.#change(exchange, isQuiet, async (pass) => {
      for (const path of folders) await imply(pass, path);
    });
    exchange.gate?.opened.resolve(true);
  }

  #rename({ renames, isQuiet, isClean }: RenameRequest, exchange: Exchange): Promise<void> {
    return this.#change(exchange, isQuiet, async (pass) => {
      for (const [from, to] of renames) {
        if (pass.pacer.isDue) await pass.pacer.pause();
        await rename(pass, from, to, isClean);
      }
    });
  }

  #update({ isQuiet, isClean }: UpdateRequest, exchange: Exchange): Promise<void> {
    const { reader, writer } = exchange;
    return this.#change(exchange, isQuiet, async (pass) => {
      const steps: Step[] = [];
      for (let next = await reader.next(); next; next = await reader.next()) {
        const record = next as StepRecord;
        steps.push({ ...record, index: steps.length, before: pass.manifest.get(record.path) });
      }
      const replaces = steps.some(({ before, stored }) => before?.type === "file" && stored?.type === "file");
      const open = isQuiet || !replaces ? [] : (await this.#guests.openFiles()).files.map(({ path }) => path);
      await new Update(pass, { contents: new StepContents(reader, writer), isClean, open: new Set(open) }).run(steps);
    });
  }

  #arrived({ steps }: ArrivedRequest, exchange: Exchange): Promise<void> {
    return this.#change(exchange, false, async (pass) => {
      for (const step of steps) {
        if (pass.pacer.isDue) await pass.pacer.pause();
        await noteIfArrived(pass, step);
      }
    });
  }

  #dirt({ depth }: DirtRequest, exchange: Exchange): Promise<void> {
    return this.#pass(exchange, ACCESS.read, false, async (pass) => {
      for (const finding of (await scan(pass, { depth })).findings) {
        const isNewFolder = !finding.before && finding.stamp && typeOf(finding.stamp.mode) === "directory";
        if (!(isNewFolder && depth === "all") && (await isDirt(pass, finding))) pass.note("dirt", finding.path);
        if (exchange.writer.isFull) await exchange.writer.flush();
      }
      await exchange.writer.flush();
    });
  }

  async #scan(request: ScanRequest, exchange: Exchange): Promise<void> {
    if (exchange.gate) await unlessClosed(exchange.gate.passed.promise, exchange.channel.closed);
    const shelf = new ChunkShelf(this.#place.root, this.#place.drafts);
    this.#shelf = shelf;
    try {
      await this.#pass(exchange, ACCESS.read, false, (pass) =>
        new Capture(pass, this.#guests, request, shelf).sendTo(exchange.writer),
      );
      await exchange.reader.next();
    } finally {
      this.#shelf = undefined;
      shelf.close();
    }
  }

  async #read(hashes: string[], writer: RecordWriter): Promise<void> {
    const shelf = this.#shelf;
    for (const hash of hashes) {
      const bytes = shelf?.get(hash);
      if (bytes?.length) writer.bytes(bytes);
      else writer.value(null);
      if (writer.isFull) await writer.flush();
    }
    await writer.flush();
  }

  /** A pass that writes. The server hears how far the manifest has followed, also if it fails. */
  async #change(exchange: Exchange, isQuiet: boolean, work: (pass: Pass) => Promise<void>): Promise<void> {
    const { writer } = exchange;
    try {
      await this.#pass(exchange, ACCESS.write, isQuiet, work);
    } finally {
      const edits = this.#manifest.takeEdits();
      const entries = isQuiet ? edits.flatMap(([, entry]) => entry ?? []) : [];
      const now = await clockAfter(
        this.#place.drafts,
        entries.map(({ stamp }) => stamp),
      );
      for (const entry of entries) if (entry.stamp.ctimeNs >= now) entry.unsettled = true;
      for (const edit of edits) {
        writer.value(toRow(edit));
        if (writer.isFull) await writer.flush();
      }
      await writer.flush();
    }
  }

  async #pass(
    exchange: Exchange,
    access: number,
    isQuiet: boolean,
    work: (pass: Pass) => Promise<void>,
  ): Promise<void> {
    const { channel, writer } = exchange;
    let lastSign = performance.now();
    const pacer = new Pacer(channel.closed, () => {
      if (performance.now() - lastSign < SIGN_OF_LIFE_MS) return;
      lastSign = performance.now();
      channel.send(new Uint8Array()).catch(logCaught);
    });
    if (!this.#rules) throw new FsError("EIO", "the supervisor has lost its copy of the manifest");
    this.#place.check?.();
    unlockRoot();
    const cursor = new Cursor(this.#place.root, access);
    try {
      await work({
        root: this.#place.root,
        drafts: this.#place.drafts,
        apart: this.#place.apart ?? [],
        threadFile: this.#threadFile,
        check: this.#place.check,
        manifest: this.#manifest,
        rules: this.#rules,
        cursor,
        pacer,
        isQuiet,
        note(note, path) {
          if (exchange.gate && (note === "dirt" || note === "stale")) exchange.gate.isSpoiled = true;
          writer.value({ note, path } satisfies Note);
        },
      });
    } finally {
      cursor.close();
    }
  }
}

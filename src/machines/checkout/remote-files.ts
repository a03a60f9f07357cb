import { logCaught } from "../../debug.ts";
import { LIMITS } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import { type Manifest, type ManifestEdit, walk } from "../../supervisor/protocol/checkout/manifest.ts";
import type { Note, Want } from "../../supervisor/protocol/checkout/messages.ts";
import type { PathRules } from "../../supervisor/protocol/checkout/path-rules.ts";
import { malformed } from "../../supervisor/protocol/checkout/records.ts";
import { applyEdit, toRow } from "../../supervisor/protocol/checkout/rows.ts";
import { checked, checkedRow, NOTE, WANT } from "./checks.ts";
import { type Disk, Exchange } from "./exchange.ts";

export interface Answers {
  onNote?(note: Note): void;
  /** Called for each message. */
  onBusy?(): void;
  /** Sends what follows the request. */
  sendMore?(exchange: Exchange): Promise<void>;
  /** Sends the contents that are wanted. If it fails, the request is cut short and fails with that. */
  serve?(want: Want, exchange: Exchange): Promise<void>;
}

/** More than a removal, a row and a few notes for each entry that a workspace can have. */
const MOST_RECORDS = 6 * LIMITS.entries;

/** A checkout's files as a supervisor has them. It keeps that one's copy of the manifest the same as the server's. */
export class RemoteFiles {
  readonly disk: Disk;
  readonly #manifest: Manifest;
  readonly #rules: PathRules;
  /** The server's edits that the copy lacks. Undefined if it may lack anything. */
  #unsent: ManifestEdit[] | undefined;

  constructor(disk: Disk, manifest: Manifest, rules: PathRules) {
    this.disk = disk;
    this.#manifest = manifest;
    this.#rules = rules;
  }

  noteEdits(edits: readonly ManifestEdit[]): void {
    this.#unsent = this.#unsent?.concat(edits);
  }

  /** Sends the server's edits now, so that the next request need not. */
  async sync(): Promise<void> {
    const unsent = this.#unsent;
    if (unsent?.length === 0) return;
    this.#unsent = undefined;
    const exchange = new Exchange(this.disk, unsent ? "edit" : "load");
    try {
      const pacer = new Pacer();
      exchange.writer.value(unsent ? null : this.#rules.source);
      for (const edit of unsent ?? walk("/", this.#manifest.get("/"))) {
        exchange.writer.value(toRow(edit));
        if (exchange.writer.isFull) await exchange.writer.flush();
        if (pacer.isDue) await pacer.pause();
      }
      await exchange.writer.flush();
      exchange.end();
      if ((await exchange.reader.next()) !== undefined) throw malformed("an answer that was not asked for");
      this.#unsent = [];
    } finally {
      exchange.close();
    }
  }

  /** The caller closes it. */
  async open(name: string, request: object, onBusy?: () => void): Promise<Exchange> {
    await this.sync();
    const exchange = new Exchange(this.disk, name, null, onBusy);
    exchange.writer.value(request);
    // A failure shows in the answer.
    exchange.writer.flush().catch(logCaught);
    return exchange;
  }

  /** For a request that is answered with notes and rows. The manifest follows the rows, also if it fails. */
  async request(name: string, request: object, answers: Answers = {}): Promise<void> {
    const exchange = await this.open(name, request, answers.onBusy);
    const failures: unknown[] = [];
    const send = (task: () => Promise<void> | undefined) => async (): Promise<void> => {
      try {
        if (failures.length === 0) await task();
      } catch (error) {
        logCaught(error);
        failures.push(error);
        exchange.end();
      }
    };
    // Beside the reading, since a supervisor that has failed takes no more until its rows have been taken.
    let sending = send(() => answers.sendMore?.(exchange))();
    try {
      const pacer = new Pacer();
      for (
        let count = 0, record = await exchange.reader.next();
        record !== undefined;
        record = await exchange.reader.next()
      ) {
        if (++count > MOST_RECORDS || this.#manifest.size > 2 * LIMITS.entries) throw malformed("too many entries");
        if (Array.isArray(record)) {
          applyEdit(this.#manifest, checkedRow(record));
        } else if (answers.serve && record instanceof Object && "want" in record) {
          const want = checked(WANT, record);
          await sending;
          sending = send(() => answers.serve?.(want, exchange))();
        } else {
          answers.onNote?.(checked(NOTE, record));
        }
        if (pacer.isDue) await pacer.pause();
      }
      if (failures.length > 0) throw failures[0];
    } catch (error) {
      this.#unsent = undefined;
      // Ours is the cause if the supervisor was only told that no more would come.
      throw failures.length > 0 && !(error instanceof Error && "syscall" in error) ? failures[0] : error;
    } finally {
      exchange.close();
      await sending;
    }
  }
}

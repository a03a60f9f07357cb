import { logCaught } from "../../debug.ts";
import { LIMITS } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import { type Manifest, type ManifestEdit, walk } from "../../supervisor/protocol/checkout/manifest.ts";
import type { Note, Want } from "../../supervisor/protocol/checkout/messages.ts";
import type { PathRules } from "../../supervisor/protocol/checkout/path-rules.ts";
import { malformed } from "../../supervisor/protocol/checkout/records.ts";
import { applyEdit, digestOf, toRow } from "../../supervisor/protocol/checkout/rows.ts";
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

/** So few take less time to send than a trip does. */
const FEW_ROWS = 500;

/** A checkout's files as a supervisor has them. It keeps that one's copy of the manifest the same as the server's. */
export class RemoteFiles {
  readonly disk: Disk;
  readonly #manifest: Manifest;
  readonly #rules: PathRules;
  /** The server's edits that the copy lacks. Undefined if it may lack anything. */
  #unsent: ManifestEdit[] | undefined;
  #mayRecall: boolean;
  /** A request that waits on the machine for a command's end. Any other makes it useless. */
  #ahead: { gate: string; text: string; exchange: Exchange } | undefined;
  /** The answers of requests that are sent together are taken in their order. */
  #lastRequest: Promise<unknown> = Promise.resolve();

  constructor(disk: Disk, manifest: Manifest, rules: PathRules) {
    this.disk = disk;
    this.#manifest = manifest;
    this.#rules = rules;
    this.#mayRecall = disk.isRemote === true && manifest.size > FEW_ROWS;
  }

  /** The supervisor's copy may be anything. */
  forget(): void {
    this.#unsent = undefined;
  }

  noteEdits(edits: readonly ManifestEdit[]): void {
    this.#unsent = this.#unsent?.concat(edits);
  }

  /** Sends the server's edits now, so that the next request need not. */
  async sync(): Promise<void> {
    const unsent = this.#unsent;
    if (unsent?.length === 0) return;
    this.dropAhead();
    this.#unsent = undefined;
    if (this.#mayRecall && (await this.#recall())) return;
    const exchange = new Exchange(this.disk, unsent ? "edit" : "load");
    const confirm = async (): Promise<void> => {
      const answer = await exchange.reader.next().finally(() => exchange.close());
      if (answer !== undefined) throw malformed("an answer that was not asked for");
    };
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
      // After a failed edit the supervisor refuses the next request, which has all rows sent again.
      if (unsent && this.disk.isRemote) confirm().catch(logCaught);
      else await confirm();
      this.#unsent = [];
    } catch (error) {
      exchange.close();
      throw error;
    }
  }

  /** The caller closes it. With `gate`, it may be one that was opened ahead. */
  async open(name: string, request: object, onBusy?: () => void, gate?: string): Promise<Exchange> {
    const ahead = this.#ahead;
    if (ahead && ahead.gate === gate && ahead.text === JSON.stringify([name, request])) {
      this.#ahead = undefined;
      return ahead.exchange.resume(onBusy);
    }
    this.dropAhead();
    if (this.#unsent?.length !== 0) await this.sync();
    return this.#send(name, request, onBusy);
  }

  /** After a `sync`. */
  openAhead(name: string, request: object, gate: string): void {
    this.#ahead = { gate, text: JSON.stringify([name, request]), exchange: this.#send(name, { ...request, gate }) };
  }

  dropAhead(gate: string | undefined = this.#ahead?.gate): void {
    if (!this.#ahead || this.#ahead.gate !== gate) return;
    this.#ahead.exchange.close();
    this.#ahead = undefined;
  }

  #send(name: string, request: object, onBusy?: () => void): Exchange {
    const exchange = new Exchange(this.disk, name, null, onBusy);
    exchange.writer.value(request);
    // A failure shows in the answer.
    exchange.writer.flush().catch(logCaught);
    return exchange;
  }

  async #recall(): Promise<boolean> {
    this.#mayRecall = false;
    const exchange = this.#send("recall", { rules: this.#rules.source, digest: await digestOf(this.#manifest) });
    const isSame = (await exchange.reader.next().finally(() => exchange.close())) === true;
    if (isSame) this.#unsent = [];
    return isSame;
  }

  /** For a request that is answered with notes and rows. The manifest follows the rows, also if it fails. */
  request(name: string, request: object, answers: Answers = {}): Promise<void> {
    const before = this.#lastRequest;
    const done = this.open(name, request, answers.onBusy).then((exchange) => this.#follow(exchange, answers, before));
    this.#lastRequest = done.catch(logCaught);
    return done;
  }

  async #follow(exchange: Exchange, answers: Answers, before: Promise<unknown>): Promise<void> {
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
      await before;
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

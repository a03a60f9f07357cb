import { FsError } from "../../errors.ts";
import type { Label } from "./format/record.ts";
import type { Log, Pinned } from "./log.ts";
import type { Replica } from "./replay/replica.ts";
import { applyPlan, type LongPlan, type Plan, type Quota } from "./writer/apply-plan.ts";
import type { Draft } from "./writer/draft.ts";
import type { Writer } from "./writer/writer.ts";

/** The text of a command is stored only where the policy allows that. */
export type BatchLabel = Label & { isCommand?: boolean };

/** An open command or batch. It stays on the revision that it began on, but for its own log's writes (rule 10). */
export class Batch implements Pinned {
  readonly #log: Log;
  readonly #letLeaseLapse: () => void;
  #label: Label = {};
  #isCommand = false;
  /** The copy of its label in the last draft that it wrote in, if it has tags. */
  #early: { draft: Draft["commitState"]; label: Label } | undefined;
  #replica: Replica;
  /** It has tried to write after another writer's commit. */
  #overtaken = false;
  /** The writer that it has asked for a change, even one that came to nothing. */
  #writer: Writer | undefined;
  /** What became of each commit that holds some of its writes. */
  readonly #commitStates = new Set<Draft["commitState"]>();

  constructor(log: Log) {
    this.#log = log;
    this.#replica = log.view.hold();
    this.#letLeaseLapse = log.keepLease(() => this.#follow());
  }

  /** The first text counts, and the first value of each tag: its own, or that of a batch inside it. */
  suggestLabel({ text, tags, isCommand = false }: BatchLabel): void {
    const own = this.#label;
    if (own.text === undefined) this.#isCommand = isCommand;
    own.text ??= text;
    if (tags && Object.keys(tags).length > 0) own.tags = { ...tags, ...own.tags };
  }

  /** Asked as late as can be, since the policy may have changed by the time that the batch has the lease. */
  get #text(): string | undefined {
    return this.#isCommand && this.#log.policy.commands === false ? undefined : this.#label.text;
  }

  view(): Replica {
    if (this.#log.isClosed) throw this.#cutShort("EBADF", "the workspace was closed");
    if (this.#overtaken || this.#log.isInvalid(this.#replica)) throw this.#stale();
    this.#follow();
    return this.#replica;
  }

  /** Throws unless the batch has seen all that `writer` has. */
  join(writer: Writer): void {
    this.#overtaken = this.view() !== writer.replica;
    if (this.#overtaken) throw this.#stale();
    this.#writer = writer;
  }

  /** The batch has joined `writer`. */
  apply(writer: Writer, quota: Quota, plan: Plan | LongPlan): void {
    const { draft } = writer;
    if (!applyPlan(writer, quota, plan, this.#label.tags !== undefined)) return;
    this.#commitStates.add(draft.commitState);
    // Another caller may send this draft before the batch ends, and a revert must find all of the batch's writes.
    if (!this.#label.tags || this.#early?.draft === draft.commitState) return;
    this.#early = { draft: draft.commitState, label: { text: this.#text, tags: this.#label.tags } };
    draft.labels.push(this.#early.label);
  }

  /** Resolves when its writes are durable, with the revision that they left. */
  async end(exitCode?: number, process?: string): Promise<number> {
    const writer = this.#writer;
    try {
      const { position } = this.view();
      const wrote = writer && this.#commitStates.size > 0;
      if (wrote) this.#commitStates.add(writer.draft.commitState);
      const label = { ...this.#label, text: this.#text, exitCode, process };
      const early = this.#early?.draft === writer?.draft.commitState ? this.#early?.label : undefined;
      if (early) Object.assign(early, label);
      await writer?.commit(wrote && !early ? label : undefined).catch((error) => {
        throw writer.ended?.code === "ESTALE" ? this.#stale() : error;
      });
      return position.revision;
    } finally {
      this.#replica.release();
      this.#letLeaseLapse();
    }
  }

  /** Moves to a newer build of the same revision. */
  #follow(): void {
    const log = this.#log;
    const { view } = log;
    if (view === this.#replica || log.isInvalid(view) || log.isInvalid(this.#replica)) return;
    if (!showsSame(view, this.#replica)) return;
    this.#replica.release();
    this.#replica = view.hold();
  }

  #stale(): FsError {
    const cause = this.#writer?.ended;
    if (cause && cause.code !== "ESTALE") return cause;
    return this.#cutShort("ESTALE", `another writer changed ${this.#log.store.description}`);
  }

  #cutShort(code: "ESTALE" | "EBADF", reason: string): FsError {
    const states = [...this.#commitStates].map((state) => state.is);
    const event = `${reason} while this command or batch was running`;
    const unsettled = states.includes("unknown") || (states.includes("wanted") && !this.#writer?.ended);
    if (unsettled) return new FsError("EIO", `${event}; its writes may or may not have been saved`);
    const saved = states.includes("confirmed") ? "some of its writes were saved" : "its writes were not saved";
    return new FsError(code, `${event}; ${saved}`);
  }
}

function showsSame(a: Replica, b: Replica): boolean {
  return (
    a.head.workspace === b.head.workspace &&
    a.position.revision === b.position.revision &&
    a.position.destroyed === b.position.destroyed
  );
}

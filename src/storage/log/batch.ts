import { isDeepStrictEqual } from "node:util";
import { FsError } from "../../errors.ts";
import type { Label } from "./format/record.ts";
import type { Log, Pinned } from "./log.ts";
import type { Replica } from "./replay/replica.ts";
import { applyPlan, type LongPlan, type Plan, type Quota } from "./writer/apply-plan.ts";
import type { Draft } from "./writer/draft.ts";
import type { LeaseHolder } from "./writer/lease-terms.ts";
import type { Writer } from "./writer/writer.ts";

/** The text of a command is stored only where the policy allows that. */
export type BatchLabel = Omit<Label, "background" | "spans"> & { isCommand?: boolean; background?: boolean };

/** An open command or batch. It stays on the revision that it began on, but for its own log's writes (rule 10). */
export class Batch implements Pinned {
  readonly kind: LeaseHolder;
  readonly #log: Log;
  readonly #letLeaseLapse: () => void;
  #label: Label = {};
  #isCommand = false;
  /** The copy of its label in the last draft that it wrote in, if it has tags or is the background's. */
  #early: { draft: Draft["commitState"]; label: Label } | undefined;
  #replica: Replica;
  /** It has tried to write after another writer's commit. */
  #overtaken = false;
  /** The writer that it has asked for a change, even one that came to nothing. */
  #writer: Writer | undefined;
  /** What became of each commit that holds some of its writes. */
  readonly #commitStates = new Set<Draft["commitState"]>();
  /** The same, without a commit that has only its label. */
  readonly #written = new Set<Draft["commitState"]>();

  constructor(log: Log, kind: LeaseHolder = "call") {
    this.kind = kind;
    this.#log = log;
    this.#replica = log.view.hold();
    this.#letLeaseLapse = log.keepLease(kind, () => this.#follow());
  }

  /** The first text counts, and the first value of each tag: its own, or that of a batch inside it. */
  suggestLabel({ text, tags, exitCode, process, isCommand = false }: BatchLabel): void {
    const own = this.#label;
    if (own.text === undefined) this.#isCommand = isCommand;
    own.text ??= text;
    if (tags && Object.keys(tags).length > 0) own.tags = { ...tags, ...own.tags };
    if (this.kind === "background") Object.assign(own, { background: true, exitCode, process });
  }

  /** Why not all of its writes are durable, if their tenure has ended without them. */
  get loss(): FsError | undefined {
    const isLost = this.#writer?.ended && [...this.#written].some((state) => state.is !== "confirmed");
    return isLost ? this.#stale() : undefined;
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
    const early = this.#early?.draft === draft.commitState ? this.#early.label : undefined;
    const label = early ?? { ...this.#label, text: this.#text };
    if (!applyPlan(writer, quota, plan, label)) return;
    this.#commitStates.add(draft.commitState);
    this.#written.add(draft.commitState);
    // Another caller may send this draft before the batch ends, and a revert must find all of the batch's writes.
    if (early || !(label.tags || label.background)) return;
    this.#early = { draft: draft.commitState, label };
    draft.labels.push(label);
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
      const isSaid = early || (label.background && isDeepStrictEqual(label, this.#early?.label));
      await writer?.commit(wrote && !isSaid ? label : undefined).catch((error) => {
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

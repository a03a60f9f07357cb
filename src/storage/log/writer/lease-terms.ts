import type { RecordBody } from "../format/record.ts";
import { Draft } from "./draft.ts";

/** Running work that keeps the lease. */
export type LeaseHolder = "call" | "background";

/**
 * The lease that one record carries. A `full` one is a call's. A `borrowed` one is as long, but is given back when the
 * background's work has ended. The `rest` is what is left of the last full one.
 */
export interface Term {
  kind: "full" | "borrowed" | "rest";
  leaseMs: number;
}

/** Records that no call need have asked for. */
const UPKEEP: RecordBody["kind"][] = ["renew", "horizon", "damage", "unmerge"];

/** Machine rule 3: how long each record of a tenure keeps others waiting, which the background's do not prolong. */
export class LeaseTerms {
  /** Who keeps the lease now. A call comes before the background. */
  holder: () => LeaseHolder | undefined = () => undefined;
  /** The length of the last lease that was no rest. */
  fullMs: number;
  readonly #leaseMs: () => number;
  /** When the last full lease ends. */
  #fullUntil: number;
  #last: Term["kind"] = "full";

  constructor(leaseMs: () => number, claim: { sentAt: number; leaseMs: number }) {
    this.#leaseMs = leaseMs;
    this.fullMs = claim.leaseMs;
    this.#fullUntil = claim.sentAt + claim.leaseMs;
  }

  get mustGiveBack(): boolean {
    return this.#last === "borrowed" && !this.holder();
  }

  /** The claim was made for the background alone. */
  borrowClaim(): void {
    this.#last = "borrowed";
    this.#fullUntil = Number.NEGATIVE_INFINITY;
  }

  /** A call has used the lease, so the upkeep that follows is on its behalf. */
  noteCall(): void {
    this.#last = "full";
  }

  termOf(content: Draft | RecordBody, now: number): Term {
    const kind = this.#kindOf(content);
    return { kind, leaseMs: kind === "rest" ? Math.max(0, Math.floor(this.#fullUntil - now)) : this.#leaseMs() };
  }

  confirm({ kind, leaseMs }: Term, sentAt: number): void {
    this.#last = kind;
    if (kind !== "rest") this.fullMs = leaseMs;
    if (kind === "full") this.#fullUntil = sentAt + leaseMs;
  }

  #kindOf(content: Draft | RecordBody): Term["kind"] {
    const holder = this.holder();
    if (holder === "call") return "full";
    if (content instanceof Draft) return content.isBackground ? "rest" : "full";
    if (!UPKEEP.includes(content.kind)) return "full";
    if (holder === "background") return "borrowed";
    return this.#last === "full" ? "full" : "rest";
  }
}

import type { Named } from "./policy.ts";

/** What the ledger knows of the process that makes a request. */
export class Sender {
  /** Whether it runs the last release, which writes format 1. */
  readonly released: boolean;
  /** Whether each of its calls ends before the next begins. */
  alone = false;
  prunes = false;
  /** By prefix, for each workspace that it has asked to change: the policy that each of those calls has named. */
  readonly named = new Map<string, { all: Named; unstored: Named }[]>();

  constructor(released = false) {
    this.released = released;
  }

  intend(prefix: string, named: Named = {}) {
    this.named.set(prefix, [...(this.named.get(prefix) ?? []), { all: named, unstored: { ...named } }]);
  }
}

/** Who made a PUT, and under which key. A test that fills the bucket itself has neither. */
export interface Origin {
  sender?: Sender;
  kmsKeyId?: string;
}

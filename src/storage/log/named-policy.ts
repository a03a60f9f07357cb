import { changesTo, isEmpty, type PolicyChanges, type StoredPolicy, withChanges } from "./format/policy.ts";

/**
 * What calls of `mount` have named and the log does not have yet. Once it has, the field is the workspace's, and this
 * mount follows what later writers make of it (rule 20).
 */
export class NamedPolicy {
  #changes: PolicyChanges = {};

  get changes(): PolicyChanges {
    return this.#changes;
  }

  /** Returns the function that takes them back, for a call that is then refused. */
  add(changes: PolicyChanges): () => void {
    const before = this.#changes;
    this.#changes = { ...before, ...changes };
    return () => {
      const others = Object.entries(this.#changes).filter(([field]) => !(field in changes));
      const earlier = Object.entries(before).filter(([field]) => field in changes);
      this.#changes = Object.fromEntries([...others, ...earlier]);
    };
  }

  over(stored: StoredPolicy): StoredPolicy {
    return isEmpty(this.#changes) ? stored : withChanges(stored, this.#changes);
  }

  /** `stored` is that of the end of the log. */
  dropStored(stored: StoredPolicy): void {
    this.#changes = changesTo(stored, this.#changes);
  }
}

import assert from "node:assert/strict";
import { inspect, isDeepStrictEqual } from "node:util";
import type { MountConfig } from "../../src/index.ts";
import type { PolicyChanges, StoredPolicy } from "../../src/storage/log/format/policy.ts";
import type { Random } from "./random.ts";
import type { Sender } from "./sender.ts";

export type Named = PolicyChanges;
type Field = keyof StoredPolicy;

/** Each option is left out, cleared or given. */
export function choosePolicy(random: Random, rate: number): MountConfig {
  const some = <T>(...values: T[]) => (random.chance(rate) ? random.pick([null, ...values, ...values]) : undefined);
  return {
    quota: some({ bytes: random.pick([400, 1000, 3000]) }, { files: random.pick([3, 6, 12]) }),
    history: some<MountConfig["history"]>({ commands: false }, { commands: random.chance(0.5), keepMs: 2000 }),
    kmsKeyId: some("key-1", "key-2"),
    protect: some(true, random.chance(0.5)),
  };
}

export function namedIn({ quota, history, kmsKeyId, protect }: MountConfig): Named {
  const { bytes, files } = quota === null ? { bytes: null, files: null } : (quota ?? {});
  const { keepMs, commands } = history === null ? { keepMs: null, commands: null } : (history ?? {});
  const named = {
    ...{ bytes, files, keepMs, kmsKeyId },
    commands: commands === true ? null : commands,
    protect: protect === false ? null : protect,
  };
  return Object.fromEntries(Object.entries(named).filter(([, value]) => value !== undefined));
}

function changed(policy: StoredPolicy, changes: Named): StoredPolicy {
  return Object.fromEntries(Object.entries({ ...policy, ...changes }).filter(([, value]) => value !== null));
}

/** The policy that the log at one prefix has stored, and what that allows its writer. */
export class PolicyLedger {
  /** Every policy that it has had. */
  readonly past: StoredPolicy[] = [{}];
  writer: Sender | undefined;
  /** Work that began under an earlier policy of the same tenure may still be under way. */
  #inForce: StoredPolicy[] = [{}];
  readonly #prefix: string;

  constructor(prefix: string) {
    this.#prefix = prefix;
  }

  get stored() {
    return this.past.at(-1) as StoredPolicy;
  }

  /** A new workspace has what its maker named, over one of the policies that it could have `inherited`. */
  begin(policy: StoredPolicy, maker: Sender | undefined, inherited: StoredPolicy[]) {
    const calls = maker?.named.get(this.#prefix) ?? [];
    const expected = inherited.flatMap((one) => calls.map(({ all }) => changed(changed(one, { protect: null }), all)));
    assert(
      !maker || expected.some((one) => isDeepStrictEqual(one, policy)),
      `${this.#prefix} begins with the policy ${inspect(policy)}`,
    );
    this.replace(policy);
  }

  replace(policy: StoredPolicy) {
    this.past.push(policy);
    this.#inForce = [policy];
  }

  /** For each record that names a policy, and each claim. `seed` is the retention that a head of format 1 had. */
  change(changes: Named, sender: Sender | undefined, isClaim: boolean, seed: number | undefined) {
    const calls = sender?.named.get(this.#prefix) ?? [];
    for (const [field, value] of Object.entries(changes) as [Field, unknown][]) {
      const isNamed = !sender || calls.some(({ all }) => all[field] === value);
      assert(isNamed || (field === "keepMs" && value === seed), `nobody named ${field}: ${value} for ${this.#prefix}`);
    }
    const policy = changed(this.stored, changes);
    this.past.push(policy);
    this.#inForce = isClaim || sender?.alone ? [policy] : [...this.#inForce, policy];
    if (isClaim) this.writer = sender;
    for (const { unstored } of calls) {
      for (const field of Object.keys(unstored) as Field[])
        if (unstored[field] === (policy[field] ?? null)) delete unstored[field];
    }
  }

  /** Whether the workspace has had all of `named` at once, since it had had `count` policies. */
  hasHad(named: Named, count: number) {
    return this.past.slice(count - 1).some((policy) => isDeepStrictEqual(changed(policy, named), policy));
  }

  /** The values that its writer may go by: the stored ones, and those that it has named and is about to store. */
  allowed<F extends Field>(field: F): StoredPolicy[F][] {
    const calls = this.writer?.named.get(this.#prefix) ?? [];
    const named = calls.filter(({ unstored }) => field in unstored).map(({ unstored }) => changed({}, unstored));
    return [...this.#inForce, ...named].map((policy) => policy[field]);
  }
}

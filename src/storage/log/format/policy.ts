/** The rules that a workspace remembers. A field that is absent has its default. */
export interface StoredPolicy {
  /** The quota. */
  bytes?: number;
  files?: number;
  keepMs?: number;
  commands?: false;
  kmsKeyId?: string;
  protect?: true;
}

/** Null clears a field, and one that is absent stays as it is. */
export type PolicyChanges = { [Field in keyof StoredPolicy]?: StoredPolicy[Field] | null };

export const NO_POLICY: Required<PolicyChanges> = {
  bytes: null,
  files: null,
  keepMs: null,
  commands: null,
  kmsKeyId: null,
  protect: null,
};

export const DEFAULT_KEEP_MS: number = 7 * 24 * 60 * 60 * 1000;

export function withChanges(policy: StoredPolicy, changes: PolicyChanges): StoredPolicy {
  const fields = [...Object.entries(policy), ...Object.entries(changes).filter(([, value]) => value !== undefined)];
  return Object.fromEntries([...new Map(fields)].filter(([, value]) => value !== null && value !== undefined));
}

/** Those of `changes` that `policy` does not have already. */
export function changesTo(policy: StoredPolicy, changes: PolicyChanges): PolicyChanges {
  const differs = ([field, value]: [string, unknown]): boolean =>
    value !== undefined && value !== (policy[field as keyof StoredPolicy] ?? null);
  return Object.fromEntries(Object.entries(changes).filter(differs));
}

export function isEmpty(changes: PolicyChanges): boolean {
  return Object.keys(changes).length === 0;
}

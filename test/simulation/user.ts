import { FsError, type MountConfig, type S3CachedFs } from "../../src/index.ts";
import { attempt, type Excuse, Write } from "./calls.ts";
import type { Timeline } from "./ledger.ts";
import type { Machine } from "./machine.ts";

/** One mount, as its user sees it. */
export interface User {
  fs: S3CachedFs;
  /** What it was mounted with, but for the policy. */
  config: MountConfig;
  /** Where its fork is, or may be made. */
  fork?: string;
  machine: Machine;
  timeline: Timeline;
  /** Whether each call ends before the next begins. */
  alone: boolean;
  /** Errors that its circumstances allow. */
  excuses: Excuse[];
  /** Of the whole run. */
  writes: Write[];
}

export type Actions = Record<string, (user: User) => Promise<unknown>>;

/** For a mount that began when the workspace had been destroyed `deaths` times. The ledger sees that no quota is passed. */
export function excusesOf({ world, sender }: Machine, timeline: Timeline, deaths: number): Excuse[] {
  const isGone = ({ code, message }: FsError) =>
    code === "ENODEV" && message.includes("has been destroyed") && timeline.deaths > deaths;
  const isOverQuota = ({ code, message }: FsError) => {
    const [, field = "", most] = /needs \d+ (bytes|files) in all, and the quota is (\d+)/.exec(message) ?? [];
    const policies = [...timeline.policy.past, ...(sender.named.get(timeline.prefix) ?? []).map(({ all }) => all)];
    if (code === "EDQUOT") world.ledger.count("a quota refuses a write");
    return code === "EDQUOT" && policies.some((one) => one[field] === Number(most));
  };
  return [isGone, isOverQuota];
}

export async function write(user: User, call: (write: Write, id: number) => Promise<unknown>, ...more: Excuse[]) {
  const record = new Write(user.timeline);
  const result = await attempt(call(record, user.writes.push(record)), ...more, ...user.excuses);
  record.outcome = result instanceof FsError ? result : "acknowledged";
  user.machine.world.note(`${user.machine.name} ${record.effects.join(", ")}: ${record.outcome}`);
  record.verify();
  return record;
}

export function somePath({ machine, timeline }: User) {
  return machine.world.random.pick(Object.keys(timeline.files).filter((path) => /\d/.test(path))) ?? "/absent";
}

export function dawdle({ machine }: User) {
  const { random } = machine.world;
  return machine.sleep(random.between(1, random.pick([30, 1000, 8000])));
}

import { existsSync } from "node:fs";
import { logCaught } from "../../debug.ts";
import type { SupervisorConfig } from "../config.ts";
import { unlockRoot } from "../root-mode.ts";
import { ProcTable } from "./proc-table.ts";
import type { ProcessInfo, ProcessTable } from "./process-table.ts";
import { PsTable } from "./ps-table.ts";

export interface Guest extends ProcessInfo {
  /** Empty if it cannot be traced to one. */
  job: string;
  /** Its process group holds none but its job's. */
  ownsGroup: boolean;
}

export interface Look {
  guests: Guest[];
  /** Otherwise some guest may have got away unseen. */
  isCertain: boolean;
}

/** What an earlier look has found out about a process. */
interface Known {
  start: number;
  /** Undefined for a process that is no guest, or no longer one. */
  job: string | undefined;
}

/** On a busy host some process has always just ended, so new ones are followed until none gets away unseen. */
const ROUNDS = 50;
/** For this long a session's number is trusted with no member in sight. It is far too short for a pid's reuse. */
const SESSION_MS = 1000;

/**
 * Machine rule 11: finds the guests, and the job of each. A process is proved a guest by its tag, its parent or its
 * session, and stays one by its pid and start time. In a confined sandbox every process is one, but for our own.
 */
export class Tracer {
  readonly table: ProcessTable;
  /** Our own children that lead a session. Neither they, their children nor their sessions are guests. */
  readonly helpers: Set<number> = new Set();
  readonly #config: Pick<SupervisorConfig, "confined" | "prefix">;
  readonly #lineage = new Set([1, process.pid]);
  readonly #ownSession: number;
  /** No guest is older. In a confined sandbox an older process is a stranger, which must be seen. */
  readonly #since: number;
  readonly #jobsByTag = new Map<string, string>();
  readonly #sessions = new Map<number, { job: string; until: number }>();
  #known = new Map<number, Known>();
  #tags = 1e9;

  /** An heir looks for the guests of an earlier supervisor. */
  constructor(
    config: Pick<SupervisorConfig, "confined" | "prefix">,
    { isHeir = false, table = systemTable() }: { isHeir?: boolean; table?: ProcessTable } = {},
  ) {
    // A shorter one would match processes that are nobody's guests.
    if (!/^\d{9}$/.test(config.prefix)) throw new TypeError("the prefix of tags must be nine digits");
    this.#config = config;
    this.table = table;
    if (table instanceof PsTable) table.pids();
    const self = table.read(process.pid);
    this.#ownSession = self?.session ?? 0;
    this.#since = isHeir || config.confined ? 0 : (self?.start ?? 0);
    for (let at = self; at && !this.#lineage.has(at.parent); at = table.read(at.parent)) this.#lineage.add(at.parent);
  }

  newTag(job: string): string {
    const tag = `${this.#config.prefix}${this.#tags++}`;
    this.#jobsByTag.set(tag, job);
    return tag;
  }

  /** The session that a job's first process leads. Call what it returns once that has been reaped. */
  claimSession(leader: number, job: string): () => void {
    const claim = { job, until: Infinity };
    this.#sessions.set(leader, claim);
    return () => {
      claim.until = performance.now() + SESSION_MS;
    };
  }

  forget(job: string): void {
    for (const [tag, each] of this.#jobsByTag) if (each === job) this.#jobsByTag.delete(tag);
    for (const [session, claim] of this.#sessions) if (claim.job === job) this.#sessions.delete(session);
  }

  look(): Look {
    unlockRoot();
    try {
      const known = new Map<number, Known>();
      const { living, isCertain } = this.#list(known);
      const guests = this.#trace(living, known);
      this.#known = known;
      this.#renewSessions(guests, isCertain);
      return { guests, isCertain };
    } catch (error) {
      logCaught(error);
      for (const [pid, { job }] of this.#known) if (job === undefined) this.#known.delete(pid);
      return { guests: [], isCertain: false };
    }
  }

  /** The processes that may be guests, with the job of each that is known or tagged. It notes all others in `known`. */
  #list(known: Map<number, Known>): { living: Map<number, Candidate>; isCertain: boolean } {
    const { table } = this;
    const mayBeReused = this.#config.confined ? () => true : table.reusedPids();
    const living = new Map<number, Candidate>();
    const seen = new Set<number>();
    for (let round = 0; round < ROUNDS; round++) {
      let isCertain = true;
      for (const pid of table.pids()) {
        if (seen.has(pid) || this.#lineage.has(pid)) continue;
        seen.add(pid);
        let before = this.#known.get(pid);
        if (before && before.job === undefined && !mayBeReused(pid)) {
          known.set(pid, before);
          continue;
        }
        const info = table.read(pid);
        if (before?.start !== info?.start) before = undefined;
        if (info && (info.isOfKernel || info.start < this.#since || (before && before.job === undefined))) {
          known.set(pid, { start: info.start, job: undefined });
        } else if (!info || info.isDead) {
          // It may have left a child that is not in the list.
          isCertain = false;
          if (info) known.set(pid, { start: info.start, job: undefined });
        } else if (before?.job) {
          living.set(pid, { info, job: before.job, isUntagged: false });
        } else {
          const tag = table.tagOf(pid, this.#config.prefix);
          if (tag === undefined) isCertain = false;
          living.set(pid, { info, job: tag ? (this.#jobsByTag.get(tag) ?? "") : before?.job, isUntagged: tag === "" });
        }
      }
      if (isCertain) return { living, isCertain };
    }
    return { living, isCertain: false };
  }

  #trace(living: Map<number, Candidate>, known: Map<number, Known>): Guest[] {
    const { confined } = this.#config;
    const { helpers } = this;
    // What an engine starts in a running container has no parent there.
    const isOurs = ({ pid, parent, session }: ProcessInfo): boolean =>
      helpers.has(pid) || helpers.has(parent) || helpers.has(session) || (confined && parent === 0);
    const candidates = [...living.values()].filter(({ info }) => !isOurs(info));
    const now = performance.now();
    const sessions = new Map<number, string>();
    for (const [session, { job, until }] of this.#sessions) if (confined || now < until) sessions.set(session, job);
    // A tag may have been copied into a session that somebody else leads.
    const isLedByGuest = (session: number): boolean => {
      if (session === 0 || session === this.#ownSession) return false;
      const leader = living.get(session);
      return leader ? leader.job !== undefined : this.table.read(session)?.isDead !== false;
    };

    for (let hasGrown = true; hasGrown; ) {
      hasGrown = false;
      for (const each of candidates) {
        const { parent, session } = each.info;
        const clues = [each.job, living.get(parent)?.job, sessions.get(session)];
        const job = clues.find(Boolean) ?? clues.find((clue) => clue !== undefined);
        if (job === undefined) continue;
        const isNewSession = !sessions.has(session) && isLedByGuest(session);
        if (isNewSession) sessions.set(session, job);
        hasGrown ||= isNewSession || job !== each.job;
        each.job = job;
      }
    }

    const guests: Guest[] = [];
    for (const { info, job = confined ? "" : undefined, isUntagged } of candidates) {
      const leader = living.get(info.group)?.info;
      const ownsGroup = sessions.get(info.session) === job && !(leader && isOurs(leader));
      if (job !== undefined) guests.push({ ...info, job, ownsGroup });
      // The child of a helper is about to be given its tag.
      const parent = living.get(info.parent)?.info;
      if (job !== undefined || (isUntagged && !(parent && isOurs(parent))))
        known.set(info.pid, { start: info.start, job });
    }
    return guests;
  }

  #renewSessions(guests: Guest[], isCertain: boolean): void {
    const now = performance.now();
    const inUse = new Set(guests.map(({ session }) => session));
    for (const [session, claim] of this.#sessions) {
      if (claim.until === Infinity) continue;
      if (inUse.has(session) && (now < claim.until || this.#config.confined)) claim.until = now + SESSION_MS;
      else if (isCertain) this.#sessions.delete(session);
    }
  }
}

interface Candidate {
  info: ProcessInfo;
  job: string | undefined;
  /** It surely bears no tag of ours. */
  isUntagged: boolean;
}

function systemTable(): ProcessTable {
  return existsSync("/proc/self/stat") ? new ProcTable() : new PsTable();
}

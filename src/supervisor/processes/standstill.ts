import { quietly } from "../../debug.ts";
import { readProc } from "./proc-table.ts";
import { sendSignal, sendToGroup } from "./send-signal.ts";
import type { Guest, Tracer } from "./tracer.ts";
import { breathe } from "./waiting.ts";

/** `blocked`: what has not stopped is in the kernel, and will stop before it runs again. */
type Motion = "still" | "blocked" | "moving";

/** How long `script` may take to hear that its child was stopped. */
const SCRIPT_MS = 50;

let isGvisor: boolean | undefined;

/** One pause by SIGSTOP, for machine rule 2. */
export class Standstill {
  readonly #tracer: Tracer;
  /** In the order in which we stopped them. */
  readonly #stopped = new Map<number, Guest>();
  /** A member of each group that we stopped as one. */
  readonly #stoppedGroups = new Map<number, Guest>();
  #wasStill = false;

  constructor(tracer: Tracer) {
    this.#tracer = tracer;
  }

  /** Stops those whose turn it is. True once a whole look that began with all standing still has found them so. */
  advance(): boolean {
    const { guests, isCertain } = this.#tracer.look();
    const states = new Map(guests.map((guest) => [guest.pid, this.#tracer.table.threadStates(guest)]));
    const motions = new Map(guests.map(({ pid }) => [pid, motionOf(states.get(pid) ?? [])]));
    const byPid = new Map(guests.map((guest) => [guest.pid, guest]));

    // A process that leaves a group with no parent outside it has the stopped members hung up.
    const anchoredGroups = new Set<number>();
    for (const { pid, parent, group } of guests) {
      const above = byPid.get(parent);
      if (above && above.group !== group && motions.get(pid) === "moving") anchoredGroups.add(group);
    }
    const whole = this.#stopWholeGroups(guests, motions);
    for (const guest of guests) {
      const { pid, parent, group } = guest;
      if (motions.get(pid) === "still" || whole.has(group)) continue;
      // A parent that is still running would see its child stop, and a shell would take the terminal from it.
      const mustWait = byPid.has(parent) ? motions.get(parent) === "moving" : anchoredGroups.has(group);
      const isStoppedByOther = !this.#stopped.has(pid) && states.get(pid)?.includes("T");
      if (!mustWait && !isStoppedByOther && sendSignal(guest, "SIGSTOP")) this.#stopped.set(pid, guest);
    }

    const isHeldByChild = (guest: Guest): boolean =>
      states.get(guest.pid)?.filter((state) => state === "D").length ===
      guests.filter((child) => isVforkOf(guest, child) && motions.get(child.pid) === "still").length;
    const isStill =
      isCertain &&
      guests.every(
        (guest) => motions.get(guest.pid) === "still" || (motions.get(guest.pid) === "blocked" && isHeldByChild(guest)),
      );
    const isSettled = isStill && this.#wasStill;
    this.#wasStill = isStill;
    return isSettled;
  }

  /**
   * gVisor hangs up a group that has no parent in its session whenever one member leaves while another is stopped, as
   * one soon would if they were stopped in turn. So there such a group is stopped as one. Returns those groups.
   */
  #stopWholeGroups(guests: Guest[], motions: Map<number, Motion>): Set<number> {
    isGvisor ??= /gvisor|Sun Jan 10 15:06:54 PST 2016/i.test(readProc("version") ?? "");
    const whole = new Set<number>();
    if (!isGvisor) return whole;
    for (const member of guests) {
      const { group, session, ownsGroup } = member;
      if (!ownsGroup || whole.has(group)) continue;
      const members = guests.filter((guest) => guest.group === group);
      const parents = guests.filter(
        (above) => above.group !== group && members.some(({ parent }) => parent === above.pid),
      );
      const isStoppedByOther = !this.#stoppedGroups.has(group) && members.some(({ state }) => state === "T");
      if (isStoppedByOther || parents.some((parent) => parent.session === session)) continue;
      whole.add(group);
      if (members.every(({ pid }) => motions.get(pid) === "still")) continue;
      if (parents.some(({ pid }) => motions.get(pid) === "moving")) continue;
      // It may report a failure for one member, and stop the others.
      sendToGroup(member, "SIGSTOP");
      this.#stoppedGroups.set(group, member);
    }
    return whole;
  }

  /** Whether the last look found nothing left to wait for. */
  get seemsStill(): boolean {
    return this.#wasStill;
  }

  /** Children first, and only those that we stopped. */
  async resume(): Promise<void> {
    const { table } = this.#tracer;
    const stopped = [...this.#stopped.values()].reverse();
    for (const guest of stopped) if (quietly(() => table.isAlive(guest)) !== false) sendSignal(guest, "SIGCONT");
    for (const member of [...this.#stoppedGroups.values()].reverse()) sendToGroup(member, "SIGCONT");

    // util-linux's `script` stops itself on hearing that its child was stopped, however long ago.
    let scripts = stopped.filter(({ name }) => name === "script");
    const until = performance.now() + SCRIPT_MS;
    for (let round = 0; scripts.length > 0 && performance.now() < until; round++) {
      await breathe(round, 1);
      scripts = scripts.filter((script) => {
        const now = quietly(() => table.read(script.pid));
        return now?.start === script.start && !(now.state === "T" && sendSignal(script, "SIGCONT"));
      });
    }
  }
}

function motionOf(states: string[]): Motion {
  if (states.some((state) => !"TtZXD".includes(state))) return "moving";
  return states.includes("D") ? "blocked" : "still";
}

/** Its parent cannot stop, or run, until it has started a program. */
function isVforkOf(parent: Guest, child: Guest): boolean {
  return child.parent === parent.pid && child.isForkOnly && child.memory === parent.memory;
}

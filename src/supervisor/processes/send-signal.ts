import { logCaught } from "../../debug.ts";
import type { Guest } from "./tracer.ts";

/** False if it has gone, or is not ours to signal. */
export function sendSignal({ pid }: Guest, name: string): boolean {
  return pid > 1 && send(pid, name);
}

/**
 * To each process, killing children first, and to each group that holds no others. A signal to a group also reaches a child
 * that is being forked, so no chain of forks outruns it.
 */
export function sendToAll(guests: Guest[], name: "SIGSTOP" | "SIGKILL"): void {
  const oldestFirst = guests.toSorted((a, b) => a.start - b.start || a.pid - b.pid);
  // A parent that still runs would hear of its child's stop.
  for (const guest of name === "SIGSTOP" ? oldestFirst : oldestFirst.reverse()) sendSignal(guest, name);
  for (const member of new Map(guests.map((guest) => [guest.group, guest])).values()) sendToGroup(member, name);
}

export function sendToGroup({ group, ownsGroup }: Guest, name: string): boolean {
  return ownsGroup && group > 1 && send(-group, name);
}

function send(target: number, name: string): boolean {
  try {
    return process.kill(target, name);
  } catch (error) {
    logCaught(error);
    return false;
  }
}

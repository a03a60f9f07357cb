/** From SIGTERM to SIGKILL. */
export const STOP_GRACE_MS = 1000;
const SHORT_STOP_GRACE_MS = 100;

let graceMs = STOP_GRACE_MS;
const stopsUnderWay = new Set<(graceMs: number) => void>();

/** For a server that is about to be killed, and must commit first. It also applies to stops that are under way. */
export function shortenStopGrace(): void {
  graceMs = SHORT_STOP_GRACE_MS;
  for (const tell of stopsUnderWay) tell(graceMs);
}

/** Tells a stop its grace: now, and again if that is shortened. Returns what ends this. */
export function followStopGrace(tell: (graceMs: number) => void): () => void {
  tell(graceMs);
  stopsUnderWay.add(tell);
  return () => void stopsUnderWay.delete(tell);
}

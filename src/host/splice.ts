import type { Duplex } from "node:stream";

/** For each socket that is spliced. */
export const SPLICED_SOCKET: { allowHalfOpen: true; noDelay: true } = { allowHalfOpen: true, noDelay: true };

/** Passes bytes both ways, half closes included. Neither side outlasts the other. */
export function splice(one: Duplex, other: Duplex): void {
  for (const [from, to] of [[one, other] as const, [other, one] as const]) {
    if (from.destroyed) to.destroy();
    else from.pipe(to);
    // After an orderly end, the other side still has the last bytes to write.
    from.once("close", () => (from.readableEnded ? to.end(() => to.destroy()) : to.destroy()));
  }
}

/**
 * A time in milliseconds, as `utimes` must be given it for the disk to show that very millisecond. It goes as a
 * fraction of seconds, which may round down, and Node takes a negative number to mean now.
 */
export function diskTime(ms: number): number | Date {
  if (ms >= 0 && ms % 1000 === 0) return ms / 1000;
  return ms < 0 ? new Date(ms) : (ms + 0.0005) / 1000;
}

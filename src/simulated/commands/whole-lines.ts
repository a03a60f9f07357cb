import type { Call } from "./call.ts";

/** Gives `take` an input in parts that each end with a line, and hands on the output between them. A last line gets its end. */
export async function eachWholeLines(
  call: Call,
  name: string,
  end: number,
  take: (lines: Buffer) => unknown,
): Promise<void> {
  const { maxStringLength } = call.context.limits;
  let partial: Buffer[] = [];
  let partialBytes = 0;
  for await (const chunk of call.chunks(name)) {
    const whole = chunk.lastIndexOf(end) + 1;
    const first = partialBytes > 0 ? chunk.indexOf(end) + 1 : 0;
    if (first > 0) await take(Buffer.concat([...partial, chunk.subarray(0, first)]));
    if (whole > first) await take(chunk.subarray(first, whole));
    if (whole > 0) [partial, partialBytes] = [[], 0];
    partial.push(chunk.subarray(whole));
    partialBytes += chunk.length - whole;
    if (partialBytes > maxStringLength) throw new RangeError(`line size limit exceeded (${maxStringLength} bytes)`);
    if (name === "-" || call.pauseIsDue) await call.drain();
  }
  if (partialBytes > 0) await take(Buffer.concat([...partial, Buffer.of(end)]));
}

/** Where the next `end` is, which there must be. It tests four bytes at once: `indexOf` costs more for a short line. */
export function lineEnd(lines: DataView, from: number, end: number): number {
  const ends = Math.imul(end, 0x01010101);
  let at = from;
  for (const last = lines.byteLength - 4; at <= last; at += 4) {
    const word = lines.getInt32(at, true) ^ ends;
    const zeros = ((word - 0x01010101) | 0) & ~word & 0x80808080;
    if (zeros !== 0) return at + ((31 - Math.clz32(zeros & -zeros)) >> 3);
  }
  while (lines.getUint8(at) !== end) at++;
  return at;
}

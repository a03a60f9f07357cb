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

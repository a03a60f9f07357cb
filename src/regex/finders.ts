/** For each of some bytes in a row, the values that it may have. At most 32. */
export type Run = number[][];

/** The start of the first occurrence from `from` on, or a position before it. Infinity if there is none. */
export type Finder = (bytes: Buffer, from: number) => number;

/** Roughly by how often they occur in code and prose. */
const COMMONEST_FIRST = " etrnoiaslcd\npum,fgyh_A.()/*;\"bC=vES:xT{}I0kD2OwN1MPFRBL'";
/** Less of a literal than this would stop the platform's search at every line. */
const SHORTEST_ANCHOR = 3;
/** Up to this length Node leaves the search to `memchr`. Its method for longer needles is slower on text. */
const LONGEST_ANCHOR = 7;
const MAX_FALSE_ANCHORS = 64;
const BYTES_A_CALL = 1 << 20;

function frequency(byte: number): number {
  const rank = COMMONEST_FIRST.indexOf(String.fromCharCode(byte));
  // In text that is not Latin, a few lead bytes are everywhere.
  return rank >= 0 ? 0.08 * 0.93 ** rank : byte >= 0xc0 ? 0.05 : 0.001;
}

/** A guess at the share of positions at which `run` starts. */
export function likelihood(run: Run): number {
  return run.reduce(
    (product, bytes) =>
      product *
      Math.min(
        1,
        bytes.reduce((sum, byte) => sum + frequency(byte), 0),
      ),
    1,
  );
}

export function finderOf(run: Run): Finder {
  return run.every((bytes) => bytes.length === 1) ? literalFinder(Buffer.from(run.flat())) : classFinder(run);
}

/** Node's `indexOf` is as fast as its needle's first byte is rare, so it is asked for the part that starts with the rarest. */
function literalFinder(literal: Buffer): Finder {
  let skip = 0;
  for (let index = 1; index + SHORTEST_ANCHOR <= literal.length; index++) {
    if (frequency(literal[index] as number) < frequency(literal[skip] as number)) skip = index;
  }
  const anchor = literal.subarray(skip, skip + LONGEST_ANCHOR);
  return (bytes, from) => {
    let start = from;
    for (let tries = 0; tries < MAX_FALSE_ANCHORS; tries++, start++) {
      start = bytes.indexOf(anchor, start + skip) - skip;
      if (start + skip < 0) return Infinity;
      let same = 0;
      while (same < literal.length && bytes[start + same] === literal[same]) same++;
      if (same === literal.length) return start;
    }
    start = bytes.indexOf(literal, start);
    return start < 0 ? Infinity : start;
  };
}

/** Reads each window from its end, and moves past what is no part of the run (backward nondeterministic DAWG matching). */
function classFinder(run: Run): Finder {
  const { length } = run;
  const places = new Int32Array(256);
  for (const [place, values] of run.entries()) for (const byte of values) (places[byte] as number) |= 1 << place;
  return (bytes, from) => {
    const stop = Math.min(bytes.length, from + BYTES_A_CALL);
    let last = from + length - 1;
    while (last < stop) {
      let at = last;
      let fits = places[bytes[at] as number] as number;
      // Two bytes at once seldom fit, which makes the branch below easy to predict.
      if (length > 1) fits = (fits >>> 1) & (places[bytes[--at] as number] as number);
      while (fits !== 0) {
        if (at === last - length + 1) return at;
        fits = (fits >>> 1) & (places[bytes[--at] as number] as number);
      }
      last = at + length;
    }
    return last < bytes.length ? last - length + 1 : Infinity;
  };
}

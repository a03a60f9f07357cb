import type { Work } from "../../../pacer.ts";

// Myers' difference in linear space. It is our own because it must pause, and because a merge is only as good as git's
// if its hunks lie where git's do.

/** The lines from `start` up to `end` have become those from `newStart` up to `newEnd`. */
export interface Hunk {
  start: number;
  end: number;
  newStart: number;
  newEnd: number;
}

const LINES_A_STEP = 64;
const COMPARISONS_A_STEP = 4096;
/** Past this many edits, or the root of the lines if that is more, the search takes the way that has come furthest. */
const LEAST_EFFORT = 256;

/** Each line has its own end. */
export function* linesOf(text: string): Work<string[]> {
  const lines: string[] = [];
  for (let start = 0; start < text.length; ) {
    const end = text.indexOf("\n", start) + 1 || text.length;
    if (lines.push(text.slice(start, end)) % LINES_A_STEP === 0) yield;
    start = end;
  }
  return lines;
}

export function* diffLines(before: string[], after: string[]): Work<Hunk[]> {
  const ids = new Map<string, number>();
  const [a, b] = [yield* numbered(before, ids), yield* numbered(after, ids)];
  let [same, sameAtEnd] = [0, 0];
  const shorter = Math.min(a.length, b.length);
  while (same < shorter && a[same] === b[same]) same++;
  while (same + sameAtEnd < shorter && a[a.length - 1 - sameAtEnd] === b[b.length - 1 - sameAtEnd]) sameAtEnd++;

  // A line that the other side lacks is changed whatever the rest does, and most changed lines are such.
  const [left, right] = [sideOf(a, b), sideOf(b, a)];
  function sideOf(lines: Int32Array, others: Int32Array): Searched {
    const isShared = new Uint8Array(ids.size);
    for (const id of others) isShared[id] = 1;
    const changed = new Uint8Array(lines.length);
    const places: number[] = [];
    for (let line = same; line < lines.length - sameAtEnd; line++) {
      if (isShared[lines[line] as number]) places.push(line);
      else changed[line] = 1;
    }
    return { changed, places, ids: Int32Array.from(places).map((line) => lines[line] as number) };
  }
  yield* search(left, right);
  yield* slide(new Run(a, left.changed), new Run(b, right.changed));
  yield* slide(new Run(b, right.changed), new Run(a, left.changed));

  const hunks: Hunk[] = [];
  const [old, now] = [new Run(a, left.changed), new Run(b, right.changed)];
  do {
    if (!old.isEmpty || !now.isEmpty)
      hunks.push({ start: old.start, end: old.end, newStart: now.start, newEnd: now.end });
  } while (old.next() && now.next());
  return hunks;
}

function* numbered(lines: string[], ids: Map<string, number>): Work<Int32Array> {
  const numbers = new Int32Array(lines.length);
  for (const [index, line] of lines.entries()) {
    const id = ids.get(line) ?? ids.size;
    if (id === ids.size) ids.set(line, id);
    numbers[index] = id;
    if (index % LINES_A_STEP === 0) yield;
  }
  return numbers;
}

/** The lines of one side that take part in the search, where each lies, and which of all its lines are changed. */
interface Searched {
  ids: Int32Array;
  places: number[];
  changed: Uint8Array;
}

type Box = [x0: number, x1: number, y0: number, y1: number];

function* search(left: Searched, right: Searched): Work<void> {
  const [a, b] = [left.ids, right.ids];
  const [forward, backward] = [new Int32Array(a.length + b.length + 3), new Int32Array(a.length + b.length + 3)];
  const effort = Math.max(LEAST_EFFORT, Math.sqrt(a.length + b.length));
  /** Of the diagonal x − y = 0. */
  const zero = b.length + 1;
  let comparisons = 0;

  /** A point on a shortest way through the box, found from both of its ends. */
  function* middle([x0, x1, y0, y1]: Box): Work<[x: number, y: number]> {
    const [lowest, highest, first, last] = [x0 - y1 + zero, x1 - y0 + zero, x0 - y0 + zero, x1 - y1 + zero];
    const isOdd = (first - last) % 2 !== 0;
    let [low, high, backLow, backHigh] = [first, first, last, last];
    forward[first] = x0;
    backward[last] = x1;
    for (let edits = 1; ; edits++) {
      if (low > lowest) forward[--low - 1] = -1;
      else low++;
      if (high < highest) forward[++high + 1] = -1;
      else high--;
      for (let k = high; k >= low; k -= 2) {
        let x = Math.max((forward[k - 1] as number) + 1, forward[k + 1] as number);
        let y = x - k + zero;
        for (comparisons++; x < x1 && y < y1 && a[x] === b[y]; y++, comparisons++) x++;
        forward[k] = x;
        if (isOdd && k >= backLow && k <= backHigh && (backward[k] as number) <= x) return [x, y];
      }
      if (backLow > lowest) backward[--backLow - 1] = 2 ** 30;
      else backLow++;
      if (backHigh < highest) backward[++backHigh + 1] = 2 ** 30;
      else backHigh--;
      for (let k = backHigh; k >= backLow; k -= 2) {
        let x = Math.min(backward[k - 1] as number, (backward[k + 1] as number) - 1);
        let y = x - k + zero;
        for (comparisons++; x > x0 && y > y0 && a[x - 1] === b[y - 1]; y--, comparisons++) x--;
        backward[k] = x;
        if (!isOdd && k >= low && k <= high && x <= (forward[k] as number)) return [x, y];
      }
      for (; comparisons > COMPARISONS_A_STEP; comparisons -= COMPARISONS_A_STEP) yield;
      if (edits < effort) continue;

      let best: [number, number] = [x0, y0];
      let gone = 0;
      for (let k = high; k >= low; k -= 2) {
        const x = Math.min(forward[k] as number, x1, y1 + k - zero);
        const y = x - k + zero;
        if (x + y - x0 - y0 > gone) [best, gone] = [[x, y], x + y - x0 - y0];
      }
      for (let k = backHigh; k >= backLow; k -= 2) {
        const x = Math.max(backward[k] as number, x0, y0 + k - zero);
        const y = x - k + zero;
        if (x1 + y1 - x - y > gone) [best, gone] = [[x, y], x1 + y1 - x - y];
      }
      return best;
    }
  }

  const boxes: Box[] = [[0, a.length, 0, b.length]];
  for (let box = boxes.pop(); box; box = boxes.pop()) {
    let [x0, x1, y0, y1] = box;
    for (; x0 < x1 && y0 < y1 && a[x0] === b[y0]; y0++) x0++;
    for (; x0 < x1 && y0 < y1 && a[x1 - 1] === b[y1 - 1]; y1--) x1--;
    if (x0 < x1 && y0 < y1) {
      const [x, y] = yield* middle([x0, x1, y0, y1]);
      boxes.push([x0, x, y0, y], [x, x1, y, y1]);
    } else {
      for (let x = x0; x < x1; x++) left.changed[left.places[x] as number] = 1;
      for (let y = y0; y < y1; y++) right.changed[right.places[y] as number] = 1;
    }
    yield;
  }
}

/** The changed lines between two unchanged ones, which may be none. Both sides have equally many runs. */
class Run {
  start = 0;
  end = 0;
  readonly #lines: Int32Array;
  readonly #changed: Uint8Array;

  constructor(lines: Int32Array, changed: Uint8Array) {
    this.#lines = lines;
    this.#changed = changed;
    this.#widen();
  }

  get isEmpty(): boolean {
    return this.start === this.end;
  }

  next(): boolean {
    if (this.end === this.#lines.length) return false;
    this.start = ++this.end;
    return this.#widen();
  }

  previous(): void {
    this.end = --this.start;
    this.#widen();
  }

  /** Where the line before it equals its last, it can as well lie one line higher. It joins a run that it meets. */
  up(): boolean {
    if (this.start === 0 || this.#lines[this.start - 1] !== this.#lines[this.end - 1]) return false;
    this.#changed[--this.start] = 1;
    this.#changed[--this.end] = 0;
    return this.#widen();
  }

  down(): boolean {
    if (this.end === this.#lines.length || this.#lines[this.start] !== this.#lines[this.end]) return false;
    this.#changed[this.start++] = 0;
    this.#changed[this.end++] = 1;
    return this.#widen();
  }

  #widen(): true {
    while (this.start > 0 && this.#changed[this.start - 1]) this.start--;
    while (this.end < this.#lines.length && this.#changed[this.end]) this.end++;
    return true;
  }
}

/** Puts each run that could lie in several places opposite a change of the other side, or else as low as it goes. */
function* slide(run: Run, other: Run): Work<void> {
  do {
    if (run.isEmpty) continue;
    let meetsOther = false;
    for (let length = 0; length !== run.end - run.start; ) {
      length = run.end - run.start;
      while (run.up()) other.previous();
      meetsOther = !other.isEmpty;
      while (run.down() && other.next()) meetsOther ||= !other.isEmpty;
      yield;
    }
    while (meetsOther && other.isEmpty && run.up()) other.previous();
  } while (run.next() && other.next());
}

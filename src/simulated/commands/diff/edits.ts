// Myers' search for the fewest edits. Where several answers are as short, it chooses as GNU's diff does.
import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";

/** Lines `[from, fromEnd)` of the old file became `[to, toEnd)` of the new. */
export interface Edit {
  from: number;
  fromEnd: number;
  to: number;
  toEnd: number;
}

/** The search is quadratic in the edits. Past this many it settles for a split that may not be the best. */
const MOST_EDITS = 4096;

const [SEARCHED, LACKING, COMMON] = [0, 1, 2];

/** How many times `count` can be divided by four. */
const quarterings = (count: number): number => Math.max(0, (31 - Math.clz32(count)) >> 1);

/** Among lines that the other file lacks, those that it has very often count as changed too, unless they are many. */
function settleRun(kinds: Uint8Array): void {
  const isCrowded = kinds.filter((kind) => kind === COMMON).length * 4 > kinds.length;
  const longest = isCrowded ? 0 : 1 << quarterings(kinds.length >> 2);
  for (let start = 0, end = 0; start < kinds.length; start = ++end) {
    while (kinds[end] === COMMON) end++;
    if (end - start > longest) kinds.fill(SEARCHED, start, end);
  }
  for (const _ of ["start", "end"]) {
    for (let at = 0, inRow = 0; at < kinds.length && inRow < 3 && !(at >= 8 && kinds[at] === LACKING); at++) {
      inRow = kinds[at] === LACKING ? inRow + 1 : 0;
      if (kinds[at] === COMMON) kinds[at] = SEARCHED;
    }
    kinds.reverse();
  }
}

/** The places of the lines that the search must look at. The others are taken as changed. */
function worthSearching(lines: Int32Array, others: Int32Array): number[] {
  const counts = new Map<number, number>();
  for (const line of others) counts.set(line, (counts.get(line) ?? 0) + 1);
  const many = 5 << quarterings(lines.length >> 6);
  const kinds = Uint8Array.from(lines, (line) => ((counts.get(line) ?? 0) > many ? COMMON : Number(!counts.has(line))));
  for (let start = 0; start < kinds.length; start++) {
    if (kinds[start] === COMMON) kinds[start] = SEARCHED;
    if (kinds[start] === SEARCHED) continue;
    let end = start;
    while (kinds[end]) end++;
    while (kinds[end - 1] === COMMON) kinds[--end] = SEARCHED;
    settleRun(kinds.subarray(start, end));
    start = end - 1;
  }
  return Array.from(kinds.keys()).filter((at) => kinds[at] === SEARCHED);
}

type Point = [x: number, y: number];

/** Two searches through a box, from opposite corners. A diagonal is x - y. */
class Fronts {
  readonly #a: Int32Array;
  readonly #b: Int32Array;
  /** By diagonal plus `#zero`: the x that each search has reached. */
  readonly #ahead: Int32Array;
  readonly #behind: Int32Array;
  readonly #zero: number;

  constructor(a: Int32Array, b: Int32Array) {
    [this.#a, this.#b, this.#zero] = [a, b, b.length + 1];
    this.#ahead = new Int32Array(a.length + b.length + 3).fill(-2);
    this.#behind = new Int32Array(this.#ahead.length).fill(2 ** 29);
    this.#ahead[this.#zero] = 0;
    this.#behind[a.length + 1] = a.length;
  }

  /** Takes the search from the start one edit further. Gives the point where it meets the other, if it does. */
  advance(edits: number): Point | undefined {
    const [a, b, ahead, behind, zero] = [this.#a, this.#b, this.#ahead, this.#behind, this.#zero];
    const mayMeet = (a.length + b.length) % 2 === 1;
    for (let diagonal = this.#inside(edits), end = Math.max(-edits, -b.length); diagonal >= end; diagonal -= 2) {
      const at = diagonal + zero;
      let x = Math.max((ahead[at - 1] as number) + 1, ahead[at + 1] as number);
      while (x < a.length && x - diagonal < b.length && a[x] === b[x - diagonal]) x++;
      ahead[at] = x;
      if (mayMeet && (behind[at] as number) <= x) return [x, x - diagonal];
    }
    return undefined;
  }

  /** As `advance`, for the search from the end. */
  retreat(edits: number): Point | undefined {
    const [a, b, ahead, behind, zero] = [this.#a, this.#b, this.#ahead, this.#behind, this.#zero];
    const last = a.length - b.length;
    const end = Math.max(last - edits, -b.length);
    for (let diagonal = this.#inside(last + edits); diagonal >= end; diagonal -= 2) {
      const at = diagonal + zero;
      let x = Math.min(behind[at - 1] as number, (behind[at + 1] as number) - 1);
      while (x > 0 && x > diagonal && a[x - 1] === b[x - diagonal - 1]) x--;
      behind[at] = x;
      if (Math.abs(diagonal) <= edits && (last & 1) === 0 && x <= (ahead[at] as number)) return [x, x - diagonal];
    }
    return undefined;
  }

  /** Where the search from the start has come furthest. */
  furthest(): Point {
    let best: Point = [0, 0];
    for (const [at, x] of this.#ahead.entries()) {
      const y = x - at + this.#zero;
      if (x >= 0 && x <= this.#a.length && y <= this.#b.length && x + y > best[0] + best[1]) best = [x, y];
    }
    return best;
  }

  /** The highest diagonal of the box that has this one's parity, and is no higher. */
  #inside(diagonal: number): number {
    const width = this.#a.length;
    return diagonal > width ? width - ((diagonal - width) % 2) : diagonal;
  }
}

/** A point on a shortest path through the box. */
async function middle(call: Call, a: Int32Array, b: Int32Array): Promise<Point> {
  const fronts = new Fronts(a, b);
  for (let edits = 1; edits <= MOST_EDITS; edits++) {
    const point = fronts.advance(edits) ?? fronts.retreat(edits);
    if (point) return point;
    if (edits % 64 === 0 && call.pauseIsDue) await call.drain();
  }
  return fronts.furthest();
}

function commonStart(a: Bytes[], b: Bytes[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** Calls `keep` with the places of each pair of lines that stay. */
async function search(call: Call, a: Int32Array, b: Int32Array, keep: (x: number, y: number) => void): Promise<void> {
  const boxes: [number, number, number, number][] = [[0, a.length, 0, b.length]];
  for (let box = boxes.pop(); box; box = boxes.pop()) {
    let [left, right, top, bottom] = box;
    while (left < right && top < bottom && a[left] === b[top]) keep(left++, top++);
    while (left < right && top < bottom && a[right - 1] === b[bottom - 1]) keep(--right, --bottom);
    if (left === right || top === bottom) continue;
    const [x, y] = await middle(call, a.subarray(left, right), b.subarray(top, bottom));
    boxes.push([left, left + x, top, top + y], [left + x, right, top + y, bottom]);
  }
}

/** Slides each run of changed lines so that it joins its neighbours, then down, or to face a change in the other file. */
function slide(lines: Int32Array, changed: Uint8Array, otherChanged: Uint8Array): void {
  // For each count of unchanged lines, whether the other file has a change after so many.
  const facing = new Uint8Array(otherChanged.length + 1);
  let kept = 0;
  for (const isChanged of otherChanged) {
    if (isChanged) facing[kept] = 1;
    else kept++;
  }
  kept = 0;
  for (let end = 0; end < lines.length; end++, kept++) {
    if (!changed[end]) continue;
    let start = end;
    while (changed[end]) end++;
    const moveUp = (): void => {
      [changed[--start], changed[--end]] = [1, 0];
      kept--;
    };
    let [length, facingEnd] = [0, 0];
    while (length !== end - start) {
      length = end - start;
      while (start > 0 && lines[start - 1] === lines[end - 1]) {
        moveUp();
        while (changed[start - 1]) start--;
      }
      facingEnd = facing[kept] ? end : Infinity;
      while (end < lines.length && lines[start] === lines[end]) {
        [changed[start++], changed[end++]] = [0, 1];
        while (changed[end]) end++;
        if (facing[++kept]) facingEnd = end;
      }
    }
    while (facingEnd < end) moveUp();
  }
}

/** An edit may slide into the `context` lines next to those that differ, and no further. */
export async function editsBetween(call: Call, before: Bytes[], after: Bytes[], context: number): Promise<Edit[]> {
  const lead = Math.max(0, commonStart(before, after) - context);
  const same = commonStart(before.slice(lead).reverse(), after.slice(lead).reverse());
  const trail = Math.max(0, same - context);
  const numbers = new Map<Bytes, number>();
  const numbered = (lines: Bytes[]): Int32Array =>
    Int32Array.from(lines.slice(lead, lines.length - trail), (line) => {
      if (!numbers.has(line)) numbers.set(line, numbers.size);
      return numbers.get(line) as number;
    });
  const [a, b] = [numbered(before), numbered(after)];
  const [olds, news] = [worthSearching(a, b), worthSearching(b, a)];
  const [removed, added] = [new Uint8Array(a.length).fill(1), new Uint8Array(b.length).fill(1)];
  const picked = (lines: Int32Array, places: number[]): Int32Array =>
    Int32Array.from(places, (at) => lines[at] as number);
  await search(call, picked(a, olds), picked(b, news), (x, y) => {
    removed[olds[x] as number] = 0;
    added[news[y] as number] = 0;
  });
  slide(a, removed, added);
  slide(b, added, removed);
  const edits: Edit[] = [];
  for (let x = 0, y = 0; x < a.length || y < b.length; x++, y++) {
    const [from, to] = [x, y];
    while (removed[x]) x++;
    while (added[y]) y++;
    if (x > from || y > to) edits.push({ from: lead + from, fromEnd: lead + x, to: lead + to, toEnd: lead + y });
  }
  return edits;
}

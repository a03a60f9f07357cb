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

/** A point on a shortest path through the box, found from both corners at once. */
async function middle(call: Call, a: Int32Array, b: Int32Array): Promise<[x: number, y: number]> {
  const [width, height] = [a.length, b.length];
  const reach = Math.min(MOST_EDITS, width + height) + 1;
  const last = width - height;
  // By diagonal, which is x - y: how far each search has come.
  const [ahead, behind] = [new Int32Array(2 * reach + 1).fill(-1), new Int32Array(2 * reach + 1).fill(2 ** 30)];
  const forward = (diagonal: number): number => ahead[diagonal + reach] ?? -1;
  const backward = (diagonal: number): number => behind[diagonal - last + reach] ?? 2 ** 30;
  [ahead[reach], behind[reach]] = [0, width];
  const highest = (diagonal: number): number => (diagonal > width ? width - ((diagonal - width) % 2) : diagonal);
  let best: [number, number] = [0, 0];
  for (let edits = 1; edits < reach; edits++) {
    for (let diagonal = highest(edits); diagonal >= Math.max(-edits, -height); diagonal -= 2) {
      let x = Math.max(forward(diagonal - 1) + 1, forward(diagonal + 1));
      while (x < width && a[x] === b[x - diagonal]) x++;
      ahead[diagonal + reach] = x;
      if (last % 2 !== 0 && backward(diagonal) <= x) return [x, x - diagonal];
      if (x <= width && x - diagonal <= height && 2 * x - diagonal > best[0] + best[1]) best = [x, x - diagonal];
    }
    for (let diagonal = highest(last + edits); diagonal >= Math.max(last - edits, -height); diagonal -= 2) {
      let x = Math.min(backward(diagonal - 1), backward(diagonal + 1) - 1);
      while (x > 0 && a[x - 1] === b[x - diagonal - 1]) x--;
      behind[diagonal - last + reach] = x;
      if (last % 2 === 0 && Math.abs(diagonal) <= edits && x <= forward(diagonal)) return [x, x - diagonal];
    }
    if (edits % 64 === 0 && call.pauseIsDue) await call.drain();
  }
  return best;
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

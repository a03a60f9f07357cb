import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { Key } from "./key-order.ts";
import type { Runtime } from "./runtime.ts";
import { fatal, isNumeric, numberIn, order, type Scalar, toNumber } from "./values.ts";
import { AwkArray, type Content } from "./variables.ts";

/** Work that calls the program's functions: it yields a name and arguments, and is given the result. */
export type Calling<Result> = Generator<[name: Bytes, args: Content[]], Result, Scalar>;

interface Entry {
  key: Key;
  index: Bytes;
  value: Content;
  /** What is compared: the rank first, then the number, the text and the tie-breaker. */
  rank: number;
  number: number;
  text: Bytes;
  tieBreaker: Bytes;
}

const BUILT_IN_ORDER = /^@(ind_str|ind_num|val_str|val_num|val_type)_(asc|desc)$/;

function entryOf(runtime: Runtime, key: Key, value: Content, by: string, isText: boolean): Entry {
  const index = String(key);
  // Equal values go by their indices, but those that gawk stores as integers keep their order.
  const entry: Entry = { key, index, value, rank: 0, number: 0, text: "", tieBreaker: isText ? index : "" };
  if (by === "ind_str") entry.text = runtime.folded(entry.index);
  else if (by === "ind_num") entry.number = numberIn(entry.index);
  else if (value instanceof AwkArray) entry.rank = 2;
  else if (by === "val_type" && isNumeric(value ?? null)) entry.number = toNumber(value ?? null);
  else {
    entry.rank = 1;
    const text = runtime.formatter.text(value ?? null);
    entry.text = runtime.ignoresCase ? `${runtime.folded(text)}\0${text}` : text;
    if (by === "val_num") entry.number = toNumber(value ?? null);
  }
  return entry;
}

function compareEntries(a: Entry, b: Entry): number {
  return a.rank - b.rank || order(a.number, b.number) || order(a.text, b.text) || order(a.tieBreaker, b.tieBreaker);
}

function* mergeSorted(entries: Entry[], comparer: Bytes): Calling<Entry[]> {
  if (entries.length < 2) return entries;
  const left = yield* mergeSorted(entries.slice(0, entries.length >> 1), comparer);
  const right = yield* mergeSorted(entries.slice(entries.length >> 1), comparer);
  const merged: Entry[] = [];
  let [l, r] = [0, 0];
  for (let a = left[l], b = right[r]; a && b; a = left[l], b = right[r]) {
    const isInOrder = toNumber(yield [comparer, [a.index, a.value, b.index, b.value]]) <= 0;
    merged.push(isInOrder ? a : b);
    if (isInOrder) l++;
    else r++;
  }
  return merged.concat(left.slice(l), right.slice(r));
}

/** `how` is an order such as `@val_num_desc`, or the name of a function. */
export function* sortedKeys(runtime: Runtime, array: AwkArray, how: Bytes): Calling<Key[]> {
  if (how === "" || how === "@unsorted") return array.keys();
  const [, by, direction] = BUILT_IN_ORDER.exec(how) ?? [];
  if (!by && how.startsWith("@")) fatal(`\`${how}' is invalid as a function name`);
  const { textCount } = array;
  const entries = array
    .keys()
    .map((key, at) => entryOf(runtime, key, array.at(key).value, by ?? "ind_str", at < textCount));
  const sign = direction === "desc" ? -1 : 1;
  const sorted = by ? entries.sort((a, b) => sign * compareEntries(a, b)) : yield* mergeSorted(entries, how);
  return sorted.map(({ key }) => key);
}

/** `asort`, or `asorti` if it is the indices that are kept. */
export function* sortInto(
  runtime: Runtime,
  source: AwkArray,
  target: AwkArray,
  how: Bytes,
  ofIndices: boolean,
): Calling<number> {
  const keys = yield* sortedKeys(runtime, source, how || (ofIndices ? "@ind_str_asc" : "@val_type_asc"));
  const contentAt = (key: Key): Content => {
    const { value } = source.at(key);
    return value instanceof AwkArray ? value.copy() : value;
  };
  target.fill(keys.map(ofIndices ? String : contentAt));
  return keys.length;
}

import type { Bytes } from "../../workarounds/raw-bytes.ts";
import { type Key, type KeyTable, tableOf } from "./key-order.ts";
import { fatal, type Scalar } from "./values.ts";

/** `undefined` until its first use makes a variable a scalar or an array. */
export type Content = Scalar | AwkArray | undefined;

/** A variable, a parameter, an element or a field. */
export interface Cell {
  value: Content;
  /** The caller's variable, if it was passed unused. It becomes a scalar or an array when this parameter does. */
  origin?: Cell | undefined;
}

export function cellOf(value: Content, origin?: Cell): Cell {
  return { value, origin };
}

export function keyOf(text: Bytes): Key {
  if (text === "" || text.length > 11 || text.charCodeAt(0) > 57) return text;
  const first = text.charCodeAt(0) === 45 ? 1 : 0;
  if (text.length === first || (text.charCodeAt(first) === 48 && text.length > 1)) return text;
  let size = 0;
  for (let at = first; at < text.length; at++) {
    const digit = text.charCodeAt(at) - 48;
    if (digit < 0 || digit > 9) return text;
    size = size * 10 + digit;
  }
  const number = first ? -size : size;
  return (number | 0) === number ? number | 0 : text;
}

export class AwkArray {
  readonly #most: number;
  /** The elements 1, 2, 3 and so on, as long as they were the first to come and none was deleted. */
  #sequence: Cell[] = [];
  #others: Map<Key, Cell> | undefined;
  /** Built only when the order is needed, or when a deletion would erase the history that decides it. */
  #table: KeyTable | undefined;

  constructor(mostElements: number) {
    this.#most = mostElements;
  }

  get size(): number {
    return this.#sequence.length + (this.#others?.size ?? 0);
  }

  find(key: Key): Cell | undefined {
    if (typeof key === "number" && key > 0 && key <= this.#sequence.length) return this.#sequence[key - 1];
    return this.#others?.get(key);
  }

  /** Creates the element if there is none. */
  at(key: Key): Cell {
    return this.find(key) ?? this.#add(key);
  }

  delete(key: Key): void {
    if (!this.find(key)) return;
    if (this.size === 1) {
      this.clear();
      return;
    }
    this.#keyTable().remove(key);
    this.#others ??= new Map();
    for (const [index, cell] of this.#sequence.splice(0).entries()) this.#others.set(index + 1, cell);
    this.#others.delete(key);
  }

  clear(): void {
    this.fill([]);
  }

  /** Replaces all elements by these, numbered from 1. */
  fill(values: Content[]): void {
    this.#checkRoom(values.length);
    this.#sequence = values.map((value) => cellOf(value));
    this.#others = undefined;
    this.#table = undefined;
  }

  /** In gawk's order. */
  keys(): Key[] {
    return this.#others ? this.#keyTable().list() : this.#sequence.map((_, index) => index + 1);
  }

  /** How many of the first of `keys` gawk stores as text. */
  get textCount(): number {
    return this.#others ? this.#keyTable().textCount : 0;
  }

  copy(): AwkArray {
    const copy = new AwkArray(this.#most);
    for (const key of this.keys()) {
      const { value } = this.at(key);
      copy.at(key).value = value instanceof AwkArray ? value.copy() : value;
    }
    return copy;
  }

  #keyTable(): KeyTable {
    this.#table ??= tableOf([...this.#sequence.map((_, index) => index + 1), ...(this.#others?.keys() ?? [])]);
    return this.#table;
  }

  #add(key: Key): Cell {
    this.#checkRoom(this.size + 1);
    const cell = cellOf(undefined);
    if (!this.#others && key === this.#sequence.length + 1) this.#sequence.push(cell);
    else {
      this.#others ??= new Map();
      this.#others.set(key, cell);
      this.#table?.add(key);
    }
    return cell;
  }

  #checkRoom(size: number): void {
    if (size > this.#most) throw new RangeError(`array element limit exceeded (${this.#most})`);
  }
}

/** `name` is for the error. */
export function scalarIn(cell: Cell, name: string): Scalar {
  const { value } = cell;
  if (value === undefined) {
    for (let unused: Cell | undefined = cell; unused && unused.value === undefined; unused = unused.origin)
      unused.value = null;
    return null;
  }
  return value instanceof AwkArray ? fatal(`attempt to use array \`${name}' in a scalar context`) : value;
}

export function arrayIn(cell: Cell, name: string, mostElements: number): AwkArray {
  if (cell.value === undefined)
    cell.value = cell.origin ? arrayIn(cell.origin, name, mostElements) : new AwkArray(mostElements);
  return cell.value instanceof AwkArray ? cell.value : fatal(`attempt to use scalar \`${name}' as an array`);
}

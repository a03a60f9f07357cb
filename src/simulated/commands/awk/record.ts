import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { Formatter } from "./format.ts";
import { ALL, byBlanks, Cuts, type Splitter } from "./splitters.ts";
import { fatal, fromInput, numberIn, plainNumber, type Scalar, toNumber } from "./values.ts";
import type { Cell, Content } from "./variables.ts";

/** `$0` and its fields. It is split only as far as a field is asked for, and joined only when `$0` is. */
export class CurrentRecord {
  /** For the next record. The present one keeps the splitter that it came with. */
  splitter: Splitter = byBlanks;
  #separator: Bytes = " ";
  #presentSplitter: Splitter = byBlanks;
  readonly #cuts = new Cuts();
  readonly #formatter: Formatter;
  readonly #mostFields: number;
  /** Undefined if a field has changed since it was joined. */
  #text: Bytes | undefined = "";
  /** What the program has assigned, by field, with its type. The other fields are as they were cut. */
  #assigned: (Scalar | undefined)[] | undefined;
  /** NF, once the program has changed it or a field. Otherwise -1. */
  #count = -1;
  /** `$0` is made of its fields, and so is text even if it looks like a number. */
  #isJoined = false;

  constructor(formatter: Formatter, mostFields: number) {
    this.#formatter = formatter;
    this.#mostFields = mostFields;
    this.load("");
  }

  load(text: Bytes): void {
    this.#text = text;
    this.#cuts.reset(text);
    this.#presentSplitter = this.splitter;
    this.#assigned = undefined;
    this.#count = -1;
    this.#isJoined = false;
  }

  /** OFS */
  get separator(): Bytes {
    return this.#separator;
  }

  set separator(separator: Bytes) {
    this.#text = this.text;
    this.#separator = separator;
  }

  get text(): Bytes {
    if (this.#text !== undefined) return this.#text;
    let text = this.#count > 0 ? this.fieldText(1) : "";
    for (let field = 2; field <= this.#count; field++) text += this.#separator + this.fieldText(field);
    this.#text = text;
    return text;
  }

  /** NF */
  get count(): number {
    if (this.#count >= 0) return this.#count;
    this.#has(ALL);
    return this.#cuts.count;
  }

  set count(count: number) {
    if (count < 0) fatal("NF set to negative value");
    this.#checkRoom(count);
    this.#has(ALL);
    this.#cuts.count = Math.min(this.#cuts.count, count);
    if (this.#assigned) {
      if (this.#assigned.length > count + 1) this.#assigned.length = count + 1;
      this.#assigned[0] = undefined;
    }
    this.#count = count;
    this.#text = undefined;
    this.#isJoined = true;
  }

  fieldText(field: number): Bytes {
    if (field === 0) return this.text;
    const assigned = this.#assigned?.[field];
    if (assigned !== undefined) return this.#formatter.text(assigned);
    return this.#has(field) ? this.#cuts.field(field) : "";
  }

  fieldNumber(field: number): number {
    const assigned = this.#assigned?.[field];
    if (assigned !== undefined) return toNumber(assigned);
    if (field === 0 || !this.#has(field)) return numberIn(this.fieldText(field));
    const cuts = this.#cuts;
    const plain = plainNumber(cuts.text, cuts.start(field), cuts.end(field));
    return Number.isNaN(plain) ? numberIn(cuts.field(field)) : plain;
  }

  field(field: number): Scalar {
    if (field === 0 && this.#isJoined) return this.text;
    const assigned = this.#assigned?.[field];
    return assigned === undefined ? fromInput(this.fieldText(field)) : assigned;
  }

  /** As `field`, for where it does not matter whether input looks like a number. */
  fieldToPrint(field: number): Scalar {
    return this.#assigned?.[field] ?? this.fieldText(field);
  }

  /** A field that might be assigned to counts in NF from then on, but `$0` changes only once one is. */
  reserve(field: number): void {
    if (field === 0 || field <= this.count) return;
    this.#checkRoom(field);
    this.#count = field;
  }

  assign(field: number, value: Scalar): void {
    if (field === 0) this.load(this.#formatter.text(value));
    else this.count = Math.max(this.count, field);
    this.#assigned ??= [];
    this.#assigned[field] = value;
  }

  /** Whether a field is neither in the input nor assigned. */
  lacks(field: number): boolean {
    return field > 0 && !this.#has(field) && this.#assigned?.[field] === undefined;
  }

  #checkRoom(count: number): void {
    if (count > this.#mostFields) throw new RangeError(`field limit exceeded (${this.#mostFields})`);
  }

  #has(field: number): boolean {
    const cuts = this.#cuts;
    if (cuts.count < field && cuts.at >= 0) this.#presentSplitter(cuts, field);
    return field <= cuts.count;
  }
}

/** A field as something to assign to. */
export class FieldCell implements Cell {
  readonly #record: CurrentRecord;
  readonly #field: number;

  constructor(record: CurrentRecord, field: number) {
    this.#record = record;
    this.#field = field;
    record.reserve(field);
  }

  get value(): Content {
    return this.#record.field(this.#field);
  }

  set value(value: Content) {
    this.#record.assign(this.#field, value as Scalar);
  }
}

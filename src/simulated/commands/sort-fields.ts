const LETTERS = "bdfghiMnrRV";
const POSITION = `(\\d+)(?:\\.(\\d+))?([${LETTERS}]*)`;
const KEY = new RegExp(`^${POSITION}(?:,${POSITION})?$`);

/** Fields begin with the blanks before them. */
export const NO_SEPARATOR = -1;

function isBlank(byte: number | undefined): boolean {
  return byte === 32 || byte === 9 || byte === 10;
}

export function pastBlanks(bytes: Buffer, from: number, stop: number): number {
  let at = from;
  while (at < stop && isBlank(bytes[at])) at++;
  return at;
}

export function pastWord(bytes: Buffer, from: number, stop: number): number {
  let at = from;
  while (at < stop && !isBlank(bytes[at])) at++;
  return at;
}

export function upperCase(byte: number): number {
  return byte >= 97 && byte <= 122 ? byte - 32 : byte;
}

/** The part of each line that one `-k` names. */
export class KeyField {
  /** Its own ordering letters, or else the common ones. */
  readonly letters: string;
  readonly #separator: number;
  /** How many fields, and then bytes, lie before each edge. A `lastField` of -1 is the end of the line. */
  readonly #field: number;
  readonly #byte: number;
  readonly #lastField: number;
  readonly #lastByte: number;
  readonly #skipsBlanks: boolean;
  readonly #skipsLastBlanks: boolean;

  constructor(spec: string, common: string, separator: number) {
    const [, field, byte = "1", first = "", lastField, lastByte = "0", last = ""] = KEY.exec(spec) ?? [];
    if (!Number(field) || !Number(byte) || Number(lastField) === 0)
      throw new Error(`invalid field specification '${spec}'`);
    this.letters = first + last || common;
    this.#separator = separator;
    this.#field = Number(field) - 1;
    this.#byte = Number(byte) - 1;
    this.#lastField = Number(lastField ?? 0) - 1;
    this.#lastByte = Number(lastByte);
    this.#skipsBlanks = (first + last ? first : common).includes("b");
    this.#skipsLastBlanks = (first + last ? last : common).includes("b");
  }

  /** Where the key starts in the line from `start` to `stop`. */
  from(bytes: Buffer, start: number, stop: number): number {
    const at = this.#fieldStart(bytes, start, stop, this.#field);
    return Math.min(stop, (this.#skipsBlanks ? pastBlanks(bytes, at, stop) : at) + this.#byte);
  }

  to(bytes: Buffer, start: number, stop: number): number {
    if (this.#lastField < 0) return stop;
    const at = this.#fieldStart(bytes, start, stop, this.#lastField);
    if (this.#lastByte === 0) return this.#fieldEnd(bytes, at, stop);
    return Math.min(stop, (this.#skipsLastBlanks ? pastBlanks(bytes, at, stop) : at) + this.#lastByte);
  }

  #fieldStart(bytes: Buffer, start: number, stop: number, fields: number): number {
    let at = start;
    for (let passed = 0; passed < fields && at < stop; passed++) {
      at = this.#fieldEnd(bytes, at, stop);
      if (this.#separator !== NO_SEPARATOR && at < stop) at++;
    }
    return at;
  }

  #fieldEnd(bytes: Buffer, start: number, stop: number): number {
    const separator = this.#separator;
    if (separator === NO_SEPARATOR) return pastWord(bytes, pastBlanks(bytes, start, stop), stop);
    let at = start;
    while (at < stop && bytes[at] !== separator) at++;
    return at;
  }
}

/** An integer is a `bigint`, and a real is a `number`. */
export type Value = null | bigint | number | string | Uint8Array;

export interface Table {
  columns: string[];
  rows: Value[][];
}

/** The rows that came before an error are kept. */
export interface Result extends Table {
  error?: { message: string; stage: "prepare" | "step" | "limit" };
}

export interface Limits {
  rows: number;
  resultBytes: number;
}

/** What the thread with SQLite does. */
export interface EngineSide {
  open(bytes: Uint8Array | undefined, limits: Limits): Promise<void>;
  /** Runs one statement. */
  query(sql: string): Result;
  /** Runs a statement once for each list of values, and gives the errors by the index of their list. */
  insert(sql: string, rows: (string | null)[][]): [index: number, message: string][];
  /** The file, without what a transaction that is still open has done. Undefined if nothing has changed. */
  close(): Uint8Array | undefined;
}

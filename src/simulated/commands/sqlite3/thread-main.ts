// SQLite as WebAssembly, which has no files but its own in memory. A query cannot be interrupted, so it has a thread.

import { createRequire } from "node:module";
import { parentPort } from "node:worker_threads";
import { createBirpc } from "birpc";
import { logCaught } from "../../../debug.ts";
import { MiB } from "../../../limits.ts";
import type { EngineSide, Limits, Result, Value } from "./protocol.ts";

interface Statement {
  step(): boolean;
  get(parameters: null, config: { useBigInt: true }): Value[];
  getColumnNames(): string[];
  run(values: (string | null)[]): void;
  free(): void;
}

interface Database {
  prepare(sql: string): Statement;
  create_function(name: string, work: (value: unknown) => Value): void;
  export(): Uint8Array;
}

type Load = () => Promise<{ Database: new (bytes?: Uint8Array) => Database }>;

const HEAP_BYTES = 128 * MiB;

/** sql.js puts functions of its own in the place of these: its `log` is the natural one, and its `floor` an integer. */
const HIDDEN: Record<string, (value: number) => Value> = {
  log: (value) => (value > 0 ? Math.log10(value) : null),
  floor: Math.floor,
  ceil: Math.ceil,
};

const loading = (createRequire(import.meta.url)("sql.js") as Load)();
let database: Database;
let limits: Limits;
let asOpened: string;

const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
const sizeOf = (value: Value): number =>
  8 + (typeof value === "string" || value instanceof Uint8Array ? value.length : 0);

function query(sql: string): Result {
  const result: Result = { columns: [], rows: [] };
  let statement: Statement | undefined;
  let bytes = 0;
  try {
    statement = database.prepare(sql);
    result.columns = statement.getColumnNames();
    while (statement.step()) {
      const row = statement.get(null, { useBigInt: true });
      for (const value of row) bytes += sizeOf(value);
      if (result.rows.push(row) <= limits.rows && bytes <= limits.resultBytes) continue;
      const message = `result limit exceeded (${limits.rows} rows, ${limits.resultBytes} bytes)`;
      return { columns: [], rows: [], error: { message, stage: "limit" } };
    }
  } catch (error) {
    logCaught(error);
    result.error = { message: messageOf(error), stage: statement ? "step" : "prepare" };
  } finally {
    statement?.free();
  }
  return result;
}

/** Differs after any change of the database. */
function fingerprint(): string {
  const pragmas = ["schema_version", "user_version", "application_id"].map((name) => `pragma ${name}`);
  return ["select total_changes()", ...pragmas].map((sql) => query(sql).rows).join();
}

const engine: EngineSide = {
  async open(bytes, given) {
    database = new (await loading).Database(bytes);
    limits = given;
    for (const [name, work] of Object.entries(HIDDEN))
      database.create_function(name, (value) =>
        value === null || Number.isNaN(Number(value)) ? null : work(Number(value)),
      );
    query(`pragma hard_heap_limit = ${HEAP_BYTES}`);
    asOpened = fingerprint();
  },
  query,
  insert(sql, rows) {
    const errors: [number, string][] = [];
    const statement = database.prepare(sql);
    query("savepoint import");
    for (const [index, row] of rows.entries()) {
      try {
        statement.run(row);
      } catch (error) {
        logCaught(error);
        errors.push([index, messageOf(error)]);
      }
    }
    statement.free();
    query("release import");
    return errors;
  },
  close() {
    query("rollback");
    return fingerprint() === asOpened ? undefined : database.export();
  },
};

createBirpc<object, EngineSide>(engine, {
  post: (message) => parentPort?.postMessage(message),
  on: (listener) => void parentPort?.on("message", listener),
});

// The dot commands that show what a database holds, or fill it from a file.
import { Refusal } from "../../workarounds/notices.ts";
import type { Engine } from "./engine.ts";
import type { Table } from "./protocol.ts";
import { nameInSql, quotedName, quotedText } from "./statements.ts";
import { asInserted } from "./values.ts";

async function select(engine: Engine, sql: string): Promise<Table> {
  const { error, ...table } = await engine.query(sql);
  if (error) throw error.stage === "limit" ? new RangeError(error.message) : new Error(error.message);
  return table;
}

const texts = async (engine: Engine, sql: string): Promise<string[][]> =>
  (await select(engine, sql)).rows.map((row) => row.map(String));

const ofTables = (patterns: string[]): string =>
  `(${patterns.map((pattern) => `tbl_name like ${quotedText(pattern)}`).join(" or ") || "1"})`;

const guarded = (sql: string): string => `${sql.replace(/^CREATE TABLE (?=["'])/, "$&IF NOT EXISTS ")};\n`;

export async function listNames(engine: Engine, kind: "tables" | "indexes", patterns: string[]): Promise<string> {
  const test = kind === "tables" ? "type in ('table', 'view') and name not like 'sqlite_%'" : "type = 'index'";
  const names = (
    await texts(engine, `select name from sqlite_master where ${test} and ${ofTables(patterns)} order by 1`)
  ).flat();
  const width = Math.max(0, ...names.map(({ length }) => length));
  const height = Math.ceil(names.length / Math.max(1, Math.floor(80 / (width + 2))));
  const rows = Map.groupBy(names, (_, at) => at % height);
  return Array.from(rows.values(), (row) => `${row.map((name) => name.padEnd(width)).join("  ")}\n`).join("");
}

const entries = (engine: Engine, patterns: string[]): Promise<string[][]> =>
  texts(
    engine,
    `select type, name, sql from sqlite_master where sql not null and ${ofTables(patterns)} order by rowid`,
  );

export async function showSchema(engine: Engine, patterns: string[]): Promise<string> {
  let text = "";
  for (const [type, name = "", sql = ""] of await entries(engine, patterns)) {
    const view = type === "view" && (await engine.query(`select * from ${quotedName(name)} limit 0`));
    text += guarded(view && !view.error ? `${sql}\n/* ${nameInSql(name)}(${view.columns.map(nameInSql)}) */` : sql);
  }
  return text;
}

export async function dump(engine: Engine, patterns: string[]): Promise<string> {
  const all = await entries(engine, patterns);
  const isSequence = ([, name]: string[]): number => Number(name === "sqlite_sequence");
  let text = "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\n";
  for (const [, name = "", sql = ""] of all
    .filter(([type]) => type === "table")
    .sort((a, b) => isSequence(a) - isSequence(b))) {
    if (sql.startsWith("CREATE VIRTUAL")) throw new Refusal("dumping a virtual table");
    if (name === "sqlite_sequence") text += "DELETE FROM sqlite_sequence;\n";
    else text += name.startsWith("sqlite_stat") ? "ANALYZE sqlite_schema;\n" : guarded(sql);
    const columns = (await texts(engine, `select name from pragma_table_info(${quotedText(name)})`)).flat();
    for (const row of (await select(engine, `select ${columns.map(quotedName)} from ${quotedName(name)}`)).rows)
      text += `INSERT INTO ${nameInSql(name)} VALUES(${row.map(asInserted)});\n`;
  }
  return `${text}${all.map(([type, , sql]) => (type === "table" ? "" : `${sql};\n`)).join("")}COMMIT;\n`;
}

export async function parseRows(file: string, data: string, delimiter: string): Promise<string[][]> {
  if (Buffer.byteLength(delimiter) !== 1) throw new Error("the column separator for .import must be one byte");
  const { parse, CsvError } = await import("csv-parse/sync");
  try {
    // As in sqlite3, a quote inside an unquoted field is an ordinary character, and both line ends may be mixed.
    return parse(data, { delimiter, record_delimiter: ["\r\n", "\n"], relax_quotes: true, relax_column_count: true });
  } catch (error) {
    throw error instanceof CsvError ? new Error(`${file}: ${error.message}`) : error;
  }
}

/** A table that does not exist is made from the first row. Gives the warnings. */
export async function importRows(
  engine: Engine,
  file: string,
  table: string,
  all: string[][],
  skip: number,
): Promise<string[]> {
  let width = (await engine.query(`select * from ${quotedName(table)} limit 0`)).columns.length;
  const first = skip + Number(width === 0);
  if (width === 0) {
    const names = all[skip]?.map((name) => `${quotedName(name || "?")} TEXT`);
    if (!names) throw new Error(`${file}: empty file`);
    if (new Set(names).size < names.length) throw new Refusal("a header with a name twice", "create the table first");
    width = names.length;
    const spaced = names.map((name, at) => (at === 0 ? "" : at % 4 === 0 ? ",\n " : ", ") + name);
    await select(engine, `CREATE TABLE ${quotedName(table)}(\n${spaced.join("")})`);
  }
  const rows = all.slice(first);
  const filled = rows.map((row) => Array.from({ length: width }, (_, at) => row[at] ?? null));
  const failures = await engine.insert(`insert into ${quotedName(table)} values (${Array(width).fill("?")})`, filled);
  const place = (index: number): string => `${file}:${first + index + 1}`;
  return [
    ...rows.flatMap(({ length }, index) =>
      length === width ? [] : `${place(index)}: expected ${width} columns but found ${length}`,
    ),
    ...failures.map(([index, message]) => `${place(index)}: INSERT failed: ${message}`),
  ];
}

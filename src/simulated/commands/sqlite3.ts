import { Refusal } from "../workarounds/notices.ts";
import { unmarkedText } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";

const MODES = /^(?:list|csv|json|line|column|table|markdown|tabs|box|quote|html|ascii)$/;
const HEADED = /^-?(?:column|markdown|table|box)$/;
const TAKES_VALUE = /^-(?:separator|newline|nullvalue|cmd)$/;

const text = (value: string): string => `'${value.replaceAll("'", "''")}'`;
const identifier = (name: string): string => `"${name.replaceAll('"', '""')}"`;

async function rowsOf(file: string, data: string, delimiter: string): Promise<string[][]> {
  if (Buffer.byteLength(delimiter) !== 1) throw new Error("the column separator for .import must be one byte");
  const { parse, CsvError } = await import("csv-parse/sync");
  try {
    // As in sqlite3, a quote inside an unquoted field is an ordinary character, and both line ends may be mixed.
    return parse(data, { delimiter, record_delimiter: ["\r\n", "\n"], relax_quotes: true, relax_column_count: true });
  } catch (error) {
    throw error instanceof CsvError ? new Error(`${file}: ${error.message}`) : error;
  }
}

/** One run of the program. Settings take effect for the statements after them, so those are run in batches. */
class Session {
  readonly #call: Call;
  readonly #database: string;
  #flags: string[];
  #sql = "";

  constructor(call: Call, database: string, flags: string[]) {
    this.#call = call;
    this.#database = database;
    this.#flags = flags;
  }

  async take(line: string): Promise<void> {
    if (!/^\.[a-z]/.test(line)) {
      this.#sql += `${line}\n`;
      return;
    }
    const [name = "", ...args] = (line.match(/"[^"]*"|'[^']*'|\S+/g) ?? []).map((word) =>
      word.replace(/^(["'])(.*)\1$/, "$2"),
    );
    const [first = ""] = args;
    if (name === ".mode" && MODES.test(first) && args.length === 1)
      await this.#set(`-${first}`, ...(HEADED.test(first) ? ["-header"] : []));
    else if (/^\.headers?$/.test(name)) await this.#set(/^(?:on|yes|1)$/.test(first) ? "-header" : "-noheader");
    else if (name === ".separator" || name === ".nullvalue")
      await this.#set(`-${name.slice(1)}`, first.replace("\\t", "\t"));
    else if (name === ".import") await this.#import(args);
    else if (name === ".tables" && !first)
      this.#tables(
        await this.#query(
          "select name from sqlite_master where type in ('table', 'view') and name not like 'sqlite_%' order by 1",
        ),
      );
    else if (name === ".schema")
      this.#call.print(
        await this.#query(
          `select sql || ';' from sqlite_master where sql is not null and tbl_name like ${text(first || "%")}`,
        ),
      );
    else if (name === ".read")
      for (const inner of unmarkedText(await this.#call.read(first)).split("\n")) await this.take(inner);
    else if (name !== ".quit" && name !== ".exit")
      throw new Refusal(line, "it has .mode, .headers, .separator, .nullvalue, .import, .tables, .schema and .read");
  }

  async flush(): Promise<void> {
    if (!this.#sql.trim()) return;
    const sql = this.#sql;
    const result = await this.#call.builtin([...this.#flags, "--", this.#database, sql]);
    this.#sql = "";
    const inexact = result.stdout
      .match(/(?<![\d.])\d{16,}(?![\d.])/g)
      ?.find((digits) => BigInt(digits) > 2n ** 53n && String(Number(digits)) === digits);
    if (inexact && !/\bas\s+text\b|printf|\|\|/i.test(sql)) {
      this.#call.relay({ ...result, stdout: "" });
      throw new Refusal("printing an integer over 2^53 exactly", "use cast(x as text)");
    }
    this.#call.adopt({ ...result, stdout: this.#tidy(result.stdout, sql) });
  }

  /** just-bash prints a header over no rows, and 17 digits of a fraction where sqlite3 prints 15. */
  #tidy(output: string, sql: string): string {
    const mode = this.#flags.findLast((flag) => MODES.test(flag.slice(1))) ?? "-list";
    if (!/^-(?:list|csv|tabs)$/.test(mode)) return output;
    const hasHeader = this.#flags.findLast((flag) => flag.endsWith("header")) === "-header";
    if (hasHeader && output.indexOf("\n") === output.length - 1 && !/;\s*\w/.test(sql)) return "";
    return output.replace(/(?<![\w.])\d+\.\d{8,}(?![\w.])/g, (digits) => {
      const short = String(Number(Number(digits).toPrecision(15)));
      return Number(digits).toPrecision(17).replace(/0+$/, "") !== digits
        ? digits
        : /[.e]/.test(short)
          ? short
          : `${short}.0`;
    });
  }

  async #set(...flags: string[]): Promise<void> {
    if (/\b(?:select|pragma|returning)\b/i.test(this.#sql)) await this.#flushMidway();
    this.#flags = [...this.#flags, ...flags];
  }

  async #flushMidway(): Promise<void> {
    if (
      this.#sql.trim() &&
      (this.#database === ":memory:" || /\bbegin\b(?!.*\b(?:commit|end|rollback)\b)/is.test(this.#sql))
    ) {
      throw new Refusal("a dot command after a query on :memory: or inside a transaction", "use a database file");
    }
    await this.flush();
  }

  async #query(sql: string): Promise<string> {
    await this.#flushMidway();
    const result = await this.#call.builtin(["--", this.#database, sql]);
    this.#call.adopt({ ...result, stdout: "" });
    return result.stdout;
  }

  #tables(output: string): void {
    const names = output.split("\n").filter(Boolean);
    const width = Math.max(0, ...names.map(({ length }) => length));
    const height = Math.ceil(names.length / Math.max(1, Math.floor(80 / (width + 2))));
    for (let row = 0; row < height; row++) {
      this.#call.print(
        `${names
          .filter((_, at) => at % height === row)
          .map((name) => name.padEnd(width))
          .join("  ")}\n`,
      );
    }
  }

  async #import(args: string[]): Promise<void> {
    const skipAt = args.indexOf("--skip");
    const skip = skipAt < 0 ? 0 : Number(args.splice(skipAt, 2)[1]);
    const [file = "", table = ""] = args.filter((arg) => arg !== "--csv");
    const style = args.includes("--csv")
      ? "-csv"
      : this.#flags.findLast((flag) => /^-(?:csv|tabs|list|separator)$/.test(flag));
    const separator =
      style === "-separator"
        ? (this.#flags[this.#flags.lastIndexOf(style) + 1] ?? "|")
        : style === "-csv"
          ? ","
          : style === "-tabs"
            ? "\t"
            : "|";
    const rows = (await rowsOf(file, unmarkedText(await this.#call.read(file)), separator)).slice(skip);
    const isMade =
      this.#database === ":memory:"
        ? (
            this.#sql.toLowerCase().match(/(?<=create\s+table\s+(?:if not exists\s+)?"?)\w+/g) ?? ([] as string[])
          ).includes(table.toLowerCase())
        : await this.#query(`select 1 from sqlite_master where name = ${text(table)} collate nocase`);
    if (!isMade && rows.length === 0) throw new Error(`${file}: empty file`);
    if (!isMade)
      this.#sql += `;create table ${identifier(table)}(\n${rows
        .shift()
        ?.map((name) => `${identifier(name)} TEXT`)
        .join(", ")});\n`;
    if (rows.length > 0)
      this.#sql += `;insert into ${identifier(table)} values ${rows.map((row) => `(${row.map(text).join(",")})`).join(",")};\n`;
  }
}

/** just-bash's `sqlite3` knows no dot commands, and drops every argument after the first statement. */
export const sqlite3: Tool = {
  name: "sqlite3",
  loadsLibrary: true,
  async run(call) {
    const [flags, commands, operands]: [string[], string[], string[]] = [[], [], []];
    for (let at = 0; at < call.args.length; at++) {
      const arg = (call.args[at] ?? "").replace(/^--(?=[a-z]+$)/, "-");
      if (arg === "-cmd") commands.push(call.args[++at] ?? "");
      else if (TAKES_VALUE.test(arg)) flags.push(arg, call.args[++at] ?? "");
      else if (!/^-[a-z]+$/.test(arg)) operands.push(arg);
      else if (arg !== "-batch") flags.push(arg);
    }
    if (flags.includes("-version") || flags.includes("-help")) return call.adopt(await call.builtin(flags));
    if (flags.some((flag) => HEADED.test(flag))) flags.unshift("-header");
    const [database = ":memory:", ...statements] = operands;
    const session = new Session(call, database, flags);
    const parts = [...commands, ...(statements.length > 0 ? statements : [unmarkedText(await call.read("-"))])];
    for (const part of parts)
      for (const line of (part.startsWith(".") ? part : `${part}\n;`).split("\n")) await session.take(line);
    await session.flush();
  },
};

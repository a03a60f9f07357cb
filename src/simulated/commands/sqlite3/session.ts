import { Refusal } from "../../workarounds/notices.ts";
import { textToBytes, unmarkedText } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";
import { unescaped } from "../escapes.ts";
import type { Engine } from "./engine.ts";
import { MODES, queryPlan, type Style, withMode } from "./modes.ts";
import { dump, importRows, listNames, parseRows, showSchema } from "./schema.ts";
import { splitStatements } from "./statements.ts";

const DOT_COMMANDS =
  ".bail .dump .exit .headers .import .indexes .mode .nullvalue .once .output .print .quit .read .schema .separator .tables .timeout .width".split(
    " ",
  );
const MOST_NESTED_READS = 25;
/** The engine gives no code of an error, only its words. */
const CODES = Object.entries({
  "readonly database": 8,
  "image is malformed": 11,
  "constraint failed": 19,
  "datatype mismatch": 20,
  "not a database": 26,
});

const isOn = (word: string): boolean => /^(?:on|yes|1|true)$/i.test(word);

function wordsOf(line: string): string[] {
  return Array.from(
    line.matchAll(/"((?:\\.|[^"\\])*)"|'([^']*)'|(\S+)/g),
    ([, double, single, bare]) => single ?? unescaped(double ?? bare ?? ""),
  );
}

/** One run of the program: its settings, and the statements and dot commands that it takes. */
export class Session {
  style: Style;
  bails: boolean;
  isOver = false;
  readonly #call: Call;
  readonly #engine: Engine;
  /** The file of `.output` or `.once`. */
  #output: { name: string; isOnce: boolean } | undefined;
  #depth = 0;

  constructor(call: Call, engine: Engine, style: Style, bails: boolean) {
    this.#call = call;
    this.#engine = engine;
    this.style = style;
    this.bails = bails;
  }

  /** Gives the exit code that an error calls for, or 0. */
  async runArgument(text: string): Promise<number> {
    return text.startsWith(".") ? this.#dotCommand(text) : this.#sql(text);
  }

  /** After an error it goes on with the next line, unless it bails. */
  async runScript(text: string): Promise<number> {
    let [pending, start, status] = ["", 0, 0];
    for (const [index, line] of text.split(/\r?\n/).entries()) {
      if (this.isOver || (status && this.bails)) return status;
      if (pending === "" && line.startsWith(".")) status = Math.sign(await this.#dotCommand(line)) || status;
      if (pending === "" && /^[.#]|^\s*(?:--.*)?$/.test(line)) continue;
      if (pending === "") start = index + 1;
      pending += `${line}\n`;
      if (!/;|\*\//.test(line) || splitStatements(pending).rest) continue;
      status = Math.sign(await this.#sql(pending, start)) || status;
      pending = "";
    }
    return Math.sign(await this.#sql(pending, start)) || status;
  }

  async #print(text: string): Promise<void> {
    if (this.#output) await this.#call.fs.appendFile(this.#call.path(this.#output.name), textToBytes(text), "binary");
    else this.#call.print(text);
  }

  async #sql(sql: string, line?: number): Promise<number> {
    const { statements, rest } = splitStatements(sql);
    for (const statement of rest ? [...statements, rest] : statements) {
      if (
        /^(?:attach\s+(?:database\s+)?(?!database\s|['"](?::memory:)?['"])|vacuum\s+(?:\w+\s+)?into\b)/i.test(statement)
      )
        throw new Refusal("a second database file", "move its tables with .dump");
      const { error, ...table } = await this.#engine.query(statement);
      if (error?.stage === "limit") throw new RangeError(error.message);
      const isPlan = /^explain\s+query\s+plan\b/i.test(statement);
      if (table.rows.length > 0)
        await this.#print((isPlan ? queryPlan : MODES[this.style.mode])?.(table, this.style) ?? "");
      if (!error) continue;
      const code = CODES.find(([words]) => error.message.includes(words))?.[1] ?? 1;
      const [inArgument, inScript] = error.stage === "prepare" ? ["in prepare", "Parse"] : ["stepping", "Runtime"];
      const where = line ? `${inScript} error near line ${line}:` : `Error: ${inArgument},`;
      this.#call.warn(`${where} ${error.message}${code === 1 ? "" : ` (${code})`}\n`);
      if (
        /^no such (?:module|function: (?:readfile|writefile|regexp|sha3))|^no such table: (?:generate_series|fsdir)/i.test(
          error.message,
        )
      )
        this.#call.fail(new Refusal("this extension").message);
      return code;
    }
    if (line && this.#output?.isOnce && (rest || statements.length > 0)) this.#output = undefined;
    return 0;
  }

  async #dotCommand(line: string): Promise<number> {
    const [typed = "", ...args] = wordsOf(line);
    const name = DOT_COMMANDS.find((known) => known.startsWith(typed.replace(".indices", ".indexes")));
    if (!name || (name !== ".import" && name !== ".print" && args.some((arg) => /^--?[a-z]|^\|./.test(arg))))
      throw new Refusal(line, `it has ${DOT_COMMANDS.join(" ")}, and options only for .import`);
    const wasOnce = this.#output?.isOnce;
    const status = await this.#obey(name, args);
    if (wasOnce && name !== ".once" && name !== ".output") this.#output = undefined;
    return status;
  }

  async #obey(name: string, args: string[]): Promise<number> {
    const [first = "", second] = args;
    const [engine, style] = [this.#engine, this.style];
    if (name === ".mode") {
      if (!first) throw new Refusal("showing the mode");
      this.style = { ...withMode(style, first), table: second ?? "table" };
      if (this.style.mode === "column") this.style.hasHeader ??= true;
      this.style.wrap = 60;
    } else if (name === ".headers") style.hasHeader = isOn(first);
    else if (name === ".separator") [style.separator, style.rowEnd] = [first, second ?? style.rowEnd];
    else if (name === ".nullvalue") style.forNull = first;
    else if (name === ".width") style.widths = args.map((width) => Number.parseInt(width, 10) || 0);
    else if (name === ".bail") this.bails = isOn(first);
    else if (name === ".print") await this.#print(`${args.join(" ")}\n`);
    else if (name === ".tables") await this.#print(await listNames(engine, "tables", args));
    else if (name === ".indexes") await this.#print(await listNames(engine, "indexes", args));
    else if (name === ".schema") await this.#print(await showSchema(engine, args));
    else if (name === ".dump") await this.#print(await dump(engine, args));
    else if (name === ".import") return this.#import(args);
    else if (name === ".read") return this.#read(first);
    else if (name === ".output" || name === ".once") {
      this.#output = first && first !== "stdout" ? { name: first, isOnce: name === ".once" } : undefined;
      if (this.#output) await this.#call.save(first, "");
    } else if (name === ".quit" || name === ".exit") {
      this.isOver = true;
      this.#call.exitCode ||= Number.parseInt(first, 10) || 0;
    }
    return 0;
  }

  async #text(file: string): Promise<string | undefined> {
    const bytes = await this.#call.attempt(`cannot open "${file}"`, () => this.#call.read(file));
    return bytes === undefined ? undefined : unmarkedText(bytes);
  }

  async #read(file: string): Promise<number> {
    const text = await this.#text(file);
    if (++this.#depth > MOST_NESTED_READS) throw new Error(`input nesting limit (${MOST_NESTED_READS}) reached`);
    const status = text === undefined ? 1 : await this.runScript(text);
    this.#depth--;
    return status;
  }

  async #import(given: string[]): Promise<number> {
    const args = given.map((arg) => arg.replace(/^--/, "-"));
    const skip = args.includes("-skip") ? Number(args.splice(args.indexOf("-skip"), 2)[1]) : 0;
    const [file = "", table, extra] = args.filter((arg) => arg !== "-csv");
    if (table === undefined || extra !== undefined)
      throw new Refusal("this form of .import", "use [--csv] [--skip N] FILE TABLE");
    // As in sqlite3, an import that borrows the separators of `.mode csv` ends later rows with a newline alone.
    if (!args.includes("-csv") && this.style.mode === "csv" && this.style.rowEnd === "\r\n") this.style.rowEnd = "\n";
    const text = await this.#text(file);
    if (text === undefined) return 1;
    const rows = await parseRows(file, text, args.includes("-csv") ? "," : this.style.separator);
    for (const warning of await importRows(this.#engine, file, table, rows, skip)) this.#call.warn(`${warning}\n`);
    return 0;
  }
}

import { stdoutBytes } from "../../workarounds/command-boundary.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { bytesToText, textToBytes } from "../../workarounds/raw-bytes.ts";
import { CONVERSION, conversionOf, formatFloat, formatInteger, formatText } from "../c-format.ts";
import { type Call, linesOf } from "../call.ts";
import { strftime, zoneOf } from "../dates.ts";
import { literally, toRe2 } from "../posix-regex.ts";
import { compare } from "../sort-order.ts";
import { FIELD, NEWLINE } from "./prelude.ts";

const NUMERIC = /^\s*[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?\s*$/i;

/** Each argument begins with its type: `s` a string, `n` a number, `v` what is a number if it looks like one. */
function sprintf([template = "", ...args]: string[]): string {
  const number = (arg: string): number => Number.parseFloat(arg.slice(1)) || 0;
  const next = (): string => args.shift() ?? fatal("not enough arguments to satisfy format string");
  return template.slice(1).replace(CONVERSION, (whole, ...groups: string[]) => {
    if (groups[3] === "%") return "%";
    if (groups[3] === "$") throw new Refusal("a numbered argument in a format");
    if (!/^[cdiouxXeEfFgGs]$/.test(groups[3] ?? "")) return whole;
    const conversion = conversionOf(groups, () => Math.trunc(number(next())));
    const arg = next();
    const text = arg.slice(1);
    if (conversion.letter === "s")
      return formatText(arg[0] === "n" && !Number.isInteger(number(arg)) ? sprintf(["s%.6g", arg]) : text, conversion);
    if (conversion.letter === "c")
      return formatText(
        arg[0] !== "s" && NUMERIC.test(text) ? String.fromCodePoint(Math.trunc(number(arg))) : ([...text][0] ?? "\0"),
        conversion,
      );
    const isWhole = /[diouxX]/.test(conversion.letter) && Number.isFinite(number(arg));
    return isWhole ? formatInteger(BigInt(Math.trunc(number(arg))), conversion) : formatFloat(number(arg), conversion);
  });
}

function fatal(message: string): never {
  throw new Error(`fatal: ${message}`);
}

function sorted(items: string[]): string {
  const key = (item: string): number | undefined =>
    item[0] === "v" && NUMERIC.test(item.slice(1)) ? Number(item.slice(1)) : undefined;
  const order = (a: string, b: string): number => compare(key(a) ?? Infinity, key(b) ?? Infinity) || compare(a, b);
  return items
    .sort(order)
    .map((item) => FIELD + item.slice(1))
    .join("");
}

/** What just-bash's awk lacks or gets wrong of formats, files and commands. Programs reach it through special file names. */
export class Host {
  recordSeparator = "\n";
  readonly #call: Call;
  readonly #outputs = new Map<string, { how: string; text: string }>();
  readonly #inputs = new Map<string, { lines: string[]; next: number; exitCode: number }>();

  constructor(call: Call) {
    this.#call = call;
  }

  async answer(request: string): Promise<string> {
    const [, task, ...args] = request.split(FIELD);
    return `${String(await this.#perform(task, args)).replaceAll("\n", NEWLINE)}\n`;
  }

  /** Input as lines, one for each record. */
  records(text: string): string {
    const separator = this.recordSeparator;
    if (separator === "\n") return text;
    if (/[\\^$.*+?()[\]{}|]/.test(separator) && separator.length > 1) throw new Refusal("a pattern as RS");
    const records = separator
      ? linesOf(text, separator)
      : text
          .replace(/^\n+|\n+$/g, "")
          .split(/\n\n+/)
          .filter(Boolean);
    return records.map((record) => `${record.replaceAll("\n", NEWLINE)}\n`).join("");
  }

  async closeAll(): Promise<void> {
    for (const name of [...this.#outputs.keys()]) await this.#close(name);
  }

  #perform(task: string | undefined, [first = "", ...rest]: string[]): Promise<string | number> | string | number {
    const [second = "", ...others] = rest;
    switch (task) {
      case "write":
        return this.#write(first, second, others.join(FIELD));
      case "format":
        return this.#write(first, second, sprintf(others));
      case "printf":
        return sprintf([first, ...rest]);
      case "sprintf":
        return Number.isInteger(Number(second)) ? String(BigInt(Number(second))) : sprintf([`s${first}`, `n${second}`]);
      case "pattern":
        return `(?:${toRe2(first, { syntax: "awk" })})`;
      case "literal":
        return literally(first);
      case "sort":
        return sorted(first ? [first, ...rest] : []);
      case "records":
        this.recordSeparator = first;
        return 0;
      case "read":
        return this.#read(first, second);
      case "close":
        return this.#close(first);
      case "fflush":
        return 0;
      case "system":
        return this.#system(first);
      case "systime":
        return Math.floor(Date.now() / 1000);
      case "strftime":
        return strftime(
          first || "%a %b %e %H:%M:%S %Z %Y",
          new Date(second ? Number(second) * 1000 : Date.now()),
          Number(others[0]) ? "UTC" : zoneOf(this.#call),
        );
      case "mktime": {
        const [year = Number.NaN, month = 1, ...time] = first.trim().split(/\s+/).map(Number);
        if (zoneOf(this.#call) !== "UTC") throw new Refusal("mktime outside UTC");
        return time.length < 4 ? -1 : Date.UTC(year, month - 1, ...(time.slice(0, 4) as [number])) / 1000;
      }
      default:
        return fatal(first);
    }
  }

  #write(how: string, name: string, text: string): number {
    const output = this.#outputs.get(name);
    if (how === "" || name === "/dev/stdout" || (name === "-" && how !== "|")) this.#call.print(text);
    else if (name === "/dev/stderr") this.#call.stderr += text;
    else if (output) output.text += text;
    else this.#outputs.set(name, { how, text });
    return 0;
  }

  async #flush(name: string, output: { how: string; text: string }): Promise<void> {
    const { fs } = this.#call;
    await fs[output.how === ">" ? "writeFile" : "appendFile"](
      this.#call.path(name),
      textToBytes(output.text),
      "binary",
    );
    Object.assign(output, { how: ">>", text: "" });
  }

  async #close(name: string): Promise<number> {
    const [output, input] = [this.#outputs.get(name), this.#inputs.get(name)];
    this.#outputs.delete(name);
    this.#inputs.delete(name);
    if (output?.how === "|") return this.#call.relay(await this.#call.shell(name, textToBytes(output.text)));
    if (output) await this.#flush(name, output);
    return output ? 0 : (input?.exitCode ?? -1);
  }

  async #system(command: string): Promise<number> {
    for (const [name, output] of this.#outputs) if (output.how !== "|") await this.#flush(name, output);
    return this.#call.relay(await this.#call.shell(command));
  }

  /** Two characters of status, then the line. */
  async #read(how: string, name: string): Promise<string> {
    let input = this.#inputs.get(name);
    if (!input) {
      if (how === "<" && name !== "-" && !(await this.#call.stat(name))?.isFile) return "-1";
      const ran = how === "|" ? await this.#call.shell(name) : undefined;
      this.#call.stderr += ran?.stderr ?? "";
      const text = bytesToText(ran ? stdoutBytes(ran) : await this.#call.read(name));
      input = { lines: linesOf(this.records(text)), next: 0, exitCode: ran?.exitCode ?? 0 };
      this.#inputs.set(name, input);
    }
    const line = input.lines[input.next++];
    return line === undefined ? " 0" : ` 1${line}`;
  }
}

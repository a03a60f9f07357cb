import { PatternError } from "../../../regex/pattern.ts";
import { type Bytes, bytesToText, textToBytes } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";
import { ByteRegex, hasSingleBytes } from "../posix-regex.ts";
import { Characters } from "./characters.ts";
import { Formatter, USUAL_FORMAT } from "./format.ts";
import { Random } from "./random.ts";
import { atBlankLines, atCsvLineEnd, atRegex, atText, type RecordEnd } from "./reader.ts";
import { CurrentRecord } from "./record.ts";
import { byBlanks, byCharacters, byCommas, byContent, byRegex, byText, byWidths, type Splitter } from "./splitters.ts";
import { fatal, fromInput, isNumeric, isTrue, order, type Scalar, TypedRegex, toNumber } from "./values.ts";
import { AwkArray, arrayIn, type Cell, type Content, cellOf } from "./variables.ts";

const MOST_CACHED_REGEXES = 1000;
const METACHARACTER = /[\\^$.*+?()[\]{}|]/;
const USUAL_TIME_FORMAT = "%a %b %e %H:%M:%S %Z %Y";

/** A variable whose reading and writing are calls. */
class Accessor implements Cell {
  readonly #get: () => Scalar;
  readonly #set: (value: Scalar) => void;

  constructor(get: () => Scalar, set: (value: Scalar) => void) {
    this.#get = get;
    this.#set = set;
  }

  get value(): Content {
    return this.#get();
  }

  set value(value: Content) {
    this.#set(value as Scalar);
  }
}

/** The state of a running program: its global variables, and what the built-in ones control. */
export class Runtime {
  readonly call: Call;
  readonly characters: Characters;
  readonly formatter: Formatter;
  readonly record: CurrentRecord;
  readonly random = new Random();
  readonly mostElements: number;
  readonly longestText: number;
  recordEnd: RecordEnd = atText("\n");
  /** ORS */
  lineEnd: Bytes = "\n";
  /** OFMT */
  outputFormat: Bytes = USUAL_FORMAT;
  /** SUBSEP */
  subscriptSeparator: Bytes = "\x1c";
  ignoresCase = false;
  readonly #isCsv: boolean;
  readonly #globals = new Map<string, Cell>();
  readonly #regexes = new Map<Bytes, ByteRegex>();
  readonly #warnings = new Set<string>();
  /** The one of FS, FPAT and FIELDWIDTHS that was assigned last. */
  #fieldsBy = "FS";

  constructor(call: Call) {
    const { limits, exportedEnv = {} } = call.context;
    this.call = call;
    this.#isCsv = call.options.has("k");
    this.mostElements = limits.maxArrayElements;
    this.longestText = limits.maxStringLength;
    this.characters = new Characters(call.options.has("b") || hasSingleBytes(call), (message) => this.warn(message));
    this.formatter = new Formatter(this.characters, (message) => this.warn(message));
    this.record = new CurrentRecord(this.formatter, this.mostElements);
    this.#defineVariables();
    this.#chooseSeparators();
    for (const [name, value] of Object.entries(exportedEnv))
      this.array("ENVIRON").at(name).value = fromInput(textToBytes(value));
  }

  /** Each warning is given once. */
  warn(message: string): void {
    if (!this.#warnings.has(message)) this.call.warn(`awk: warning: ${message}\n`);
    this.#warnings.add(message);
  }

  variable(name: string): Cell {
    const cell = this.#globals.get(name) ?? cellOf(undefined);
    this.#globals.set(name, cell);
    return cell;
  }

  array(name: string): AwkArray {
    return arrayIn(this.variable(name), name, this.mostElements);
  }

  /** The text of a variable or an element, and "" if there is none. */
  textIn(cell: Cell | undefined): Bytes {
    const value = cell?.value ?? "";
    return value instanceof AwkArray ? fatal("attempt to use array in a scalar context") : this.formatter.text(value);
  }

  /** `Failure` is the kind of error for a malformed pattern. */
  regex(source: Bytes, Failure: ErrorConstructor = Error): ByteRegex {
    let regex = this.#regexes.get(source);
    if (regex) return regex;
    try {
      regex = new ByteRegex(source, { syntax: "awk", fold: this.ignoresCase, singleBytes: this.characters.areBytes });
    } catch (error) {
      if (!(error instanceof PatternError)) throw error;
      throw new Failure(`invalid regexp: ${error.message}: /${bytesToText(source)}/`);
    }
    if (this.#regexes.size >= MOST_CACHED_REGEXES) this.#regexes.clear();
    this.#regexes.set(source, regex);
    return regex;
  }

  withinLimit(text: Bytes): Bytes {
    if (text.length > this.longestText)
      throw new RangeError(`string length limit exceeded (${this.longestText} bytes)`);
    return text;
  }

  folded(text: Bytes): Bytes {
    return this.ignoresCase ? this.characters.lower(text) : text;
  }

  /** As numbers if both are, and otherwise as text. */
  compare(a: Scalar, b: Scalar): number {
    if (isNumeric(a) && isNumeric(b)) return order(toNumber(a), toNumber(b));
    return order(this.folded(this.formatter.text(a)), this.folded(this.formatter.text(b)));
  }

  /** For a value of FS, or the third argument of `split`, which is FS if absent. */
  splitterFor(separator?: Scalar): Splitter {
    if (separator === undefined) return this.#isCsv ? byCommas : this.splitterFor(this.#scalar("FS"));
    const text = this.formatter.text(separator);
    const isRegex = separator instanceof TypedRegex;
    if (text === "") return byCharacters(this.characters);
    if (text === " " && !isRegex) return byBlanks;
    return (text.length === 1 && !isRegex) || this.#isLiteral(text)
      ? byText(text)
      : byRegex(this.regex(text), this.characters);
  }

  #isLiteral(pattern: Bytes): boolean {
    return !this.ignoresCase && !METACHARACTER.test(pattern);
  }

  #scalar(name: string): Scalar {
    return this.variable(name).value as Scalar;
  }

  #chooseSeparators(): void {
    const { characters } = this;
    const end = this.textIn(this.variable("RS"));
    if (this.#isCsv) this.recordEnd = atCsvLineEnd;
    else if (end === "") this.recordEnd = atBlankLines;
    else this.recordEnd = end.length === 1 || this.#isLiteral(end) ? atText(end) : atRegex(this.regex(end), characters);
    this.record.splitter = this.#isCsv ? byCommas : this.#fieldSplitter(end === "");
    this.array("PROCINFO").at("FS").value = this.#fieldsBy;
  }

  #fieldSplitter(inParagraphs: boolean): Splitter {
    const text = this.textIn(this.variable(this.#fieldsBy));
    if (this.#fieldsBy === "FPAT") return byContent(this.regex(text), this.characters);
    if (this.#fieldsBy === "FIELDWIDTHS") return byWidths(text, this.characters);
    if (!inParagraphs || text.length !== 1 || text === " ") return this.splitterFor(this.#scalar("FS"));
    return byRegex(this.regex(`${METACHARACTER.test(text) ? "\\" : ""}${text}|\n`), this.characters);
  }

  /** `onChange` runs after each assignment. */
  #watch(name: string, initial: Scalar, onChange: (text: Bytes, value: Scalar) => void): void {
    let present = initial;
    const set = (value: Scalar): void => {
      present = value;
      onChange(this.formatter.text(value), value);
    };
    this.#globals.set(name, new Accessor(() => present, set));
  }

  #defineVariables(): void {
    const { record, formatter } = this;
    const plain = { NR: 0, FNR: 0, RSTART: 0, RLENGTH: 0, ARGIND: 0, FILENAME: "", RT: "", ERRNO: "" };
    for (const [name, value] of Object.entries(plain)) this.variable(name).value = value;
    const about = { version: "5.4.1", platform: "posix", strftime: USUAL_TIME_FORMAT };
    for (const [key, value] of Object.entries(about)) this.array("PROCINFO").at(key).value = value;
    this.array("ENVIRON");

    const setCount = (value: Scalar): void => {
      record.count = Math.trunc(toNumber(value));
    };
    this.#globals.set("NF", new Accessor(() => record.count, setCount));
    for (const [name, initial] of Object.entries({ FS: " ", FPAT: "[^[:space:]]+", FIELDWIDTHS: "" }))
      this.#watch(name, initial, () => {
        this.#fieldsBy = name;
        this.#chooseSeparators();
      });
    this.#watch("RS", "\n", () => this.#chooseSeparators());
    this.#watch("IGNORECASE", 0, (_, value) => {
      if (this.ignoresCase === isTrue(value)) return;
      this.ignoresCase = isTrue(value);
      this.#regexes.clear();
      this.#chooseSeparators();
    });
    this.#mirror("OFS", record, "separator");
    this.#mirror("CONVFMT", formatter, "conversionFormat");
    this.#mirror("ORS", this, "lineEnd");
    this.#mirror("OFMT", this, "outputFormat");
    this.#mirror("SUBSEP", this, "subscriptSeparator");
  }

  /** A variable whose text is kept in a property as well. */
  #mirror<Property extends string>(name: string, owner: Record<NoInfer<Property>, Bytes>, property: Property): void {
    this.#watch(name, owner[property], (text) => {
      owner[property] = text;
    });
  }
}

import type { PosixOptions } from "../../../../regex/posix-parser.ts";
import { Refusal } from "../../../workarounds/notices.ts";
import { textToBytes, toBuffer } from "../../../workarounds/raw-bytes.ts";
import type { Call } from "../../call.ts";
import { parseDate, strftime, zoneOf } from "../../dates.ts";
import { writeWhole } from "../paths.ts";
import { deleting, executing } from "./actions.ts";
import type { Test } from "./entry.ts";
import { listing, type Output, printing } from "./formats.ts";
import { plainTest, testOf } from "./tests.ts";

const SYNTAXES: Record<string, PosixOptions["syntax"]> = {
  emacs: "emacs",
  "posix-extended": "extended",
  "posix-egrep": "extended",
  egrep: "extended",
  "posix-basic": "basic",
  sed: "basic",
  grep: "basic",
};

function endOfToday(zone: string): number {
  return parseDate(`${strftime("%F", new Date(), zone)} +1 day`, zone).getTime();
}

/** Runs `second` only if `first` gives `continueOn`. */
function chain(first: Test, second: Test, continueOn: boolean): Test {
  return (entry) => {
    const outcome = first(entry);
    if (typeof outcome !== "boolean") return outcome.then((held) => (held === continueOn ? second(entry) : held));
    return outcome === continueOn ? second(entry) : outcome;
  };
}

/** What follows `find`'s paths. */
export class Expression {
  minDepth = 0;
  maxDepth = Infinity;
  syntax: PosixOptions["syntax"] = "emacs";
  isDepthFirst = false;
  hasQuit = false;
  /** `-P`, `-H` or `-L`. */
  links: string;
  /** What ages are counted from. */
  now: number = Date.now();
  readonly lastSteps: (() => Promise<void>)[] = [];
  readonly #call: Call;
  readonly #words: string[];
  /** What `-fprint` and its like have for each file. */
  readonly #reports = new Map<string, string[]>();
  #lastPredicate = "";
  #hasAction = false;

  constructor(call: Call, words: string[], links: string) {
    this.links = links;
    this.#call = call;
    this.#words = [...words];
  }

  async compile(): Promise<Test> {
    const prunes = this.#words.includes("-prune") && !this.#words.includes("-depth");
    const test = this.#words.length > 0 ? await this.#list() : () => true;
    if (this.#words.length > 0) throw new Error("you have too many ')'");
    if (prunes && this.isDepthFirst)
      throw new Error(
        "The -delete action automatically turns on -depth, but -prune does nothing when -depth is in effect",
      );
    return this.#hasAction
      ? test
      : chain(
          test,
          this.#print("\n", (text) => this.#call.print(text)),
          true,
        );
  }

  #print(end: string, output: Output): Test {
    return ({ shown }) => {
      output(shown + end);
      return true;
    };
  }

  #accept(...words: string[]): boolean {
    return words.includes(this.#words[0] ?? "") && this.#words.shift() !== undefined;
  }

  async #list(): Promise<Test> {
    const first = await this.#either();
    if (!this.#accept(",")) return first;
    const rest = await this.#list();
    return async (entry) => {
      await first(entry);
      return rest(entry);
    };
  }

  async #either(): Promise<Test> {
    let test = await this.#both();
    while (this.#accept("-o", "-or")) test = chain(test, await this.#both(), false);
    return test;
  }

  async #both(): Promise<Test> {
    let test = await this.#one();
    while (this.#accept("-a", "-and") || ![undefined, ")", ",", "-o", "-or"].includes(this.#words[0]))
      test = chain(test, await this.#one(), true);
    return test;
  }

  async #one(): Promise<Test> {
    const option = this.#words.shift();
    if (option === undefined) throw new Error("expected an expression");
    const next = (): string => {
      if (this.#words.length === 0) throw new Error(`missing argument to \`${option}'`);
      return this.#words.shift() ?? "";
    };
    if (option === "!" || option === "-not") {
      const test = await this.#one();
      return (entry) => {
        const outcome = test(entry);
        return typeof outcome === "boolean" ? !outcome : outcome.then((held) => !held);
      };
    }
    if (option === "(") {
      const test = await this.#list();
      if (!this.#accept(")")) throw new Error("missing closing `)'");
      return test;
    }
    if (!option.startsWith("-")) {
      const isFile = this.#lastPredicate && (await this.#call.stat(option));
      const hint = isFile ? `\nfind: possible unquoted pattern after predicate \`${this.#lastPredicate}'?` : "";
      throw new Error(`paths must precede expression: \`${option}'${hint}`);
    }
    this.#lastPredicate = option;
    if (this.#setting(option, next)) return () => true;
    const action = await this.#action(option, next);
    this.#hasAction ||= action !== undefined && option !== "-prune" && option !== "-quit";
    return action ?? plainTest(this.#call, option) ?? testOf(this.#call, option, next, this);
  }

  #setting(option: string, next: () => string): boolean {
    if (option === "-maxdepth" || option === "-mindepth") {
      const depth = next();
      if (!/^\d+$/.test(depth)) throw new Error(`invalid argument \`${depth}' to \`${option}'`);
      this[option === "-maxdepth" ? "maxDepth" : "minDepth"] = Number(depth);
    } else if (option === "-regextype") {
      const name = next();
      if (!Object.hasOwn(SYNTAXES, name)) throw new Refusal(`-regextype ${name}`);
      this.syntax = SYNTAXES[name] ?? this.syntax;
    } else if (option === "-depth" || option === "-d") this.isDepthFirst = true;
    else if (option === "-follow") this.links = "-L";
    else if (option === "-daystart") this.now = endOfToday(zoneOf(this.#call));
    else return ["-xdev", "-mount", "-noleaf", "-warn", "-nowarn", "-ignore_readdir_race"].includes(option);
    return true;
  }

  async #toFile(name: string): Promise<Output> {
    const call = this.#call;
    const texts = this.#reports.get(name) ?? [];
    if (!this.#reports.has(name)) {
      this.#reports.set(name, texts);
      await writeWhole(call, name, Buffer.of());
      this.lastSteps.push(() => writeWhole(call, name, toBuffer(textToBytes(texts.join("")))));
    }
    return (text) => void texts.push(text);
  }

  async #action(option: string, next: () => string): Promise<Test | undefined> {
    const isToFile = /^-f(?:print[0f]?|ls)$/.test(option);
    const output: Output = isToFile ? await this.#toFile(next()) : (text) => this.#call.print(text);
    switch (isToFile ? option.replace("f", "") : option) {
      case "-print":
      case "-print0":
        return this.#print(option.endsWith("0") ? "\0" : "\n", output);
      case "-printf":
        return printing(this.#call, next(), output);
      case "-ls":
        return listing(this.#call, output);
      case "-ok":
      case "-okdir":
      case "-exec":
      case "-execdir":
        return executing(this.#call, option, next, (step) => this.lastSteps.push(step));
      case "-delete":
        this.isDepthFirst = true;
        return deleting(this.#call);
      case "-prune":
        return (entry) => Reflect.set(entry, "isPruned", true);
      case "-quit":
        return () => !Reflect.set(this, "hasQuit", true);
      default:
        return undefined;
    }
  }
}

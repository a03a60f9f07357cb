import type { PosixOptions } from "../../../regex/posix-parser.ts";
import { Refusal } from "../../workarounds/notices.ts";
import type { Call } from "../call.ts";
import { deleting, executing, printing } from "./actions.ts";
import type { Test } from "./entry.ts";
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
  isDepthFirst = false;
  hasQuit = false;
  readonly lastSteps: (() => Promise<void>)[] = [];
  readonly #call: Call;
  readonly #words: string[];
  #hasAction = false;
  #syntax: PosixOptions["syntax"] = "emacs";

  constructor(call: Call, words: string[]) {
    this.#call = call;
    this.#words = [...words];
  }

  async compile(): Promise<Test> {
    const prunes = this.#words.includes("-prune") && !this.#words.includes("-depth");
    const test = this.#words.length > 0 ? await this.#either() : () => true;
    if (this.#words.length > 0) throw new Error("you have too many ')'");
    if (prunes && this.isDepthFirst)
      throw new Error(
        "The -delete action automatically turns on -depth, but -prune does nothing when -depth is in effect",
      );
    return this.#hasAction ? test : chain(test, this.#print("\n"), true);
  }

  #print(end: string): Test {
    return ({ shown }) => {
      this.#call.print(shown + end);
      return true;
    };
  }

  #accept(...words: string[]): boolean {
    return words.includes(this.#words[0] ?? "") && this.#words.shift() !== undefined;
  }

  async #either(): Promise<Test> {
    let test = await this.#both();
    while (this.#accept("-o", "-or")) test = chain(test, await this.#both(), false);
    return test;
  }

  async #both(): Promise<Test> {
    let test = await this.#one();
    while (this.#accept("-a", "-and") || ![undefined, ")", "-o", "-or"].includes(this.#words[0]))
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
      const test = await this.#either();
      if (!this.#accept(")")) throw new Error("missing closing `)'");
      return test;
    }
    if (this.#setting(option, next)) return () => true;
    const action = this.#action(option, next);
    this.#hasAction ||= action !== undefined && option !== "-prune" && option !== "-quit";
    return action ?? plainTest(this.#call, option) ?? testOf(this.#call, option, next, this.#syntax);
  }

  #setting(option: string, next: () => string): boolean {
    if (option === "-maxdepth" || option === "-mindepth") {
      const depth = next();
      if (!/^\d+$/.test(depth)) throw new Error(`invalid argument \`${depth}' to \`${option}'`);
      this[option === "-maxdepth" ? "maxDepth" : "minDepth"] = Number(depth);
    } else if (option === "-regextype") {
      const name = next();
      if (!Object.hasOwn(SYNTAXES, name)) throw new Refusal(`-regextype ${name}`);
      this.#syntax = SYNTAXES[name] ?? this.#syntax;
    } else if (option === "-depth") this.isDepthFirst = true;
    else return ["-xdev", "-mount", "-noleaf", "-nowarn"].includes(option);
    return true;
  }

  #action(option: string, next: () => string): Test | undefined {
    switch (option) {
      case "-print":
      case "-print0":
        return this.#print(option === "-print" ? "\n" : "\0");
      case "-printf":
        return printing(this.#call, next());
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

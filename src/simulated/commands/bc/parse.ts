import { Refusal } from "../../workarounds/notices.ts";

export interface Place {
  type: "place";
  /** That of an array ends in `[]`. */
  name: string;
  index?: Expression;
}

export type Expression =
  | Place
  | { type: "number"; text: string }
  | { type: "not" | "group"; operand: Expression }
  | { type: "binary"; operator: string; left: Expression; right: Expression }
  | { type: "assign"; place: Place; operator: string; value: Expression }
  | { type: "step"; place: Place; operator: string; isPrefix: boolean }
  | { type: "call"; name: string; args: Expression[] };

export interface Definition {
  type: "define";
  name: string;
  isVoid: boolean;
  parameters: string[];
  locals: string[];
  body: Statement[];
}

export type Statement =
  | Definition
  | { type: "expression" | "return"; value: Expression }
  | { type: "print"; items: (string | Expression)[] }
  | { type: "block"; body: Statement[] }
  | { type: "if"; test: Expression; yes: Statement; no?: Statement }
  | { type: "loop"; start?: Expression; test?: Expression; step?: Expression; body: Statement }
  | { type: "break" | "continue" | "halt" };

export class BadSyntax extends Error {}

/** `quit` ends the program when it is read, whether or not it would be run. */
export class Quit extends Error {}

const TOKEN =
  /\/\*.*?\*\/|#[^\n]*|"[^"]*"|(?:[\dA-Z]|\\\n)*\.?(?:[\dA-Z](?:\\\n)?)+\.?|\\\n|[a-z][a-z\d_]*|\+\+|--|&&|\|\||[-+*/%^<>=!]=|[^ \t]/gs;
const NAME = /^(?!(?:if|else|while|for|break|continue|halt|quit|return|define|auto|print)$)[a-z]/;
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", q: '"', r: "\r", t: "\t", "\\": "\\" };
const LEVELS = [["||"], ["&&"], ["<", "<=", ">", ">=", "==", "!="], ["+", "-"], ["*", "/", "%"], ["^"]];
const [COMPARISON, SUM, POWER] = [2, 3, 5];
const NOTHING: Expression = { type: "number", text: "0" };

export class Parser {
  readonly #tokens: string[];
  #at = 0;

  constructor(source: string) {
    const tokens = source.match(TOKEN) ?? [];
    const kept = tokens.filter((token) => !/^(?:\/\*|#|\\\n$)/.test(token));
    this.#tokens = kept.map((token) => (token.startsWith('"') ? token : token.replaceAll("\\\n", "")));
  }

  get isDone(): boolean {
    return this.#at >= this.#tokens.length;
  }

  get lineNumber(): number {
    return this.#tokens.slice(0, this.#at).filter((token) => token === "\n").length + 1;
  }

  /** The statements up to the end of a line, which run together. */
  line(): Statement[] {
    if (this.#take("define")) return [this.#definition()];
    const statements: Statement[] = [];
    while (!this.#take("\n")) {
      if (this.#take(";")) continue;
      statements.push(this.#statement());
      if (this.#next !== "\n") this.#expect(";");
    }
    return statements;
  }

  skipLine(): void {
    while (!this.isDone && !this.#take("\n")) this.#at++;
  }

  get #next(): string {
    return this.#tokens[this.#at] ?? "";
  }

  #take(token: string | RegExp): string | undefined {
    const next = this.#next;
    if (next === "quit") throw new Quit();
    if (typeof token === "string" ? next !== token : !token.test(next)) return undefined;
    this.#at++;
    return next;
  }

  #expect(token: string | RegExp): string {
    const found = this.#take(token);
    if (found === undefined) throw new BadSyntax();
    return found;
  }

  #list<Item>(item: () => Item, end?: string): Item[] {
    const items: Item[] = [];
    if (end && this.#take(end)) return items;
    do items.push(item());
    while (this.#take(","));
    if (end) this.#expect(end);
    return items;
  }

  #declared(): string {
    if (this.#take("*")) throw new Refusal("an array passed by reference");
    return this.#expect(NAME) + (this.#take("[") ? `[${this.#expect("]")}` : "");
  }

  #definition(): Definition {
    const isVoid = this.#tokens[this.#at + 1] !== "(" && this.#take("void") !== undefined;
    const name = this.#expect(NAME);
    this.#expect("(");
    const parameters = this.#list(() => this.#declared(), ")");
    while (this.#take("\n"));
    this.#expect("{");
    while (this.#take("\n"));
    const locals = this.#take("auto") ? this.#list(() => this.#declared()) : [];
    return { type: "define", name, isVoid, parameters, locals, body: this.#block() };
  }

  #block(): Statement[] {
    const body: Statement[] = [];
    while (!this.#take("}")) {
      if (this.#take(/^[;\n]$/)) continue;
      body.push(this.#statement());
      if (this.#next !== "}") this.#expect(/^[;\n]$/);
    }
    return body;
  }

  #statement(): Statement {
    const text = this.#take(/^".*"$/s);
    if (text) return { type: "print", items: [text.slice(1, -1)] };
    const jump = this.#take(/^(?:break|continue|halt)$/);
    if (jump) return { type: jump as "break" | "continue" | "halt" };
    if (this.#take("{")) return { type: "block", body: this.#block() };
    if (this.#take("print")) return { type: "print", items: this.#list(() => this.#printed()) };
    if (this.#take("return")) {
      if (this.#next === "(" && this.#tokens[this.#at + 1] === ")") this.#at += 2;
      return { type: "return", value: /^(?:[;}\n]|else)$/.test(this.#next) ? NOTHING : this.#expression() };
    }
    const keyword = this.#take(/^(?:if|while|for)$/);
    if (!keyword) return { type: "expression", value: this.#expression() };
    this.#expect("(");
    if (keyword === "for") {
      const [start, test, step] = [";", ";", ")"].map((end) => (this.#take(end) ? undefined : this.#until(end)));
      return { type: "loop", start, test, step, body: this.#body() };
    }
    const [test, body] = [this.#until(")"), this.#body()];
    if (keyword === "while") return { type: "loop", test, body };
    return { type: "if", test, yes: body, no: this.#take("else") ? this.#body() : undefined };
  }

  #body(): Statement {
    this.#take("\n");
    return this.#statement();
  }

  #printed(): string | Expression {
    const text = this.#take(/^".*"$/s);
    return text?.slice(1, -1).replace(/\\(.?)/gs, (_, letter) => ESCAPES[letter] ?? "") ?? this.#expression();
  }

  #until(end: string): Expression {
    const value = this.#expression();
    this.#expect(end);
    return value;
  }

  #expression(level = 0): Expression {
    const operators = LEVELS[level];
    if (!operators) return this.#operand();
    let left = this.#expression(level + 1);
    while (operators.includes(this.#next)) {
      const operator = this.#expect(this.#next);
      left = { type: "binary", operator, left, right: this.#expression(level === POWER ? level : level + 1) };
    }
    return left;
  }

  #operand(): Expression {
    if (this.#take("-")) return { type: "binary", operator: "-", left: NOTHING, right: this.#operand() };
    if (this.#take("!")) return { type: "not", operand: this.#expression(COMPARISON) };
    if (this.#take("(")) return { type: "group", operand: this.#until(")") };
    const text = this.#take(/^(?=\.?[\dA-Z])[\dA-Z]*\.?[\dA-Z]*$/);
    if (text) return { type: "number", text };
    const prefix = this.#take(/^(?:\+\+|--)$/);
    const name = this.#take(".") ? "last" : this.#expect(NAME);
    if (/^(?:read|random|limits|warranty)$/.test(name)) throw new Refusal(name);
    if (!prefix && this.#take("(")) return { type: "call", name, args: this.#list(() => this.#expression(), ")") };
    const place: Place = this.#take("[")
      ? { type: "place", name: `${name}[]`, index: this.#take("]") ? undefined : this.#until("]") }
      : { type: "place", name };
    const step = prefix ?? this.#take(/^(?:\+\+|--)$/);
    if (step) return { type: "step", place, operator: step.charAt(0), isPrefix: prefix !== undefined };
    const assignment = this.#take(/^[-+*/%^]?=$/);
    // An assignment binds more tightly than a comparison.
    return assignment
      ? { type: "assign", place, operator: assignment.slice(0, -1), value: this.#expression(SUM) }
      : place;
  }
}

import { Refusal } from "../../workarounds/notices.ts";
import { type Token, tokensOf } from "./tokens.ts";

/** `kind` is an operator, a keyword, or one of number, string, regex, name, index, call, list, block and their like. */
export interface Tree {
  kind: string;
  text: string;
  parts: Tree[];
}

export interface Program {
  rules: { patterns: Tree[]; action: Tree }[];
  functions: Map<string, { params: string[]; body: Tree }>;
}

export function tree(kind: string, parts: Tree[] = [], text = ""): Tree {
  return { kind, text, parts };
}

export const NOTHING = tree("nothing");

const CONCATENATION = 9;
const BINARY: Record<string, number> = {
  "?": 2,
  "||": 3,
  "&&": 4,
  in: 5,
  "~": 6,
  "!~": 6,
  "<": 7,
  "<=": 7,
  "==": 7,
  "!=": 7,
  ">=": 7,
  ">": 7,
  "|": 8,
  "+": 10,
  "-": 10,
  "*": 11,
  "/": 11,
  "%": 11,
  "^": 13,
};
const ASSIGNMENT = /^[-+*/%^]?=$/;
const STARTS_OPERAND = ["number", "string", "regex", "name", "call", "$", "(", "!", "++", "--"];

/** awk's grammar. just-bash's parser binds concatenation too loosely, and cannot read a pipe. */
export class AwkParser {
  readonly #tokens: Token[];
  #at = 0;

  constructor(source: string) {
    this.#tokens = tokensOf(source);
  }

  program(): Program {
    const program: Program = { rules: [], functions: new Map() };
    while (this.#skip("\n", ";") !== "end") {
      if (this.#accept("function")) {
        const { text } = this.#next();
        this.#expect("(");
        const params = this.#list(")").map((param) => param.text);
        this.#skip("\n");
        program.functions.set(text, { params, body: this.#block() });
        continue;
      }
      const isSpecial = this.#kind === "BEGIN" || this.#kind === "END";
      const patterns = isSpecial ? [tree(this.#next().kind)] : this.#kind === "{" ? [] : this.#expressions(false);
      const action = isSpecial || this.#kind === "{" ? this.#block() : tree("print", [tree("list"), NOTHING]);
      program.rules.push({ patterns, action });
    }
    return program;
  }

  get #kind(): string {
    return this.#tokens[this.#at]?.kind ?? "end";
  }

  #next(): Token {
    return this.#tokens[this.#at++] ?? this.#fail();
  }

  #accept(kind: string): boolean {
    return this.#kind === kind && this.#next() !== undefined;
  }

  #expect(kind: string): Token {
    return this.#kind === kind ? this.#next() : this.#fail();
  }

  #skip(...kinds: string[]): string {
    while (kinds.includes(this.#kind)) this.#at++;
    return this.#kind;
  }

  #fail(): never {
    throw new SyntaxError(
      `syntax error at ${JSON.stringify(this.#tokens[this.#at]?.text ?? "the end of the program")}`,
    );
  }

  #block(): Tree {
    const statements: Tree[] = [];
    for (this.#expect("{"); this.#skip("\n", ";") !== "}"; ) statements.push(this.#statement());
    this.#next();
    return tree("block", statements);
  }

  #condition(): Tree {
    this.#expect("(");
    const condition = this.#expression();
    this.#expect(")");
    return condition;
  }

  #optional(): Tree {
    return [";", "\n", "}", ")"].includes(this.#kind) ? NOTHING : this.#expression();
  }

  #statement(): Tree {
    if (this.#skip("\n") === "{") return this.#block();
    if (this.#accept(";")) return tree("block");
    if (this.#accept("while")) return tree("for", [NOTHING, this.#condition(), NOTHING, this.#statement()]);
    if (this.#accept("for")) return this.#for();
    if (this.#accept("if")) {
      const parts = [this.#condition(), this.#statement()];
      this.#skip("\n", ";");
      return tree("if", [...parts, this.#accept("else") ? this.#statement() : tree("block")]);
    }
    if (this.#accept("do")) {
      const body = this.#statement();
      this.#skip("\n", ";");
      this.#expect("while");
      return tree("do", [this.#condition(), body]);
    }
    const simple = this.#simple();
    return [";", "\n", "}"].includes(this.#kind) ? simple : this.#fail();
  }

  #for(): Tree {
    this.#expect("(");
    const start = this.#optional();
    if (start.kind === "in" && this.#accept(")")) return tree("each", [...start.parts, this.#statement()]);
    const rest = [";", ";"].map(
      (separator) => this.#expect(separator) && this.#skip("\n") && this.#optional(),
    ) as Tree[];
    this.#expect(")");
    return tree("for", [start, ...rest, this.#statement()]);
  }

  #simple(): Tree {
    const kind = this.#kind;
    if (["next", "nextfile", "break", "continue"].includes(kind)) return tree(this.#next().kind);
    if (["exit", "return", "delete"].includes(kind)) return tree(this.#next().kind, [this.#optional()]);
    if (kind !== "print" && kind !== "printf") return tree("evaluate", [this.#expression()]);
    this.#next();
    const given = [";", "\n", "}", ">", ">>", "|"].includes(this.#kind) ? [] : this.#expressions(true);
    const args = given.length === 1 && given[0]?.kind === "list" ? given[0] : tree("list", given);
    const how = [">", ">>", "|"].includes(this.#kind) ? this.#next().kind : "";
    return tree(kind, [args, how ? this.#expression(CONCATENATION, true) : NOTHING], how);
  }

  #expressions(inPrint: boolean): Tree[] {
    const all = [this.#expression(0, inPrint)];
    while (this.#accept(",")) all.push(this.#expression(0, inPrint));
    return all;
  }

  #list(closer: string): Tree[] {
    const all = this.#kind === closer ? [] : this.#expressions(false);
    this.#skip("\n");
    this.#expect(closer);
    return all;
  }

  #expression(least = 0, inPrint = false): Tree {
    let left = this.#operand(inPrint);
    for (;;) {
      const kind = this.#kind;
      const strength = BINARY[kind] ?? (STARTS_OPERAND.includes(kind) ? CONCATENATION : -1);
      if (strength < least || (inPrint && (kind === ">" || kind === "|"))) return left;
      if (strength === CONCATENATION) left = tree("concatenate", [left, this.#expression(CONCATENATION + 1, inPrint)]);
      else if (this.#next() && kind === "|")
        left = this.#expect("getline") && tree("getline", [this.#target(), left], "|");
      else if (kind === "?")
        left = tree(kind, [left, this.#expression(), this.#expect(":") && this.#expression(strength, inPrint)]);
      else left = tree(kind, [left, this.#expression(kind === "^" ? strength : strength + 1, inPrint)]);
    }
  }

  #target(): Tree {
    return this.#kind === "name" || this.#kind === "$" ? this.#primary() : NOTHING;
  }

  #operand(inPrint: boolean): Tree {
    const kind = this.#kind;
    if (kind === "!" || kind === "-" || kind === "+")
      return this.#next() && tree("unary", [this.#expression(12, inPrint)], kind);
    const operand = this.#primary();
    if (!["name", "index", "$"].includes(operand.kind)) return operand;
    if (this.#kind === "++" || this.#kind === "--") return tree("after", [operand], this.#next().kind);
    if (!ASSIGNMENT.test(this.#kind)) return operand;
    const operator = this.#next().kind;
    this.#skip("\n");
    return tree("assign", [operand, this.#expression(0, inPrint)], operator);
  }

  #primary(): Tree {
    const { kind, text } = this.#next();
    if (kind === "number" || kind === "string" || kind === "regex") return tree(kind, [], text);
    if (kind === "$") return tree(kind, [this.#kind === "-" ? this.#operand(false) : this.#primary()]);
    if (kind === "++" || kind === "--") return tree("before", [this.#primary()], kind);
    if (kind === "call") return tree(kind, this.#accept("(") ? this.#list(")") : [], text);
    if (kind === "getline") {
      const target = this.#target();
      return this.#accept("<") ? tree(kind, [target, this.#primary()], "<") : tree(kind, [target, NOTHING]);
    }
    if (kind === "(") {
      const items = this.#list(")");
      return tree(items.length === 1 ? "group" : "list", items);
    }
    this.#at -= kind === "name" ? 0 : 1;
    if (kind !== "name") this.#fail();
    if (!this.#accept("[")) return tree(kind, [], text);
    const element = tree("index", this.#list("]"), text);
    if (this.#kind === "[") throw new Refusal("an array of arrays", "use a[i, j]");
    return element;
  }
}

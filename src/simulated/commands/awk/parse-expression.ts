import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, bytesToText } from "../../workarounds/raw-bytes.ts";
import { ARITIES, type Token } from "./tokens.ts";

/** `kind` is an operator, a keyword, or one of number, string, regex, name, index, call, list, block and their like. */
export interface Tree {
  kind: string;
  text: Bytes;
  /** In the order in which they are evaluated. */
  parts: Tree[];
}

export function tree(kind: string, parts: Tree[] = [], text = ""): Tree {
  return { kind, text, parts };
}

export const NOTHING = tree("nothing");
export const WHOLE_RECORD = tree("$", [tree("number", [], "0")]);

export function partOf({ parts }: Tree, index: number): Tree {
  return parts[index] ?? NOTHING;
}

export function isAssignable({ kind }: Tree): boolean {
  return kind === "name" || kind === "index" || kind === "$";
}

const COMPARISON = 7;
export const CONCATENATION = 9;
const UNARY = 12;
const STRENGTHS: Record<string, number> = {
  "?": 2,
  "||": 3,
  "&&": 4,
  in: 5,
  "~": 6,
  "!~": 6,
  ...Object.fromEntries(["<", "<=", "==", "!=", ">=", ">"].map((operator) => [operator, COMPARISON])),
  "|": 8,
  "|&": 8,
  ...Object.fromEntries(
    ["number", "string", "regex", "name", "call", "builtin", "indirect", "getline", "$", "(", "!", "++", "--"].map(
      (start) => [start, CONCATENATION],
    ),
  ),
  "+": 10,
  "-": 10,
  "*": 11,
  "/": 11,
  "%": 11,
  "^": 13,
};
const ASSIGNMENT = /^[-+*/%^]?=$/;
const LACKING_SETTINGS = /^(?:p?pid|pgrpid|e?[ug]id|errno|argv|identifiers|pty|NONFATAL|READ_TIMEOUT|RETRY)$/;
export const REDIRECTIONS = [">", ">>", "|", "|&"];

/** The grammar of awk's expressions. `inPrint` means that `>` and `|` begin a redirection. */
export class ExpressionParser {
  readonly #tokens: Token[];
  #at = 0;

  constructor(tokens: Token[]) {
    this.#tokens = tokens;
  }

  protected peek(ahead = 0): string {
    return this.#tokens[this.#at + ahead]?.kind ?? "end";
  }

  protected next(): Token {
    return this.#tokens[this.#at++] ?? this.fail();
  }

  protected accept(kind: string): boolean {
    return this.peek() === kind && this.next() !== undefined;
  }

  protected expect(...kinds: string[]): Token {
    return kinds.includes(this.peek()) ? this.next() : this.fail();
  }

  protected skip(...kinds: string[]): string {
    while (kinds.includes(this.peek())) this.#at++;
    return this.peek();
  }

  protected fail(): never {
    const token = this.#tokens[this.#at];
    throw new SyntaxError(
      `syntax error at ${token ? JSON.stringify(bytesToText(token.text)) : "the end of the program"}`,
    );
  }

  protected expressions(inPrint: boolean): Tree[] {
    const all = [this.expression(0, inPrint)];
    while (this.accept(",")) all.push(this.expression(0, inPrint));
    return all;
  }

  protected list(closer: string): Tree[] {
    const all = this.peek() === closer ? [] : this.expressions(false);
    this.expect(closer);
    return all;
  }

  protected expression(least = 0, inPrint = false): Tree {
    let left = this.#operand(inPrint, least <= COMPARISON + 1);
    for (;;) {
      const kind = this.peek();
      const strength = STRENGTHS[kind] ?? -1;
      if (strength < least || (inPrint && REDIRECTIONS.includes(kind))) return left;
      if (strength === COMPARISON && STRENGTHS[left.kind] === COMPARISON) this.fail();
      if (strength === CONCATENATION) {
        const before = left.kind === "concatenate" ? left.parts : [left];
        left = tree("concatenate", [...before, this.expression(CONCATENATION + 1, inPrint)]);
        continue;
      }
      this.next();
      if (kind === "|" || kind === "|&") left = this.expect("getline") && tree("getline", [left, this.#target()], kind);
      else if (kind === "in") left = tree(kind, [left.kind === "list" ? left : tree("list", [left]), this.variable()]);
      else if (kind === "?")
        left = tree(kind, [left, this.expression(0, inPrint), this.expect(":") && this.expression(strength, inPrint)]);
      else left = tree(kind, [left, this.expression(kind === "^" ? strength : strength + 1, inPrint)]);
    }
  }

  /** A name with any subscripts. The parts of an `index` are the array and a list. */
  protected variable(): Tree {
    let variable = tree("name", [], this.expect("name").text);
    while (this.accept("[")) {
      const subscripts = this.expressions(false);
      const lacking = variable.text === "PROCINFO" && subscripts.find(({ text }) => LACKING_SETTINGS.test(text));
      if (lacking) throw new Refusal(`PROCINFO["${lacking.text}"]`);
      variable = tree("index", [variable, tree("list", subscripts)]);
      this.expect("]");
    }
    return variable;
  }

  #target(): Tree {
    return this.peek() === "name" || this.peek() === "$" ? this.#primary() : NOTHING;
  }

  #operand(inPrint: boolean, mayAssign: boolean): Tree {
    const kind = this.peek();
    if (kind === "!" || kind === "-" || kind === "+")
      return this.next() && tree(`unary ${kind}`, [this.expression(UNARY, inPrint)]);
    const operand = this.#primary();
    if (!isAssignable(operand)) return operand;
    if (this.peek() === "++" || this.peek() === "--") return tree("after", [operand], this.next().kind);
    if (!mayAssign || !ASSIGNMENT.test(this.peek())) return operand;
    const operator = this.next().kind;
    return tree("assign", [this.expression(0, inPrint), operand], operator);
  }

  #primary(): Tree {
    if (this.peek() === "name") return this.variable();
    const { kind, text } = this.next();
    switch (kind) {
      case "number":
      case "string":
      case "regex":
      case "typed regex":
        return tree(kind, [], text);
      case "$":
        return tree(kind, [["-", "+", "!"].includes(this.peek()) ? this.#operand(false, false) : this.#primary()]);
      case "++":
      case "--":
        return tree("before", [this.peek() === "$" ? this.#primary() : this.variable()], kind);
      case "call":
        return this.expect("(") && tree(kind, this.list(")"), text);
      case "indirect":
        return this.expect("(") && tree(kind, [tree("name", [], text.slice(1)), ...this.list(")")]);
      case "builtin":
        return this.#builtin(text);
      case "getline": {
        const target = this.#target();
        if (!this.accept("<")) return tree(kind, [NOTHING, target]);
        return tree(kind, [this.expression(CONCATENATION + 1), target], "<");
      }
      case "(": {
        const items = this.expressions(false);
        this.expect(")");
        return tree(items.length === 1 ? "group" : "list", items);
      }
      default:
        this.#at--;
        return this.fail();
    }
  }

  #builtin(name: string): Tree {
    const args = name === "length" && this.peek() !== "(" ? [] : this.expect("(") && this.list(")");
    const [least, most] = ARITIES.get(name) ?? [0, 0];
    if (args.length < least || args.length > most)
      throw new SyntaxError(`${args.length} is invalid as number of arguments for ${name}`);
    return tree("builtin", args, name);
  }
}

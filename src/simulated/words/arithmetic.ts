import { ArithmeticError } from "../steps/errors.ts";
import type { Reference, Variables } from "../steps/variables.ts";

const TOKEN = /\s*(\d[\w#@]*|[A-Za-z_]\w*|\*\*|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S)/y;
const LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %", "**"];
const PRECEDENCE = new Map(LEVELS.flatMap((level, index) => level.split(" ").map((name) => [name, index] as const)));
const ASSIGNS = /^(?:<<|>>|[-+*/%&|^])?=$/;
const DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ@_";
const DEEPEST = 500;

const wrap = (value: bigint): bigint => BigInt.asIntN(64, value);

function power(base: bigint, exponent: bigint): bigint {
  return exponent === 0n ? 1n : wrap(power(wrap(base * base), exponent >> 1n) * (exponent & 1n ? base : 1n));
}

const OPERATIONS: Record<string, (a: bigint, b: bigint) => bigint | boolean> = {
  "||": (a, b) => a !== 0n || b !== 0n,
  "&&": (a, b) => a !== 0n && b !== 0n,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "&": (a, b) => a & b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
  "<<": (a, b) => a << (b & 63n),
  ">>": (a, b) => a >> (b & 63n),
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "%": (a, b) => a % b,
  "**": power,
};

/** The value of an expression whose `$` and quotes have been expanded, in 64 bits. just-bash's has 53, and 32 for bit operations. */
export function calculate(text: string, variables: Variables, depth = 0): bigint {
  if (/^(?:0|-?[1-9]\d{0,17})$/.test(text)) return BigInt(text);
  return new Calculation(text, variables, depth).result();
}

class Calculation {
  readonly #text: string;
  readonly #variables: Variables;
  #depth: number;
  #token = "";
  /** Where the present token, or else the last one, starts. */
  #start = 0;
  #next = 0;
  /** Inside the branch that `&&`, `||` or `?:` does not take. */
  #isSkipping = false;

  constructor(text: string, variables: Variables, depth: number) {
    this.#text = text;
    this.#variables = variables;
    this.#depth = depth;
  }

  result(): bigint {
    this.#advance();
    const value = this.#token === "" ? 0n : this.#list();
    if (this.#token === "") return value;
    if (ASSIGNS.test(this.#token)) return this.#fail("attempted assignment to non-variable");
    return this.#fail(
      /^[\w():]/.test(this.#token) ? "syntax error in expression" : "syntax error: invalid arithmetic operator",
    );
  }

  #list(): bigint {
    let value = this.#assignment();
    while (this.#skip(",")) value = this.#assignment();
    return value;
  }

  #assignment(): bigint {
    const before = [this.#token, this.#start, this.#next] as const;
    const place = this.#place();
    if (!place || !ASSIGNS.test(this.#token)) {
      [this.#token, this.#start, this.#next] = before;
      return this.#condition();
    }
    const operator = this.#advance().slice(0, -1);
    const reference = this.#locate(place);
    const old = operator ? this.#load(reference) : 0n;
    const value = this.#assignment();
    return this.#store(reference, operator ? this.#apply(operator, old, value) : value);
  }

  #condition(): bigint {
    const test = this.#binary(0);
    if (!this.#skip("?")) return test;
    const first = this.#unless(test === 0n, () => this.#list());
    if (!this.#skip(":")) this.#fail("`:' expected for conditional expression");
    const second = this.#unless(test !== 0n, () => this.#condition());
    return test !== 0n ? first : second;
  }

  #binary(lowest: number): bigint {
    let value = this.#unary();
    for (;;) {
      if (this.#token === "++" || this.#token === "--") this.#splitToken();
      const level = PRECEDENCE.get(this.#token) ?? -1;
      if (level < lowest) return value;
      const operator = this.#advance();
      const isDecided = operator === "||" ? value !== 0n : operator === "&&" && value === 0n;
      const right = this.#unless(isDecided, () => this.#binary(operator === "**" ? level : level + 1));
      value = this.#apply(operator, value, right);
    }
  }

  #unary(): bigint {
    if (++this.#depth > DEEPEST) this.#fail("expression recursion level exceeded");
    const value = this.#operand();
    this.#depth--;
    return value;
  }

  #operand(): bigint {
    const isStep = (): boolean => this.#token === "++" || this.#token === "--";
    if (isStep() && !/^\s*[A-Za-z_]/.test(this.#text.slice(this.#next))) this.#splitToken();
    if (this.#skip("-")) return wrap(-this.#unary());
    if (this.#skip("+")) return this.#unary();
    if (this.#skip("~")) return ~this.#unary();
    if (this.#skip("!")) return BigInt(this.#unary() === 0n);
    if (this.#skip("(")) {
      const value = this.#list();
      return this.#skip(")") ? value : this.#fail("missing `)'");
    }
    if (/^\d/.test(this.#token)) return this.#number();
    const prefix = isStep() ? this.#advance() : "";
    const reference = this.#locate(this.#place() ?? this.#fail("syntax error: operand expected"));
    const value = this.#load(reference);
    const step = prefix || (isStep() ? this.#advance() : "");
    if (!step) return value;
    const stepped = this.#store(reference, wrap(value + (step === "++" ? 1n : -1n)));
    return prefix ? stepped : value;
  }

  #number(): bigint {
    const [, given, hex, octal, digits = ""] = /^(?:(\d+)#|(0x)|(0))?(.*)/i.exec(this.#token) ?? [];
    const base = given ? Number(given) : hex ? 16 : octal ? 8 : 10;
    if (base < 2 || base > 64) this.#fail("invalid arithmetic base", this.#token);
    if (given && !digits) this.#fail("invalid integer constant", this.#token);
    let value = 0n;
    for (const char of base > 36 ? digits : digits.toLowerCase()) {
      const digit = DIGITS.indexOf(char);
      if (digit < 0 || digit >= base) this.#fail("value too great for base", this.#token);
      value = wrap(value * BigInt(base) + BigInt(digit));
    }
    this.#advance();
    return value;
  }

  /** A name, and the text of its subscript. */
  #place(): [name: string, subscript?: string] | undefined {
    if (!/^[A-Za-z_]/.test(this.#token)) return undefined;
    if (this.#text[this.#next] !== "[") return [this.#advance()];
    const start = this.#next + 1;
    for (let open = 0; this.#next === start - 1 || open > 0; this.#next++) {
      const char = this.#text[this.#next] ?? this.#fail("bad array subscript");
      open += Number(char === "[") - Number(char === "]");
    }
    const subscript = this.#text.slice(start, this.#next - 1);
    return [this.#advance(), subscript];
  }

  #locate([name, subscript]: [string, string?]): Reference {
    if (this.#isSkipping || subscript === undefined) return { name };
    return this.#variables.element(name, subscript.replace(/^'(.*)'$/s, "$1"));
  }

  #load({ name, key }: Reference): bigint {
    if (this.#isSkipping) return 0n;
    const value = this.#variables.get(name, key);
    if (value === undefined && key === undefined) this.#variables.checkUnset(name);
    return value ? calculate(value, this.#variables, this.#depth + 4) : 0n;
  }

  #store({ name, key }: Reference, value: bigint): bigint {
    if (!this.#isSkipping) this.#variables.set(name, String(value), key);
    return value;
  }

  #apply(operator: string, a: bigint, b: bigint): bigint {
    if (this.#isSkipping) return 0n;
    if (b === 0n && (operator === "/" || operator === "%")) this.#fail("division by 0");
    if (b < 0n && operator === "**") this.#fail("exponent less than 0");
    return wrap(BigInt(OPERATIONS[operator]?.(a, b) ?? 0));
  }

  #unless(isSkipped: boolean, read: () => bigint): bigint {
    const before = this.#isSkipping;
    this.#isSkipping ||= isSkipped;
    const value = read();
    this.#isSkipping = before;
    return value;
  }

  /** `1--2` has two signs. */
  #splitToken(): void {
    this.#token = this.#token.slice(1);
    this.#next--;
  }

  #skip(token: string): boolean {
    return this.#token === token && this.#advance() === token;
  }

  /** Returns the token that it leaves. */
  #advance(): string {
    const left = this.#token;
    TOKEN.lastIndex = this.#next;
    this.#token = TOKEN.exec(this.#text)?.[1] ?? "";
    if (this.#token) [this.#start, this.#next] = [TOKEN.lastIndex - this.#token.length, TOKEN.lastIndex];
    return left;
  }

  #fail(reason: string, token: string = this.#text.slice(this.#start)): never {
    throw new ArithmeticError(`${this.#text.trimStart()}: ${reason} (error token is "${token}")`);
  }
}

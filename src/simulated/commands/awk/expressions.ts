import { Refusal } from "../../workarounds/notices.ts";
import { literally, toRe2 } from "../posix-regex.ts";
import { type Analysis, isNumber, isString } from "./analysis.ts";
import { NOTHING, type Tree, tree } from "./parse.ts";
import { FIELD } from "./prelude.ts";

export const RECORD = tree("$", [tree("number", [], "0")]);

const AS_GIVEN = /^(?:sqrt|exp|log|sin|cos|atan2|rand)$/;
const ON_TEXT = /^(?:index|tolower|toupper)$/;
const ON_HOST = /^(?:system|close|fflush|systime|strftime|mktime)$/;

/** What the names of one function, or of the rules, stand for. */
export interface Scope {
  analysis: Analysis;
  nameOf(name: string): string;
  isArray(name: string): boolean;
  /** Undefined if the program defines no such function. */
  callOf(name: string, args: Tree[], expressions: Expressions): string | undefined;
  /** Defines a function with this body, and returns its name. */
  define(params: string, body: string): string;
}

export function quote(text: string): string {
  return `"${text.replace(/[\\"\n]/g, (char) => (char === "\n" ? "\\n" : `\\${char}`))}"`;
}

/** Restates expressions, fully bracketed, around what just-bash's awk gets wrong. */
export class Expressions {
  readonly #scope: Scope;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  value(node: Tree): string {
    const { kind, text, parts } = node;
    const [a = NOTHING, b = NOTHING, c = NOTHING] = parts;
    switch (kind) {
      case "nothing":
        return "";
      case "number":
        return text;
      case "string":
        return quote(text);
      case "regex":
        return `($0 ~ ${this.#pattern(node)})`;
      case "name":
        return text === "FS" ? "__FS" : this.#scope.nameOf(text);
      case "index":
        return `${this.#scope.nameOf(text)}[${this.#key(parts)}]`;
      case "$":
        return `($(${this.value(a)}))`;
      case "group":
        return `(${this.value(a)})`;
      case "unary":
      case "before":
        return `(${text}${this.value(a)})`;
      case "after":
        return `(${this.value(a)}${text})`;
      case "concatenate":
        return `((${this.text(a)}) (${this.text(b)}))`;
      case "?":
        return `(${this.value(a)} ? ${this.value(b)} : ${this.value(c)})`;
      case "in":
        return `((${this.#key(a.kind === "list" ? a.parts : [a])}) in ${this.value(b)})`;
      case "~":
      case "!~":
        return `(${this.text(a)} ${kind} ${this.#pattern(b)})`;
      case "/":
      case "%":
        return `(${this.value(a)} ${kind} ${this.#divisor(b)})`;
      case "assign":
        if (text !== "=") return `(${this.value(a)} ${text} ${/[/%]/.test(text) ? this.#divisor(b) : this.value(b)})`;
        return this.#assign(a, a.kind === "$" ? this.text(b) : this.value(b));
      case "getline":
        return this.#getline(text, a, b);
      case "call":
        return this.#scope.callOf(text, parts, this) ?? this.#builtIn(text, parts);
      case "list":
        throw new SyntaxError("syntax error at a list in brackets");
      default:
        return /^[<>]$|=$/.test(kind) ? this.#comparison(kind, a, b) : `(${this.value(a)} ${kind} ${this.value(b)})`;
    }
  }

  /** just-bash turns a fraction into text with all its digits. */
  text(node: Tree, format = "CONVFMT"): string {
    return this.#scope.analysis.mayBeFraction(node) ? `__text(${this.value(node)}, ${format})` : this.value(node);
  }

  /** The arguments of `printf`, for the host. */
  fields(args: Tree[]): string {
    const field = (arg: Tree): string => {
      if (!this.#scope.analysis.mayBeFraction(arg)) return `"${isString(arg) ? "s" : "v"}" (${this.value(arg)})`;
      return isNumber(arg) ? `"n" (${this.value(arg)})` : `__typed(${this.value(arg)})`;
    };
    return args.map(field).join(` "${FIELD}" `);
  }

  #key(parts: Tree[]): string {
    return parts.map((part) => `(${this.text(part)})`).join(" (SUBSEP) ");
  }

  #divisor(node: Tree): string {
    return node.kind === "number" && Number(node.text) !== 0 ? node.text : `__divisor(${this.value(node)})`;
  }

  #assign(target: Tree, value: string): string {
    if (target.kind === "index" && target.text === "ARGV") throw new Refusal("changing ARGV");
    return target.kind === "name" && target.text === "FS" ? `__setFS(${value})` : `(${this.value(target)} = ${value})`;
  }

  /** just-bash compares whatever looks like a number as one, and an unset variable as text. */
  #comparison(operator: string, a: Tree, b: Tree): string {
    const asText = isString(a) || isString(b);
    const side = (node: Tree, other: Tree): string => {
      if (asText) return `("x" (${this.text(node)}))`;
      const mayBeUnset = (node.kind === "name" || node.kind === "index") && !isNumber(node);
      return mayBeUnset && isNumber(other) ? `__number(${this.value(node)})` : this.value(node);
    };
    return `(${side(a, b)} ${operator} ${side(b, a)})`;
  }

  #pattern(node: Tree): string {
    if (node.kind === "regex" || node.kind === "string") return `/${toRe2(node.text, { syntax: "awk" }) || "(?:)"}/`;
    return `__pattern(${this.value(node)})`;
  }

  #getline(how: string, target: Tree, source: Tree): string {
    if (!how && target === NOTHING) return "__getline()";
    const reading = how ? `__readFrom("${how}", ${this.value(source)})` : "__getlineInto()";
    return `((__got = ${reading}) > 0 ? 1 + 0 * length(${this.#assign(target === NOTHING ? RECORD : target, "__line")}) : __got)`;
  }

  #split(text: Tree, array: string, separator: Tree | undefined): string {
    const isLiteral = separator?.kind === "string" && /^[^ ]$/.test(separator.text);
    const fixed = isLiteral
      ? `/${literally(separator.text)}/`
      : separator?.kind === "regex" && separator.text
        ? this.#pattern(separator)
        : undefined;
    const byCharacter = `for (__at = 1; __at <= length(__s); __at++) ${array}[__at] = substr(__s, __at, 1); return length(__s)`;
    const general = `if (!length(__by)) { ${byCharacter} }; if (length(__by) == 1) return split(__s, ${array}, __by); gsub(__pattern(__by), "${FIELD}", __s); return split(__s, ${array}, "${FIELD}")`;
    const body = `delete ${array}; if (__by == " ") __s = __trim(__s); if (!length(__s)) return 0; ${fixed ? `return split(__s, ${array}, ${fixed})` : general}`;
    const by = fixed ? '"x"' : separator ? (separator.kind === "regex" ? '""' : this.value(separator)) : "__FS";
    return `${this.#scope.define("__s, __by", body)}(${this.text(text)}, ${by})`;
  }

  /** `match` with gawk's third argument, which gets the groups. */
  #groups(text: Tree, pattern: Tree, array: string): string {
    if (pattern.kind !== "regex" && pattern.kind !== "string")
      throw new Refusal("match into an array with a computed pattern");
    const regex = this.#pattern(pattern);
    const count = regex.match(/\((?!\?)/g)?.length ?? 0;
    const marks = Array.from({ length: count + 1 }, (_, group) => `${FIELD}\\\\${group}`).join("");
    const body = `delete ${array}; if (!match(__s, ${regex})) return 0; split(gensub(${regex}, "${marks}${FIELD}", 1, __s), __parts, "${FIELD}"); for (__at = 0; __at <= ${count}; __at++) ${array}[__at] = __parts[__at + 2]; return RSTART`;
    return `${this.#scope.define("__s", body)}(${this.text(text)})`;
  }

  #sorted(byKey: boolean, from: string, into: string): string {
    const gather = `__s = "sort"; for (__key in ${from}) __s = __s "${FIELD}" (${byKey ? '"s" __key' : `"v" ${from}[__key]`})`;
    return `${this.#scope.define("", `${gather}; __s = __host(__s); delete ${into}; return length(__s) ? split(substr(__s, 3), ${into}, "${FIELD}") : 0`)}()`;
  }

  #builtIn(name: string, args: Tree[]): string {
    const [a = RECORD, b = NOTHING, c, d = RECORD] = args;
    if (AS_GIVEN.test(name)) return `${name}(${args.map((arg) => this.value(arg)).join(", ")})`;
    if (ON_TEXT.test(name)) return `${name}(${args.map((arg) => this.text(arg)).join(", ")})`;
    if (ON_HOST.test(name))
      return `__host(${[quote(name), ...args.map((arg) => `(${this.value(arg)})`)].join(` "${FIELD}" `)})`;
    switch (name) {
      case "int":
        return `__int(${this.value(a)})`;
      case "srand":
        if (args.length > 0) throw new Refusal("a seed for rand");
        return "srand()";
      case "length":
        if (a.kind !== "name" || !this.#scope.isArray(a.text)) return `length(${this.text(a)})`;
        return `${this.#scope.define("", `__at = 0; for (__key in ${this.value(a)}) __at++; return __at`)}()`;
      case "substr":
        if (b.kind === "number" && Number(b.text) >= 1 && (!c || c.kind === "number"))
          return `substr(${[this.text(a), b.text, c?.text ?? 1e9].join(", ")})`;
        return `__substr(${this.text(a)}, ${this.value(b)}, ${c ? this.value(c) : 1e9})`;
      case "sprintf":
        return `__host("printf${FIELD}" ${this.fields(args)})`;
      case "split":
        if (args.length > 3) throw new Refusal("split with four arguments");
        return this.#split(a, this.value(b), c);
      case "match":
        return c ? this.#groups(a, b, this.value(c)) : `match(${this.text(a)}, ${this.#pattern(b)})`;
      case "gensub":
        return `gensub(${this.#pattern(a)}, ${this.text(b)}, ${this.value(c ?? NOTHING)}, ${this.text(d)})`;
      case "asort":
      case "asorti":
        if (c) throw new Refusal(`${name} with an order`);
        return this.#sorted(name === "asorti", this.value(a), this.value(b === NOTHING ? a : b));
      case "sub":
      case "gsub": {
        // just-bash drops a lone backslash, takes an element for $0, and rebuilds the record though nothing matched.
        const replacement =
          b.kind === "string"
            ? quote(b.text.replace(/\\[\\&]?/g, (pair) => (pair === "\\" ? "\\\\" : pair)))
            : this.text(b);
        const target = c ?? RECORD;
        const replacing = `${name}(${this.#pattern(a)}, ${replacement}, __target)`;
        return `(length(__target = ${this.text(target)}) >= 0 && (__got = ${replacing}) ? __got + 0 * length(${this.#assign(target, "__target")}) : 0)`;
      }
      default:
        throw new Refusal(`the function ${name}, which the program does not define,`);
    }
  }
}

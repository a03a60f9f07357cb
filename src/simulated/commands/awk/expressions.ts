import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import { NUMBER_BUILTINS, TEXT_BUILTINS } from "./builtins.ts";
import type { Builtin, Compiler } from "./compiler.ts";
import type { Key } from "./key-order.ts";
import { ARITHMETIC, assignment, COMPARISONS, increment, nameOf, numberInCell, update } from "./operators.ts";
import { isAssignable, partOf, type Tree, WHOLE_RECORD } from "./parse-expression.ts";
import { gensub } from "./pattern-builtins.ts";
import { FieldCell } from "./record.ts";
import type { Runtime } from "./runtime.ts";
import type { Scope } from "./scope.ts";
import { fatal, isTrue, type Scalar, TypedRegex, toNumber } from "./values.ts";
import { type AwkArray, arrayIn, type Cell, cellOf, keyOf, scalarIn } from "./variables.ts";

const CONDITIONS = ["regex", "unary !", "&&", "||", "~", "!~", "in", ...Object.keys(COMPARISONS)];
const NUMBERS = ["number", "unary -", "unary +", "before", "after", ...Object.keys(ARITHMETIC), ...CONDITIONS];

/** The type that an expression always has, if there is one. */
function typeOf(node: Tree): "number" | "text" | undefined {
  const { kind, text } = node;
  if (kind === "group") return typeOf(partOf(node, 0));
  if (kind === "builtin") return text in NUMBER_BUILTINS ? "number" : text in TEXT_BUILTINS ? "text" : undefined;
  if (NUMBERS.includes(kind) || (kind === "assign" && text !== "=")) return "number";
  return kind === "string" || kind === "concatenate" ? "text" : undefined;
}

export class ExpressionCompiler implements Compiler {
  readonly runtime: Runtime;
  readonly #scope: Scope;

  constructor(runtime: Runtime, scope: Scope) {
    this.runtime = runtime;
    this.#scope = scope;
  }

  value(node: Tree): () => Scalar {
    const type = typeOf(node);
    if (type) return type === "number" ? this.number(node) : this.text(node);
    switch (node.kind) {
      case "nothing":
        return () => null;
      case "group":
        return this.value(partOf(node, 0));
      case "builtin":
        return this.#builtin({ gensub }, node);
      case "assign":
        return assignment(this, node);
      case "typed regex": {
        const regex = new TypedRegex(node.text);
        return () => regex;
      }
      case "$": {
        const [{ record }, field] = [this.runtime, this.fieldNumber(node)];
        return () => record.field(field());
      }
      case "?": {
        const [condition, yes, no] = [
          this.truth(partOf(node, 0)),
          this.value(partOf(node, 1)),
          this.value(partOf(node, 2)),
        ];
        return () => (condition() ? yes() : no());
      }
      default: {
        const [cell, name] = [this.cell(node), nameOf(node)];
        const global = node.kind === "name" && this.#scope.global(name);
        return global ? () => scalarIn(global, name) : () => scalarIn(cell(), name);
      }
    }
  }

  number(node: Tree): () => number {
    const { kind, text } = node;
    const first = partOf(node, 0);
    const operator = ARITHMETIC[kind];
    if (operator) return operator(this.number(first), this.number(partOf(node, 1)));
    if (kind === "group" || kind === "unary +") return this.number(first);
    if (kind === "before" || kind === "after") return increment(this, node);
    if (kind === "assign" && text !== "=") return update(this, node);
    if (kind === "builtin" && text in NUMBER_BUILTINS) return this.#builtin(NUMBER_BUILTINS, node);
    if (kind === "number") {
      const constant = Number(text);
      return () => constant;
    }
    if (kind === "unary -") {
      const operand = this.number(first);
      return () => -operand();
    }
    if (kind === "$") {
      const [{ record }, field] = [this.runtime, this.fieldNumber(node)];
      return () => record.fieldNumber(field());
    }
    if (CONDITIONS.includes(kind)) {
      const truth = this.truth(node);
      return () => (truth() ? 1 : 0);
    }
    const global = kind === "name" && this.#scope.global(text);
    if (global) return () => numberInCell(global, text);
    const value = this.value(node);
    return () => toNumber(value());
  }

  text(node: Tree): () => Bytes {
    const { kind, text } = node;
    const { record, formatter } = this.runtime;
    if (kind === "string") return () => text;
    if (kind === "group") return this.text(partOf(node, 0));
    if (kind === "concatenate") return this.#joined(node.parts, () => "");
    if (kind === "builtin" && text in TEXT_BUILTINS) return this.#builtin(TEXT_BUILTINS, node);
    if (kind === "$") {
      const field = this.fieldNumber(node);
      return () => record.fieldText(field());
    }
    const value = this.value(node);
    return () => formatter.text(value());
  }

  truth(node: Tree): () => boolean {
    const { kind } = node;
    const [first, second] = [partOf(node, 0), partOf(node, 1)];
    if (kind === "group") return this.truth(first);
    if (kind in COMPARISONS) return this.#comparison(kind, first, second);
    if (kind === "regex") return this.#matches(WHOLE_RECORD, node, true);
    if (kind === "~" || kind === "!~") return this.#matches(first, second, kind === "~");
    if (kind === "unary !") {
      const operand = this.truth(first);
      return () => !operand();
    }
    if (kind === "&&" || kind === "||") {
      const [a, b] = [this.truth(first), this.truth(second)];
      return kind === "&&" ? () => a() && b() : () => a() || b();
    }
    if (kind === "in") {
      const [key, array] = [this.key(first), this.array(second)];
      return () => {
        const wanted = key();
        return array().find(wanted) !== undefined;
      };
    }
    const value = this.value(node);
    return () => isTrue(value());
  }

  regex(node: Tree): () => ByteRegex {
    const { runtime } = this;
    if (node.kind === "group") return this.regex(partOf(node, 0));
    if (node.kind !== "regex") {
      const source = this.text(node);
      return () => runtime.regex(source());
    }
    let regex = runtime.regex(node.text, SyntaxError);
    let { ignoresCase } = runtime;
    return () => {
      if (ignoresCase !== runtime.ignoresCase) [regex, ignoresCase] = [runtime.regex(node.text), runtime.ignoresCase];
      return regex;
    };
  }

  array(node: Tree): () => AwkArray {
    if (node.kind !== "name" && node.kind !== "index") return () => fatal("attempt to use a scalar value as array");
    const [cell, name, { mostElements }] = [this.cell(node), nameOf(node), this.runtime];
    if (node.kind === "index" || !this.#scope.global(name)) return () => arrayIn(cell(), name, mostElements);
    let array: AwkArray | undefined;
    return () => (array ??= arrayIn(cell(), name, mostElements));
  }

  cell(node: Tree): () => Cell {
    if (!isAssignable(node)) throw new SyntaxError("syntax error: a variable, an element or a field is needed");
    if (node.kind === "name") return this.#scope.cell(node.text);
    if (node.kind === "$") {
      const [{ record }, field] = [this.runtime, this.fieldNumber(node)];
      return () => new FieldCell(record, field());
    }
    const [array, key] = [this.array(partOf(node, 0)), this.key(partOf(node, 1))];
    return () => array().at(key());
  }

  argument(node: Tree): () => Cell {
    if (node.kind !== "name" && node.kind !== "index") {
      const value = this.value(node);
      return () => cellOf(value());
    }
    const cell = this.cell(node);
    return () => {
      const origin = cell();
      const { value } = origin;
      return cellOf(value, value === undefined ? origin : undefined);
    };
  }

  /** The key that a list of subscripts stands for. */
  key({ parts }: Tree): () => Key {
    const { runtime } = this;
    const [first] = parts as [Tree];
    if (parts.length > 1 || first.kind === "$") {
      const text = parts.length > 1 ? this.#joined(parts, () => runtime.subscriptSeparator) : this.text(first);
      return () => keyOf(text());
    }
    const value = this.value(first);
    return () => {
      const subscript = value();
      if (typeof subscript === "number" && (subscript | 0) === subscript) return subscript | 0;
      return keyOf(runtime.formatter.text(subscript));
    };
  }

  /** The number after a `$`. */
  fieldNumber(node: Tree): () => number {
    const operand = partOf(node, 0);
    const constant = operand.kind === "number" ? Math.trunc(Number(operand.text)) : undefined;
    if (constant !== undefined) return () => constant;
    const number = this.number(operand);
    return () => {
      const field = Math.trunc(number());
      return field >= 0 ? field : fatal(`attempt to access field ${field}`);
    };
  }

  #builtin<Result>(table: Record<string, Builtin<Result>>, node: Tree): () => Result {
    const builtin = table[node.text] as Builtin<Result>;
    return builtin(this, partOf(node, 0), partOf(node, 1), partOf(node, 2), partOf(node, 3), node.parts);
  }

  #joined(parts: Tree[], separator: () => Bytes): () => Bytes {
    const [first, ...rest] = parts.map((part) => this.text(part)) as [() => Bytes, ...(() => Bytes)[]];
    const { runtime } = this;
    return () => {
      let text = first();
      for (const next of rest) text += separator() + next();
      return runtime.withinLimit(text);
    };
  }

  #matches(subject: Tree, pattern: Tree, expected: boolean): () => boolean {
    const [text, regex] = [this.text(subject), this.regex(pattern)];
    return () => {
      const searched = text();
      return regex().test(searched) === expected;
    };
  }

  #comparison(kind: string, left: Tree, right: Tree): () => boolean {
    const { runtime } = this;
    const holds = COMPARISONS[kind] as (typeof COMPARISONS)[string];
    const types = [typeOf(left), typeOf(right)];
    if (types.every((type) => type === "number")) return holds(this.number(left), this.number(right));
    if (types.includes("text")) {
      const [a, b] = [this.text(left), this.text(right)];
      return holds(
        () => runtime.folded(a()),
        () => runtime.folded(b()),
      );
    }
    const [a, b] = [this.value(left), this.value(right)];
    return holds(
      () => runtime.compare(a(), b()),
      () => 0,
    );
  }
}

import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Tree } from "./parse-expression.ts";
import type { Runtime } from "./runtime.ts";
import type { Scalar } from "./values.ts";
import type { AwkArray, Cell } from "./variables.ts";

/** Makes a closure of an expression that never waits. Each method gives the value in the form that its user needs. */
export interface Compiler {
  readonly runtime: Runtime;
  value(node: Tree): () => Scalar;
  number(node: Tree): () => number;
  text(node: Tree): () => Bytes;
  truth(node: Tree): () => boolean;
  regex(node: Tree): () => ByteRegex;
  array(node: Tree): () => AwkArray;
  /** What can be assigned to. */
  cell(node: Tree): () => Cell;
  /** A new cell with a copy of a scalar, or with the same array. */
  argument(node: Tree): () => Cell;
}

/** Compiles a call of a built-in function. The parser has checked the number of arguments. */
export type Builtin<Result> = (
  compile: Compiler,
  first: Tree,
  second: Tree,
  third: Tree,
  fourth: Tree,
  all: Tree[],
) => () => Result;

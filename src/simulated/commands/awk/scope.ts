import type { Machine } from "./machine.ts";
import type { Program } from "./parse.ts";
import { type Tree, tree } from "./parse-expression.ts";
import type { Runtime } from "./runtime.ts";
import type { Cell } from "./variables.ts";

/** Finds the variables of one function, or of the rules. */
export class Scope {
  readonly #runtime: Runtime;
  readonly #machine: Machine;
  readonly #functions: Program["functions"];
  readonly #locals: string[];

  constructor(runtime: Runtime, machine: Machine, functions: Program["functions"], params: string[]) {
    this.#runtime = runtime;
    this.#machine = machine;
    this.#functions = functions;
    this.#locals = [...params];
  }

  /** How many cells a frame needs. */
  get size(): number {
    return this.#locals.length;
  }

  /** A local variable with a name that no program can spell. */
  temporary(): Tree {
    const name = `#${this.size}`;
    this.#locals.push(name);
    return tree("name", [], name);
  }

  /** The index of a local variable in its frame, or -1. */
  slot(name: string): number {
    return this.#locals.indexOf(name);
  }

  /** Undefined if the variable is local. */
  global(name: string): Cell | undefined {
    if (this.slot(name) >= 0) return undefined;
    if (this.#functions.has(name))
      throw new SyntaxError(
        `function \`${name}' called with space between name and \`(', or used as a variable or an array`,
      );
    return this.#runtime.variable(name);
  }

  cell(name: string): () => Cell {
    const [global, slot, machine] = [this.global(name), this.slot(name), this.#machine];
    return global ? () => global : () => machine.frame.cells[slot] as Cell;
  }
}

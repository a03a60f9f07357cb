import { ExpressionCompiler } from "./expressions.ts";
import { hoist } from "./hoist.ts";
import type { Key } from "./key-order.ts";
import { DONE, Exit, type Label, NEXT_FILE } from "./machine.ts";
import { store } from "./operators.ts";
import type { Section } from "./parse.ts";
import { NOTHING, partOf, type Tree, tree } from "./parse-expression.ts";
import type { Scope } from "./scope.ts";
import { sortedKeys } from "./sorting.ts";
import { type Environment, TaskCompiler } from "./tasks.ts";

/** Where `break` and `continue` go. */
interface Exits {
  break?: Label;
  continue?: Label | undefined;
}

const ONE = tree("number", [], "1");

function assign(target: Tree, value: Tree): Tree {
  return tree("evaluate", [tree("assign", [value, target], "=")]);
}

/** Turns the statements of a section or of a function into the machine's steps. */
export class StatementCompiler {
  readonly #environment: Environment;
  readonly #scope: Scope;
  readonly #place: Section | "function";
  readonly #compile: ExpressionCompiler;
  readonly #tasks: TaskCompiler;

  constructor(environment: Environment, scope: Scope, place: Section | "function") {
    this.#environment = environment;
    this.#scope = scope;
    this.#place = place;
    this.#compile = new ExpressionCompiler(environment.runtime, scope);
    this.#tasks = new TaskCompiler(environment, this.#compile);
  }

  /** Returns the address of the first step. */
  body(statements: Tree[]): number {
    const start = this.#environment.machine.steps.length;
    this.#statement(tree("block", statements), {});
    if (this.#place === "function") this.#statement(tree("return"), {});
    else this.#tasks.emit(() => () => DONE);
    return start;
  }

  #statement(node: Tree, exits: Exits): void {
    const [first, second] = [partOf(node, 0), partOf(node, 1)];
    const { machine } = this.#environment;
    switch (node.kind) {
      case "nothing":
      case "block":
        for (const part of node.parts) this.#statement(part, exits);
        break;
      case "evaluate":
        this.#effect(this.#compile.value(this.#plain(first)));
        break;
      case "hold": {
        const [argument, slot] = [this.#compile.argument(first), this.#scope.slot(second.text)];
        this.#effect(() => (machine.frame.cells[slot] = argument()));
        break;
      }
      case "task":
        if (first.kind === "getline" && !first.text && this.#place.endsWith("FILE")) this.#misplaced(first);
        this.#tasks.task(first, this.#scope.slot(second.text));
        break;
      case "print":
      case "printf":
        this.#tasks.print(this.#plain(node));
        break;
      case "delete":
        this.#delete(this.#plain(first));
        break;
      case "if":
        this.#if(first, second, partOf(node, 2), exits);
        break;
      case "range":
        this.#range(first, second, partOf(node, 2));
        break;
      case "for":
      case "do":
        this.#loop(node);
        break;
      case "each":
        this.#each(first, second, partOf(node, 2));
        break;
      case "switch":
        this.#switch(first, node.parts.slice(1), exits);
        break;
      case "break":
      case "continue":
        this.#jump(exits[node.kind] ?? this.#misplaced(node));
        break;
      default:
        this.#leave(node, this.#plain(first));
    }
  }

  #misplaced({ kind }: Tree): never {
    throw new SyntaxError(`\`${kind}' is not allowed here`);
  }

  /** Compiles the tasks in an expression, and returns the rest. */
  #plain(node: Tree): Tree {
    const before: Tree[] = [];
    const rest = hoist(node, before, () => this.#scope.temporary());
    this.#statement(tree("block", before), {});
    return rest;
  }

  #effect(action: () => unknown): void {
    this.#tasks.emit((next) => () => {
      action();
      return next;
    });
  }

  #mark(label: Label = { at: 0 }): Label {
    label.at = this.#environment.machine.steps.length;
    return label;
  }

  #jump(label: Label): void {
    this.#tasks.emit(() => () => label.at);
  }

  #unless(condition: Tree, label: Label): void {
    const holds = this.#compile.truth(this.#plain(condition));
    this.#tasks.emit((next) => () => (holds() ? next : label.at));
  }

  #if(condition: Tree, yes: Tree, no: Tree, exits: Exits): void {
    const [otherwise, end] = [{ at: 0 }, { at: 0 }];
    this.#unless(condition, otherwise);
    this.#statement(yes, exits);
    if (no !== NOTHING) this.#jump(end);
    this.#mark(otherwise);
    this.#statement(no, exits);
    this.#mark(end);
  }

  #range(from: Tree, to: Tree, action: Tree): void {
    const isOpen = this.#scope.temporary();
    this.#if(tree("||", [isOpen, from]), tree("block", [assign(isOpen, tree("unary !", [to])), action]), NOTHING, {});
  }

  /** The condition comes last, so that a turn takes one jump. */
  #loop(node: Tree): void {
    const { machine } = this.#environment;
    const [test, exits] = [{ at: 0 }, { break: { at: 0 }, continue: { at: 0 } }];
    this.#statement(partOf(node, 0), {});
    if (node.kind === "for") this.#jump(test);
    const body = this.#mark().at;
    this.#statement(partOf(node, 3), exits);
    this.#mark(exits.continue);
    this.#statement(partOf(node, 2), {});
    this.#mark(test);
    const holds = this.#compile.truth(partOf(node, 1) === NOTHING ? ONE : this.#plain(partOf(node, 1)));
    this.#tasks.emit((next) => () => (holds() ? machine.turn(body) : next));
    this.#mark(exits.break);
  }

  #each(variable: Tree, over: Tree, body: Tree): void {
    const { machine, runtime } = this.#environment;
    const [array, cell] = [this.#compile.array(this.#plain(over)), this.#compile.cell(variable)];
    const slot = this.#scope.slot(this.#scope.temporary().text);
    const settings = runtime.array("PROCINFO");
    this.#tasks.calling(
      () => sortedKeys(runtime, array(), runtime.textIn(settings.find("sorted_in"))),
      slot,
      (keys) => {
        machine.frame.progress[slot] = keys.reverse();
      },
    );
    const exits = { break: { at: 0 }, continue: this.#mark() };
    this.#tasks.emit((next) => () => {
      const key = (machine.frame.progress[slot] as Key[]).pop();
      if (key === undefined) return exits.break.at;
      store(cell(), String(key), variable.text);
      return machine.turn(next);
    });
    this.#statement(body, exits);
    this.#jump(exits.continue);
    this.#mark(exits.break);
  }

  #switch(subject: Tree, cases: Tree[], outer: Exits): void {
    const value = this.#scope.temporary();
    const end = { at: 0 };
    const branches = cases.map((one) => ({ label: partOf(one, 0), body: partOf(one, 1), at: 0 }));
    this.#statement(assign(value, subject), {});
    for (const branch of branches) {
      const { label } = branch;
      if (label !== NOTHING) this.#unless(tree(label.kind.endsWith("regex") ? "!~" : "!=", [value, label]), branch);
    }
    this.#jump(branches.find(({ label }) => label === NOTHING) ?? end);
    for (const branch of branches) {
      this.#mark(branch);
      this.#statement(branch.body, { break: end, continue: outer.continue });
    }
    this.#mark(end);
  }

  #delete(target: Tree): void {
    const array = this.#compile.array(target.kind === "name" ? target : partOf(target, 0));
    const key = target.kind === "name" ? undefined : this.#compile.key(partOf(target, 1));
    this.#effect(key ? () => array().delete(key()) : () => array().clear());
  }

  /** `return`, `exit`, `next` and `nextfile`. */
  #leave(node: Tree, operand: Tree): void {
    const { machine, runtime } = this.#environment;
    if (node.kind === "return") {
      if (this.#place !== "function") this.#misplaced(node);
      const value = this.#compile.value(operand);
      this.#tasks.emit(() => () => machine.return(value()));
    } else if (node.kind === "exit") {
      const code = this.#compile.number(operand);
      this.#effect(() => {
        if (operand !== NOTHING) runtime.call.exitCode = code() & 255;
        throw new Exit();
      });
    } else {
      const allowed = ["main", "function", node.kind === "nextfile" && "BEGINFILE"];
      if (!allowed.includes(this.#place)) this.#misplaced(node);
      const outcome = node.kind === "next" ? DONE : NEXT_FILE;
      this.#tasks.emit(() => () => machine.skip(outcome));
    }
  }
}

import type { Call } from "../call.ts";
import {
  absolute,
  type Decimal,
  formatNumber,
  integerPart,
  ONE,
  operate,
  parseNumber,
  RuntimeError,
  squareRoot,
  whole,
  ZERO,
} from "./decimal.ts";
import { MATH } from "./math.ts";
import { type Definition, type Expression, type Place, Quit, type Statement } from "./parse.ts";

/** How a statement ended, if not by running to its end. A number is what it returned. */
type Jump = "break" | "continue" | Decimal | undefined;

/** A plain variable is an array with only the index 0. */
type Cells = Map<number, Decimal>;

const MOST_DEPTH = 100_000;
const RANGES: Record<string, [least: number, most: number]> = {
  scale: [0, 2 ** 31 - 1],
  ibase: [2, 36],
  obase: [2, 2 ** 31 - 1],
};

/** Runs statements, and holds the variables and functions that they leave. */
export class Machine {
  readonly #call: Call;
  readonly #variables = new Map<string, Cells>();
  readonly #functions = new Map<string, Definition>();
  readonly #lineLength: number;
  #column = 0;
  #steps = 0;
  #depth = 0;

  constructor(call: Call) {
    this.#call = call;
    const length = Number(call.context.exportedEnv?.BC_LINE_LENGTH ?? 70) || Infinity;
    this.#lineLength = length < 3 ? 70 : length;
    for (const [name, value] of Object.entries({ scale: call.options.has("l") ? 20 : 0, ibase: 10, obase: 10 }))
      this.#cells(name).set(0, whole(value));
  }

  async run(statements: Statement[]): Promise<Jump> {
    for (const statement of statements) {
      const jump = await this.#execute(statement);
      if (jump) return jump;
    }
    return undefined;
  }

  #cells(name: string): Cells {
    const cells = this.#variables.get(name) ?? new Map();
    this.#variables.set(name, cells);
    return cells;
  }

  #setting(name: string): number {
    return Number(this.#cells(name).get(0)?.digits);
  }

  #write(text: string): void {
    let wrapped = "";
    for (const byte of text) {
      this.#column = byte === "\n" ? 0 : this.#column + 1;
      const isFull = this.#column === this.#lineLength - 1;
      if (isFull) this.#column = 1;
      wrapped += isFull ? `\\\n${byte}` : byte;
    }
    this.#call.write(wrapped);
  }

  #print(value: Decimal): void {
    this.#cells("last").set(0, value);
    this.#write(formatNumber(value, this.#setting("obase")));
  }

  async #execute(statement: Statement): Promise<Jump> {
    const { maxLoopIterations } = this.#call.context.limits;
    if (++this.#steps > maxLoopIterations) throw new RangeError(`step limit exceeded (${maxLoopIterations})`);
    if (this.#call.pauseIsDue) await this.#call.drain();
    switch (statement.type) {
      case "expression": {
        const { value } = statement;
        const result = await this.#value(value);
        if (value.type === "assign" || (value.type === "call" && this.#functions.get(value.name)?.isVoid)) break;
        this.#print(result);
        this.#write("\n");
        break;
      }
      case "print":
        for (const item of statement.items) {
          if (typeof item === "string") this.#write(item);
          else this.#print(await this.#value(item));
        }
        break;
      case "define":
        this.#functions.set(statement.name, statement);
        break;
      case "block":
        return this.run(statement.body);
      case "if": {
        const branch = (await this.#holds(statement.test)) ? statement.yes : statement.no;
        return branch && this.#execute(branch);
      }
      case "loop":
        if (statement.start) await this.#value(statement.start);
        while (!statement.test || (await this.#holds(statement.test))) {
          const jump = await this.#execute(statement.body);
          if (jump && jump !== "continue") return jump === "break" ? undefined : jump;
          if (statement.step) await this.#value(statement.step);
        }
        break;
      case "return":
        return this.#value(statement.value);
      case "halt":
        throw new Quit();
      default:
        return statement.type;
    }
    return undefined;
  }

  async #holds(test: Expression): Promise<boolean> {
    return (await this.#value(test)).digits !== 0n;
  }

  async #index({ name, index }: Place): Promise<number> {
    const at = index ? integerPart(await this.#value(index)) : 0;
    if (at < 0 || at >= 2 ** 24) throw new RuntimeError(`Array ${name} subscript out of bounds`);
    return at;
  }

  async #value(node: Expression): Promise<Decimal> {
    switch (node.type) {
      case "number":
        return parseNumber(node.text, this.#setting("ibase"));
      case "group":
        return this.#value(node.operand);
      case "not":
        return whole(!(await this.#holds(node.operand)));
      case "place":
        return this.#cells(node.name).get(await this.#index(node)) ?? ZERO;
      case "binary":
        if (node.operator === "&&") return whole((await this.#holds(node.left)) && (await this.#holds(node.right)));
        if (node.operator === "||") return whole((await this.#holds(node.left)) || (await this.#holds(node.right)));
        return operate(
          node.operator,
          await this.#value(node.left),
          await this.#value(node.right),
          this.#setting("scale"),
        );
      case "call":
        return this.#invoke(node.name, node.args);
      default: {
        const { name } = node.place;
        const index = await this.#index(node.place);
        const before = this.#cells(name).get(index) ?? ZERO;
        const operand = node.type === "step" ? ONE : await this.#value(node.value);
        const after = node.operator ? operate(node.operator, before, operand, this.#setting("scale")) : operand;
        const range = Object.hasOwn(RANGES, name) && RANGES[name];
        this.#cells(name).set(index, range ? whole(Math.min(range[1], Math.max(range[0], integerPart(after)))) : after);
        return node.type === "step" && !node.isPrefix ? before : after;
      }
    }
  }

  /** A function's variables hide those of the same name, also from the functions that it calls. */
  async #invoke(name: string, args: Expression[]): Promise<Decimal> {
    const given: Cells[] = [];
    for (const arg of args) {
      const isArray = arg.type === "place" && arg.name.endsWith("[]") && !arg.index;
      given.push(new Map(isArray ? this.#cells(arg.name) : [[0, await this.#value(arg)]]));
    }
    const definition = this.#functions.get(name);
    if (!definition)
      return this.#builtIn(
        name,
        given.map((cells) => cells.get(0) ?? ZERO),
      );
    if (given.length !== definition.parameters.length) throw new RuntimeError("Parameter number mismatch");
    if (this.#depth >= MOST_DEPTH) throw new RangeError(`call depth limit exceeded (${MOST_DEPTH})`);
    const names = [...definition.parameters, ...definition.locals];
    const hidden = names.map((local) => this.#cells(local));
    for (const [at, local] of names.entries()) this.#variables.set(local, given[at] ?? new Map());
    this.#depth++;
    try {
      const result = await this.run(definition.body);
      return typeof result === "object" ? result : ZERO;
    } finally {
      this.#depth--;
      for (const [at, local] of names.entries()) this.#variables.set(local, hidden[at] as Cells);
    }
  }

  #builtIn(name: string, args: Decimal[]): Decimal {
    const [first = ZERO] = args;
    if (args.length !== (name === "j" ? 2 : 1))
      throw new RuntimeError(`Function ${name} not defined with these parameters`);
    if (name === "sqrt") return squareRoot(first, this.#setting("scale"));
    if (name === "scale") return whole(first.scale);
    if (name === "length") return whole(Math.max(String(absolute(first.digits)).length, first.scale));
    const math = this.#call.options.has("l") && MATH.get(name);
    if (!math) throw new RuntimeError(`Function ${name} not defined`);
    return math(this.#setting("scale"), ...args);
  }
}

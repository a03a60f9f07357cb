import { Analysis, treesIn } from "./analysis.ts";
import { Expressions, quote, type Scope } from "./expressions.ts";
import type { Program, Tree } from "./parse.ts";
import { FIELD, withPrelude } from "./prelude.ts";
import { Statements } from "./statements.ts";

export type Assignment = [name: string, value: string];

/** Restates a program with only those features that just-bash's awk gets right. */
export class Restater {
  readonly #program: Program;
  readonly #analysis: Analysis;
  readonly #globalArrays: Set<string>;
  readonly #printsOnHost: boolean;
  readonly #definitions: string[] = [];
  readonly #instances = new Map<string, string>();

  constructor(program: Program) {
    this.#program = program;
    this.#analysis = new Analysis(program);
    this.#globalArrays = this.#analysis.arraysIn(this.#analysis.trees);
    this.#printsOnHost = this.#analysis.trees.some(
      ({ kind, text }) =>
        kind === "printf" || (kind === "print" && text !== "") || (kind === "call" && text === "system"),
    );
  }

  /** `before` is assigned ahead of BEGIN, and `after` ahead of the first file. */
  source(before: Assignment[], after: Assignment[]): string {
    const expressions = new Expressions(this.#scope(new Map()));
    const { rules } = this.#program;
    const special = (when: string): string[] =>
      rules
        .filter(({ patterns }) => patterns[0]?.kind === when)
        .map(({ action }) => new Statements(expressions, "special", this.#printsOnHost).of(action));
    const assign = ([name, value]: Assignment): string =>
      name === "FS" ? `__setFS(${quote(value)})` : `${name} = ${quote(value)}`;
    const main = rules
      .filter(({ patterns }) => !/^(?:BEGIN|END)$/.test(patterns[0]?.kind ?? ""))
      .map(({ patterns, action }, index) => {
        const [first = "1", last] = patterns.map((pattern) => expressions.value(pattern));
        const code = new Statements(expressions, "rules", this.#printsOnHost).of(action);
        return last
          ? `if (__in${index} || ${first}) { __in${index} = !${last}; ${code} }`
          : `if (${first}) { ${code} }`;
      });
    const has = (wanted: string): boolean =>
      this.#analysis.trees.some(({ kind, text }) => (kind === "name" ? text : kind) === wanted);
    const setsRS = has("RS") || [...before, ...after].some(([name]) => name === "RS");
    if (setsRS) main.unshift("__record()");
    if (has("nextfile")) main.unshift("if (FNR == 1) __skipsFile = 0; if (__skipsFile) { NR--; return }");

    const begin = [
      '__FS = " "; RS = "\\n"; CONVFMT = "%.6g"',
      ...before.map(assign),
      ...special("BEGIN"),
      ...after.map(assign),
      "__hasBegun = 1",
    ];
    if (setsRS)
      begin.push(`__hasRS = 1; __host("records${FIELD}" RS); if (RS == "" && __FS != " ") FS = "(?:" FS ")|\\n"`);
    const end = special("END");
    const code = [`BEGIN { ${begin.join("\n")} }`];
    if (main.length > 0)
      code.push(
        has("next") || has("nextfile") ? `{ ${this.#define("", main.join("\n"))}() }` : `{ ${main.join("\n")} }`,
      );
    if (end.length > 0) code.push(`END { __isEnd = 1\n${end.join("\n")} }`);
    return withPrelude([...this.#definitions, ...code].join("\n"));
  }

  #define(params: string, body: string, name = `__own${this.#definitions.length}`): string {
    this.#definitions.push(`function ${name}(${params}) { ${body} }`);
    return name;
  }

  #scope(names: Map<string, string>, arrays: Set<string> = this.#globalArrays): Scope {
    const scope: Scope = {
      analysis: this.#analysis,
      nameOf: (name) => names.get(name) ?? name,
      isArray: (name) => (names.has(name) ? arrays : this.#globalArrays).has(name),
      define: (params, body) => this.#define(params, body),
      callOf: (name, args, expressions) => {
        const callee = this.#program.functions.get(name);
        if (!callee) return undefined;
        const isArray = (arg: Tree): boolean => arg.kind === "name" && scope.isArray(arg.text);
        const bound = args.map((arg) => (isArray(arg) ? expressions.value(arg) : undefined));
        const scalars = args.filter((arg) => !isArray(arg)).map((arg) => expressions.value(arg));
        return `${this.#instance(name, callee, bound)}(${scalars.join(", ")})`;
      },
    };
    return scope;
  }

  /**
   * just-bash half follows an array through a parameter, and sets each parameter before it works out the next argument.
   * So there is one copy of a function for each set of arrays that it is given, and arguments arrive under other names.
   */
  #instance(name: string, { params, body }: { params: string[]; body: Tree }, bound: (string | undefined)[]): string {
    const key = JSON.stringify([name, bound]);
    const known = this.#instances.get(key);
    if (known) return known;
    const own = `__user${this.#instances.size}`;
    this.#instances.set(key, own);
    const used = this.#analysis.arraysIn(treesIn(body));
    const arrays = new Set(params.filter((param, at) => (at < bound.length ? bound[at] : used.has(param))));
    const names = new Map(params.map((param, at) => [param, bound[at] ?? `__${name}_${param}`]));
    const scalars = params.filter((param) => !arrays.has(param)).map((param) => names.get(param));
    const clearing = params
      .slice(bound.length)
      .filter((param) => arrays.has(param))
      .map((param) => `delete ${names.get(param)}; `);
    const code = new Statements(new Expressions(this.#scope(names, arrays)), "function", this.#printsOnHost).of(body);
    const passed = scalars.map((scalar) => `${scalar}_`);
    const copying = scalars.map((scalar) => `${scalar} = ${scalar}_; `);
    return this.#define([...passed, ...scalars].join(", "), [...copying, ...clearing, code].join(""), own);
  }
}

import { CONCATENATION, ExpressionParser, NOTHING, partOf, REDIRECTIONS, type Tree, tree } from "./parse-expression.ts";

export const SECTIONS = ["BEGIN", "BEGINFILE", "main", "ENDFILE", "END"] as const;
export type Section = (typeof SECTIONS)[number];

export interface Program {
  /** The rules of each kind as statements. One with a pattern is an `if`, or a `range` with two. */
  sections: Record<Section, Tree[]>;
  functions: Map<string, { params: string[]; body: Tree }>;
}

const ENDS_STATEMENT = [";", "\n", "}"];
const SPECIAL_VARIABLE = /^(?:NF|F?NR|O?[FR]S|RT|RSTART|RLENGTH|SUBSEP|FILENAME|ARG[CV]|ENVIRON|OFMT|CONVFMT)$/;
const PRINT_RECORD = tree("print", [tree("list"), NOTHING]);

/** The grammar of awk's rules and statements. */
export class AwkParser extends ExpressionParser {
  program(): Program {
    const program: Program = {
      sections: { BEGIN: [], BEGINFILE: [], main: [], ENDFILE: [], END: [] },
      functions: new Map(),
    };
    while (this.skip("\n") !== "end") {
      const section = SECTIONS.find((name) => this.accept(name));
      if (section) program.sections[section].push(this.#block());
      else if (this.accept("function")) this.#function(program);
      else program.sections.main.push(this.#rule());
      this.accept(";");
    }
    return program;
  }

  #function({ functions }: Program): void {
    const { text: name } = this.expect("name", "call");
    this.expect("(");
    const params = this.list(")").map((param) => (param.kind === "name" ? param.text : this.fail()));
    if (functions.has(name)) throw new SyntaxError(`function name \`${name}' previously defined`);
    if (new Set([name, ...params]).size <= params.length)
      throw new SyntaxError(`function \`${name}': each parameter needs a name of its own`);
    const special = params.find((param) => SPECIAL_VARIABLE.test(param));
    if (special) throw new SyntaxError(`function \`${name}': the special variable \`${special}' cannot be a parameter`);
    this.skip("\n");
    functions.set(name, { params, body: this.#block() });
  }

  #rule(): Tree {
    if (this.peek() === "{") return this.#block();
    const patterns = this.expressions(false);
    if (patterns.length > 2 || !["{", ";", "\n", "end"].includes(this.peek())) this.fail();
    const action = this.peek() === "{" ? this.#block() : PRINT_RECORD;
    return tree(patterns.length === 1 ? "if" : "range", [...patterns, action]);
  }

  #block(): Tree {
    this.expect("{");
    const block = this.#statementsUntil("}");
    this.next();
    return block;
  }

  #statementsUntil(...ends: string[]): Tree {
    const statements: Tree[] = [];
    while (!ends.includes(this.skip("\n", ";"))) statements.push(this.#statement());
    return tree("block", statements);
  }

  #condition(): Tree {
    this.expect("(");
    const condition = this.expression();
    this.expect(")");
    return condition;
  }

  #optional(): Tree {
    return ENDS_STATEMENT.includes(this.peek()) ? NOTHING : this.expression();
  }

  #statement(): Tree {
    if (this.skip("\n") === "{") return this.#block();
    if (this.accept(";")) return NOTHING;
    if (this.accept("while")) return tree("for", [NOTHING, this.#condition(), NOTHING, this.#statement()]);
    if (this.accept("for")) return this.#for();
    if (this.accept("switch")) return this.#switch();
    if (this.accept("if")) {
      const parts = [this.#condition(), this.#statement()];
      this.skip("\n");
      return tree("if", this.accept("else") ? [...parts, this.#statement()] : parts);
    }
    if (this.accept("do")) {
      const body = this.#statement();
      this.skip("\n");
      this.expect("while");
      const loop = tree("do", [NOTHING, this.#condition(), NOTHING, body]);
      this.accept(";");
      return loop;
    }
    const simple = this.#simple();
    if (this.peek() !== "}") this.expect(";", "\n");
    return simple;
  }

  #for(): Tree {
    this.expect("(");
    const start = this.peek() === ";" ? NOTHING : this.#simple();
    const membership = partOf(start, 0);
    if (membership.kind === "in" && this.accept(")")) {
      const [name, ...others] = partOf(membership, 0).parts;
      if (name?.kind !== "name" || others.length > 0) this.fail();
      return tree("each", [name, partOf(membership, 1), this.#statement()]);
    }
    this.expect(";");
    const condition = this.skip("\n") === ";" ? NOTHING : this.expression();
    this.expect(";");
    const step = this.skip("\n") === ")" ? NOTHING : this.#simple();
    this.expect(")");
    return tree("for", [start, condition, step, this.#statement()]);
  }

  #switch(): Tree {
    const parts = [this.#condition()];
    this.skip("\n");
    this.expect("{");
    while (!this.accept("}")) {
      const label = this.expect("case", "default").kind === "case" ? this.expression(CONCATENATION + 1) : NOTHING;
      if (!/^(?:nothing|number|string|(?:typed )?regex|unary [-+])$/.test(label.kind)) this.fail();
      this.expect(":");
      parts.push(tree("case", [label, this.#statementsUntil("case", "default", "}")]));
    }
    return tree("switch", parts);
  }

  #simple(): Tree {
    const kind = this.peek();
    if (["next", "nextfile", "break", "continue"].includes(kind)) return tree(this.next().kind);
    if (kind === "exit" || kind === "return") return tree(this.next().kind, [this.#optional()]);
    if (this.accept("delete")) {
      const isEnclosed = this.accept("(");
      const target = this.variable();
      if (isEnclosed) this.expect(")");
      return tree(kind, [target]);
    }
    if (kind !== "print" && kind !== "printf") return tree("evaluate", [this.expression()]);
    this.next();
    const given = [...ENDS_STATEMENT, ...REDIRECTIONS, ")"].includes(this.peek()) ? [] : this.expressions(true);
    const args = given.length === 1 && given[0]?.kind === "list" ? given[0] : tree("list", given);
    if (!REDIRECTIONS.includes(this.peek())) return tree(kind, [args, NOTHING]);
    const how = this.next().kind;
    return tree(kind, [args, this.expression(CONCATENATION, true)], how);
  }
}

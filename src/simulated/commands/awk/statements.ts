import { Refusal } from "../../workarounds/notices.ts";
import { treesIn } from "./analysis.ts";
import { type Expressions, RECORD } from "./expressions.ts";
import { NOTHING, type Tree } from "./parse.ts";
import { FIELD, HOST } from "./prelude.ts";

/** Restates statements. In just-bash `next` and `continue` stay in force after their rule or loop has ended. */
export class Statements {
  readonly #expressions: Expressions;
  readonly #place: "rules" | "function" | "special";
  readonly #printsOnHost: boolean;
  #wrapsBody = false;

  /** `printsOnHost`: something besides `print` writes to stdout, so all must go the same way to stay in order. */
  constructor(expressions: Expressions, place: "rules" | "function" | "special", printsOnHost: boolean) {
    this.#expressions = expressions;
    this.#place = place;
    this.#printsOnHost = printsOnHost;
  }

  of(node: Tree): string {
    const { kind, parts } = node;
    const [a = NOTHING, b = NOTHING, c = NOTHING, d = NOTHING] = parts;
    const value = (part: Tree): string => this.#expressions.value(part);
    switch (kind) {
      case "block":
        return `{\n${parts.map((part) => this.of(part)).join("\n")}\n}`;
      case "if":
        return `if (${value(a)}) { ${this.of(b)} } else { ${this.of(c)} }`;
      case "for":
        return `for (${value(a)}; ${value(b)}; ${value(c)}) ${this.#body(d)}`;
      case "each":
        return `for (${value(a)} in ${value(b)}) ${this.#body(c)}`;
      case "do":
        return `do ${this.#body(b)} while (${value(a)})`;
      case "continue":
        return "break";
      case "break":
        return this.#wrapsBody ? "{ __broke = 1; break }" : "break";
      case "next":
      case "nextfile":
        if (this.#place !== "rules") throw new Refusal(`${kind} outside a rule`);
        return kind === "next" ? "return" : "{ __skipsFile = 1; return }";
      case "exit":
        return `exit ${a === NOTHING ? "__status" : `(__status = ${value(a)})`}`;
      case "return":
      case "delete":
        return `${kind} ${value(a)}`;
      case "print":
      case "printf":
        return this.#print(node);
      default:
        // To name an element is to create it.
        return a.kind === "index" ? `${value(a)} = ${value(a)}` : value(a);
    }
  }

  #body(body: Tree): string {
    const outer = this.#wrapsBody;
    this.#wrapsBody = treesIn(body).some(({ kind }) => kind === "continue");
    const code = this.#wrapsBody
      ? `{ do { ${this.of(body)} } while (0); if (__broke) { __broke = 0; break } }`
      : `{ ${this.of(body)} }`;
    this.#wrapsBody = outer;
    return code;
  }

  #print({ kind, text: how, parts: [list, target = NOTHING] }: Tree): string {
    const args = list?.parts.length ? list.parts : [RECORD];
    const printed = args.map((arg) => `(${this.#expressions.text(arg, "OFMT")}${kind === "print" ? ' ""' : ""})`);
    if (kind === "print" && !how && !this.#printsOnHost) return `print ${printed.join(", ")}`;
    const data = kind === "print" ? `${printed.join(" (OFS) ")} ORS` : this.#expressions.fields(args);
    const name = how ? ` (${this.#expressions.text(target)})` : "";
    // The data travels in the name: just-bash's printf takes time in the square of its output.
    return `print "" >> ("${HOST}${FIELD}${kind === "print" ? "write" : "format"}${FIELD}${how}${FIELD}"${name} "${FIELD}" ${data})`;
  }
}

import type { CommandNode, ScriptNode } from "just-bash";
import { HELPER_PATH, literal, nameOf, nodesOf, statement, textOf } from "./nodes.ts";

export function exportFunctions(node: CommandNode): undefined {
  if (node.type !== "SimpleCommand" || nameOf(node) !== "export" || textOf(node.args[0]) !== "-f") return;
  node.args = [literal("export-functions"), ...node.args.slice(1)];
  node.name = literal(HELPER_PATH);
}

/** just-bash lacks `export -f`. Each later script begins with the definitions of the functions that were exported. */
export class ExportedFunctions {
  readonly #defined = new Map<string, CommandNode>();
  readonly #exported = new Map<string, CommandNode>();

  addTo(script: ScriptNode): void {
    for (const node of nodesOf(script, ({ type }) => type !== "SimpleCommand") as CommandNode[]) {
      if (node.type === "FunctionDef") this.#defined.set(node.name, node);
    }
    script.statements.unshift(...Array.from(this.#exported.values(), (node) => statement(node)));
  }

  /** Returns an exit code. */
  export(names: string[]): number {
    for (const name of names) {
      const node = this.#defined.get(name);
      if (!node) return 1;
      this.#exported.set(name, node);
    }
    return 0;
  }
}

import type { CommandNode, PipelineNode, SimpleCommandNode, StatementNode, WordNode } from "just-bash";

export type Part = WordNode["parts"][number];
export type Redirection = SimpleCommandNode["redirections"][number];

/** The command through which rewritten scripts call us. By its whole path, so that `PATH` does not matter. */
export const HELPER = ".mend";
export const HELPER_PATH = `/bin/${HELPER}`;

export function word(...parts: Part[]): WordNode {
  return { type: "Word", parts };
}

export function literal(value: string): WordNode {
  return word({ type: "Literal", value });
}

export function quoted(...parts: Part[]): WordNode {
  return word({ type: "DoubleQuoted", parts });
}

/** `"$name"` */
export function variable(parameter: string): WordNode {
  return quoted({ type: "ParameterExpansion", parameter, operation: null });
}

/** `"$(command)"` */
export function outputOf(node: CommandNode): WordNode {
  return quoted({
    type: "CommandSubstitution",
    body: { type: "Script", statements: [statement(node)] },
    legacy: false,
  });
}

export function command(name: string, ...args: (string | WordNode)[]): SimpleCommandNode {
  const words = args.map((arg) => (typeof arg === "string" ? word({ type: "SingleQuoted", value: arg }) : arg));
  return { type: "SimpleCommand", assignments: [], name: literal(name), args: words, redirections: [] };
}

export function helper(task: string, ...args: (string | WordNode)[]): SimpleCommandNode {
  return command(HELPER_PATH, task, ...args);
}

export function assignment(name: string, value: WordNode | WordNode[]): SimpleCommandNode {
  const [scalar, array] = Array.isArray(value) ? [null, value] : [value, null];
  return {
    ...command(""),
    name: null,
    assignments: [{ type: "Assignment", name, value: scalar, array, append: false }],
  };
}

export function redirection(fd: number | null, operator: Redirection["operator"], target: WordNode): Redirection {
  return { type: "Redirection", fd, operator, target };
}

export function pipeline(...commands: CommandNode[]): PipelineNode {
  return { type: "Pipeline", commands, negated: false };
}

export function statement(...commands: CommandNode[]): StatementNode {
  return { type: "Statement", pipelines: [pipeline(...commands)], operators: [], background: false };
}

/** `commands && :`, which keeps their status without setting off `set -e`. */
export function unchecked(...commands: CommandNode[]): StatementNode {
  return { ...statement(), pipelines: [pipeline(...commands), pipeline(command(":"))], operators: ["&&"] };
}

export function group(...body: StatementNode[]): CommandNode {
  return { type: "Group", body, redirections: [] };
}

/** The text of a word in which nothing expands. */
export function textOf(node: WordNode | Redirection["target"] | null | undefined): string | undefined {
  if (node?.type !== "Word") return undefined;
  let text = "";
  for (const part of node.parts) {
    const isPlain = part.type === "Literal" || part.type === "SingleQuoted" || part.type === "Escaped";
    const piece = isPlain ? part.value : part.type === "DoubleQuoted" ? textOf(word(...part.parts)) : undefined;
    if (piece === undefined) return undefined;
    text += piece;
  }
  return text;
}

export function nameOf(node: CommandNode | undefined): string | undefined {
  return node?.type === "SimpleCommand" ? textOf(node.name) : undefined;
}

export interface Node {
  type: string;
}

/** Every node under `root`, parents first. It does not look into those that `enters` rejects. */
export function nodesOf(root: object, enters: (node: Node) => boolean = () => true, found: Node[] = []): Node[] {
  for (const child of Object.values(root)) {
    if (typeof child !== "object" || child === null) continue;
    if ("type" in child) found.push(child);
    if (!("type" in child) || enters(child)) nodesOf(child, enters, found);
  }
  return found;
}

export function pipelinesOf(root: object): PipelineNode[] {
  return nodesOf(root).filter((node): node is PipelineNode => node.type === "Pipeline");
}

/** The lists of statements directly inside a compound command. */
export function bodiesOf(node: CommandNode): StatementNode[][] | undefined {
  switch (node.type) {
    case "If":
      return [...node.clauses.flatMap(({ condition, body }) => [condition, body]), node.elseBody ?? []];
    case "While":
    case "Until":
      return [node.condition, node.body];
    case "Case":
      return node.items.map(({ body }) => body);
    case "For":
    case "CStyleFor":
    case "Group":
    case "Subshell":
      return [node.body];
    default:
      return undefined;
  }
}

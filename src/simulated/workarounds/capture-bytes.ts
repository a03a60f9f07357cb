import type { Bash, CommandNode, StatementNode } from "just-bash";

/** Above any descriptor that a process substitution takes. */
export const CAPTURE_PATH = "/dev/fd/255";

function bodiesOf(command: CommandNode): StatementNode[][] | undefined {
  if (command.redirections.some(({ operator }) => operator.includes(">"))) return undefined;
  switch (command.type) {
    case "If":
      return [...command.clauses.flatMap(({ condition, body }) => [condition, body]), command.elseBody ?? []];
    case "While":
    case "Until":
      return [command.condition, command.body];
    case "Case":
      return command.items.map(({ body }) => body);
    case "For":
    case "CStyleFor":
    case "Group":
    case "Subshell":
      return [command.body];
    default:
      return undefined;
  }
}

/** The commands that write to the script's own stdout. */
function writersOf(statements: StatementNode[]): CommandNode[] {
  return statements
    .flatMap(({ pipelines }) => pipelines.flatMap(({ commands }) => commands.slice(-1)))
    .filter((command) => command.type !== "FunctionDef" && (command.type !== "SimpleCommand" || command.name))
    .flatMap((command) => bodiesOf(command)?.flatMap(writersOf) ?? [command]);
}

function redirectsTheScript(command: CommandNode): boolean {
  const [word] = command.type === "SimpleCommand" ? (command.name?.parts ?? []) : [];
  return word?.type === "Literal" && word.value === "exec";
}

/**
 * just-bash returns stdout as a string in which the byte E9 and the letter é look the same. A redirection knows which
 * it has, so each command of the next script is given one, to `CAPTURE_PATH`.
 */
export function captureBytes(bash: Bash): void {
  const { statements } = bash.transform(`: >>${CAPTURE_PATH}`).ast;
  const redirections = writersOf(statements).flatMap((command) => command.redirections);
  let nested = false;
  bash.registerTransformPlugin({
    name: "capture-bytes",
    transform({ ast }) {
      const writers = nested ? [] : writersOf(ast.statements);
      nested = true;
      if (!writers.some(redirectsTheScript)) for (const writer of writers) writer.redirections.unshift(...redirections);
      return { ast };
    },
  });
}

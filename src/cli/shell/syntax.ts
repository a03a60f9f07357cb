import { logCaught } from "../../debug.ts";
import { endsTooSoon } from "../../shell/providers.ts";
import { fixedText, type Parse } from "./just-bash.ts";

/** Whether bash would ask for another line. */
export function isUnfinished(script: string, parse: Parse): boolean {
  try {
    const tree = parse(script);
    // The parser lets an open here-document and a dangling operator pass.
    if (JSON.stringify(tree).includes('"terminated":false')) return true;
    const last = tree.statements.at(-1)?.pipelines.at(-1)?.commands.at(-1);
    const dangling =
      last?.type === "SimpleCommand" && !last.name && last.assignments.length + last.redirections.length === 0;
    return dangling || endsInBackslash(script);
  } catch (error) {
    logCaught(error);
    return endsTooSoon(error);
  }
}

export function endsInBackslash(script: string): boolean {
  return /(?<!\\)(\\\\)*\\$/.test(script);
}

/** Whether the script has an `exit` that no condition or subshell guards. */
export function exits(script: string, parse: Parse): boolean {
  try {
    return parse(script).statements.some(({ pipelines: [first], background }) => {
      const [command, piped] = first?.commands ?? [];
      return (
        !background && !piped && command?.type === "SimpleCommand" && command.name && fixedText(command.name) === "exit"
      );
    });
  } catch (error) {
    logCaught(error);
    return false;
  }
}

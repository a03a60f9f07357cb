import type { CommandNode, WordNode } from "just-bash";
import { logCaught } from "../../../debug.ts";
import { scriptText } from "../../../provider/script-text.ts";
import { textToBytes, unmarkedText } from "../raw-bytes.ts";
import type { ScriptFs } from "../script-fs.ts";
import { HELPER_PATH, helper, literal, nameOf, nodesOf, outputOf, textOf, variable } from "./nodes.ts";
import type { Task } from "./rewrite.ts";

/** Only such a script is rewritten, since its text has to be made anew. */
const NEEDS_MENDING =
  /\b(?:read|mapfile|readarray|yes)\b|[*?\]][^\s;|&]*\/["']?(?:[\s;|&)]|$)|\/dev\/(?:stdin|zero|u?random)/;

function isPath(name: WordNode): boolean {
  if (/^\/(?:usr\/)?bin\//.test(textOf(name) ?? "")) return false;
  return nodesOf(name, ({ type }) => type === "DoubleQuoted").some((part) =>
    (part as { value?: string }).value?.includes("/"),
  );
}

/** just-bash parses the text of `eval`, `source` and `./script` without showing it to a plugin. */
export function nestedScripts(node: CommandNode): undefined {
  if (node.type !== "SimpleCommand" || !node.name) return;
  const name = nameOf(node);
  const [file, ...rest] = node.args;
  if (name === "eval") node.args = [outputOf(helper("mend-text", variable("?"), ...node.args))];
  else if ((name === "source" || name === ".") && file) node.args = [outputOf(helper("mend-file", file)), ...rest];
  else if (isPath(node.name)) {
    node.args = [literal("run"), node.name, ...node.args];
    node.name = literal(HELPER_PATH);
  }
}

/** `3< file` is read as text, and then taken for bytes. */
export function descriptorInput(node: CommandNode): undefined {
  for (const given of node.redirections) {
    const { fd, fdVariable, operator, target } = given;
    const isFile = target.type === "Word" && !target.parts.some(({ type }) => type === "ProcessSubstitution");
    if (operator === "<" && (fd || fdVariable) && isFile) given.target = outputOf(helper("as-bytes", target));
  }
}

/** Each prints what is to stand in the place of its arguments. */
export function nestedTasks(fs: ScriptFs, rewritten: (script: string) => string): Record<string, Task> {
  const mend = (script: string): string => {
    try {
      return NEEDS_MENDING.test(script) ? rewritten(script) : script;
    } catch (error) {
      logCaught(error);
      // The interpreter meets the same syntax error, and reports it.
      return script;
    }
  };
  const readAs =
    (reader: (bytes: string) => string): Task =>
    async ([name = ""], { cwd }) => {
      fs.readNextAs(fs.files.resolvePath(cwd, name), reader);
      return textToBytes(name);
    };
  return {
    "mend-text": async ([status, ...args]) => [textToBytes(mend(args.join(" "))), Number(status)],
    "mend-file": readAs((bytes) => mend(scriptText(unmarkedText(bytes)))),
    "as-bytes": readAs((bytes) => bytes),
  };
}

import type { CommandNode, SimpleCommandNode, StatementNode, WordNode } from "just-bash";
import { unlessPathError } from "../../../vfs/errors.ts";
import {
  assignment,
  group,
  helper,
  type Node,
  nameOf,
  nodesOf,
  type Part,
  statement,
  textOf,
  variable,
  word,
} from "./nodes.ts";
import type { Rewrite, Task } from "./rewrite.ts";

/** `globs` names the variables that the script sets to a pattern. */
function isFolderGlob({ parts }: WordNode, globs: string[]): boolean {
  if (parts.some((part) => part.type === "ParameterExpansion" && globs.includes(part.parameter))) return true;
  const hasGlob = (part: Part): boolean =>
    part.type === "Glob" ||
    (part.type === "BraceExpansion" &&
      part.items.some((item) => item.type === "Word" && item.word.parts.some(hasGlob)));
  const last = parts.at(-1);
  if (last?.type === "BraceExpansion") return parts.some(hasGlob);
  return last !== undefined && parts.some(hasGlob) && (textOf(word(last))?.endsWith("/") ?? false);
}

function unexpanded({ parts }: WordNode): WordNode {
  const plain = (part: Part): Part => {
    if (part.type === "ParameterExpansion") return { type: "DoubleQuoted", parts: [part] };
    return part.type === "Glob" ? { type: "SingleQuoted", value: part.pattern } : part;
  };
  return word(...parts.map(plain));
}

/** `{a*,b*}` may hide a slash in each of its items. */
function alternatives(node: WordNode): WordNode[] {
  const at = node.parts.findIndex(({ type }) => type === "BraceExpansion");
  const braces = node.parts[at];
  if (braces?.type !== "BraceExpansion" || braces.items.some(({ type }) => type !== "Word")) return [node];
  return braces.items.flatMap((item) =>
    item.type === "Word" ? alternatives(word(...node.parts.toSpliced(at, 1, ...item.word.parts))) : [],
  );
}

/** A glob that ends in a slash matches files too, and loses its slash. So it is expanded first, and sifted. */
export function folderGlobs(nodes: Node[]): Rewrite {
  const globs = (nodes as SimpleCommandNode["assignments"]).flatMap((node) =>
    node.type === "Assignment" &&
    nodesOf(node).some((part) =>
      /[*?]/.test(textOf(word(part as Part)) ?? (part as { pattern?: string }).pattern ?? ""),
    )
      ? node.name
      : [],
  );
  return (node) => withSifting(node, (given) => isFolderGlob(given, globs));
}

function withSifting(node: CommandNode, isFolderGlob: (given: WordNode) => boolean): CommandNode | undefined {
  const steps: StatementNode[] = [];
  const sift = (given: WordNode): WordNode => {
    if (!isFolderGlob(given) || given.parts.at(-1)?.type === "BraceExpansion") return given;
    const name = `__folders${steps.length}`;
    steps.push(statement(assignment(name, [])), statement(helper("folders", name, unexpanded(given), "--", given)));
    return variable(`${name}[@]`);
  };
  const sifted = (words: WordNode[]): WordNode[] =>
    words.some(isFolderGlob)
      ? words.flatMap((given) => (isFolderGlob(given) ? alternatives(given).map(sift) : given))
      : words;

  if (node.type === "For" && node.words) node.words = sifted(node.words);
  if (node.type === "SimpleCommand" && !/^(?:local|declare|export)$/.test(nameOf(node) ?? "")) {
    node.args = sifted(node.args);
    for (const assigned of node.assignments) assigned.array &&= sifted(assigned.array);
  }
  return steps.length > 0 ? group(...steps, statement(node)) : undefined;
}

export const folders: Task = async ([name = "", ...rest], { fs, cwd, env, assignShellVariable }) => {
  const end = rest.indexOf("--");
  const found: string[] = [];
  const isForFolders = rest.slice(0, end).some((pattern) => pattern.endsWith("/"));
  for (const match of rest.slice(end + 1)) {
    const stat = await unlessPathError(fs.stat(fs.resolvePath(cwd, match)));
    if (!isForFolders) found.push(match);
    else if (stat?.isDirectory) found.push(match.endsWith("/") ? match : `${match}/`);
  }
  const words =
    found.length > 0 || !isForFolders || env.get("BASHOPTS")?.includes("nullglob") ? found : rest.slice(0, end);
  for (const [index, value] of words.entries()) await assignShellVariable?.(name, value, String(index));
  return 0;
};

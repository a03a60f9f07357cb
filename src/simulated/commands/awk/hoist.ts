import { partOf, type Tree, tree } from "./parse-expression.ts";

const WAITING_BUILTINS = ["system", "close", "fflush", "asort", "asorti"];
const CONSTANTS = ["nothing", "number", "string", "regex", "typed regex"];

/** Whether `node` itself may wait, or run the program's functions, which may. */
function isTask({ kind, text }: Tree): boolean {
  return ["call", "indirect", "getline"].includes(kind) || (kind === "builtin" && WAITING_BUILTINS.includes(text));
}

function hasTask(node: Tree): boolean {
  return isTask(node) || node.parts.some(hasTask);
}

/**
 * Takes the tasks out of an expression, so that what is left can be a plain closure: `x + f(y)` becomes
 * `#1 = x; #2 = f(y)`, and then `#1 + #2`. The statements are added to `before`. A `task` or a `hold` stores its first
 * part in its second, which is a temporary variable.
 */
export function hoist(node: Tree, before: Tree[], temporary: () => Tree): Tree {
  if (!hasTask(node)) return node;
  const last = node.parts.findLastIndex(hasTask);
  if (last > 0 && ["&&", "||", "?"].includes(node.kind)) return hoistChoice(node, before, temporary);

  const hold = (part: Tree): Tree => {
    if (CONSTANTS.includes(part.kind)) return part;
    if (part.kind === "list") return tree("list", part.parts.map(hold));
    const held = temporary();
    before.push(tree("hold", [part, held]));
    return held;
  };
  const parts = node.parts.map((part, index) => {
    const plain = hoist(part, before, temporary);
    return index < last && !isTask(part) ? hold(plain) : plain;
  });
  if (!isTask(node)) return { ...node, parts };
  const result = temporary();
  before.push(tree("task", [{ ...node, parts }, result]));
  return result;
}

/** A task that is run only on a condition needs an `if`. */
function hoistChoice(node: Tree, before: Tree[], temporary: () => Tree): Tree {
  const result = temporary();
  const [condition, second] = [partOf(node, 0), partOf(node, 1)];
  const truth = tree("unary !", [tree("unary !", [second])]);
  const settled = tree("number", [], node.kind === "||" ? "1" : "0");
  const outcomes =
    node.kind === "?" ? [second, partOf(node, 2)] : node.kind === "&&" ? [truth, settled] : [settled, truth];
  const branches = outcomes.map((outcome) => tree("evaluate", [tree("assign", [outcome, result], "=")]));
  before.push(tree("if", [condition, ...branches]));
  return result;
}

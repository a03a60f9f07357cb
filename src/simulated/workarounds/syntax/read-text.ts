import type { CommandNode, StatementNode, WordNode } from "just-bash";
import { bytesToText, isAscii, isProtected, unprotect } from "../raw-bytes.ts";
import { group, helper, type Node, nameOf, pipeline, statement, textOf, variable } from "./nodes.ts";
import type { Task } from "./rewrite.ts";

const TAKES_VALUE = { read: /^-[ers]*[adinNptu]$/, mapfile: /^-t?[dnOsuCc]$/ };

function targetsOf(kind: keyof typeof TAKES_VALUE, args: WordNode[]): { names: WordNode[]; array?: string } {
  const names: WordNode[] = [];
  let array: string | undefined;
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] as WordNode;
    const text = textOf(arg) ?? textOf({ ...arg, parts: arg.parts.slice(0, 1) }) ?? "";
    if (!text.startsWith("-")) names.push(arg);
    else if (TAKES_VALUE[kind].test(text) && textOf(arg)) {
      at++;
      if (text.endsWith("a")) array = textOf(args[at]);
    }
  }
  return kind === "read" ? { names, array } : { names: [], array: textOf(names[0]) ?? "MAPFILE" };
}

/** `read` and `mapfile` store each byte as a character, so `café` comes out as `cafÃ©`. A second step decodes them. */
export function readText(nodes: Node[]): void {
  for (const list of nodes.filter((node): node is StatementNode => node.type === "Statement")) {
    for (const [index, { commands, negated }] of [...list.pipelines.entries()].reverse()) {
      const last = commands.at(-1);
      const step = last && decodingOf(last);
      if (!step) continue;
      // Only the last pipeline of a list sets off `set -e`. Loops mostly begin with `read`, and are spared the group.
      const isFirst = index === 0 && commands.length === 1 && !negated;
      const owner = isFirst ? list : statement(last);
      owner.pipelines.splice(1, 0, pipeline(step));
      owner.operators.unshift(";");
      if (!isFirst) commands[commands.length - 1] = group(owner);
    }
  }
}

function decodingOf(node: CommandNode): CommandNode | undefined {
  const name = nameOf(node);
  if (node.type !== "SimpleCommand" || (name !== "read" && name !== "mapfile" && name !== "readarray"))
    return undefined;
  const { names, array } = targetsOf(name === "read" ? name : "mapfile", node.args);
  return array
    ? helper("decode-array", variable("?"), array, variable(`${array}[@]`))
    : helper("decode", variable("?"), ...(names.length > 0 ? names : ["REPLY"]));
}

function decoded(value: string): string {
  if (/[\u0100-\uffff]/.test(value)) return value;
  return bytesToText(isProtected(value) ? unprotect(value) : value);
}

export const decode: Task = async ([status, ...names], { env, assignShellVariable }) => {
  for (const name of names) {
    const value = env.get(name) ?? "";
    if (!isAscii(value)) await assignShellVariable?.(name, decoded(value));
  }
  return Number(status);
};

export const decodeArray: Task = async ([status, name = "", ...values], { assignShellVariable }) => {
  for (const [index, value] of values.entries()) {
    if (!isAscii(value)) await assignShellVariable?.(name, decoded(value), String(index));
  }
  return Number(status);
};
